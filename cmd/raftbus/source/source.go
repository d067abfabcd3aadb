// Package source takes entities and messages out of another namespace.
//
// It uses only what the official Go SDK offers, so the source may be Azure Service Bus, its
// emulator or another raftbus cluster. A message is completed there only after the target has acknowledged it.
package source

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/cmd/raftbus/client"
)

// Namespace is a namespace as the SDK reaches it.
type Namespace struct {
	client   *client.Client
	admin    *admin.Client
	messages *azservicebus.Client
}

// schemeOf sends the SDK's administration requests, which are always for https, as the connection string says.
type schemeOf struct{ *client.Client }

func (s schemeOf) Do(request *http.Request) (*http.Response, error) {
	if s.Plain {
		request = request.Clone(request.Context())
		request.URL.Scheme = "http"
	}
	return s.HTTP.Do(request)
}

// Open does not connect. The caller must Close the namespace.
func Open(c *client.Client) (*Namespace, error) {
	// The SDK refuses a connection string whose EntityPath differs from the name that it is asked for, even in case.
	connectionString := c.With(c.KeyName, c.Key, "")
	if c.Signature != "" {
		connectionString = c.With("", "", "") + ";SharedAccessSignature=" + c.Signature
	}
	var options admin.ClientOptions
	options.Transport = schemeOf{c}
	n := &Namespace{client: c}
	var err error
	if n.admin, err = admin.NewClientFromConnectionString(connectionString, &options); err != nil {
		return nil, err
	}
	messaging := azservicebus.ClientOptions{TLSConfig: c.TLS}
	if c.Node != c.Address() {
		messaging.CustomEndpoint = c.Node
	}
	n.messages, err = azservicebus.NewClientFromConnectionString(connectionString, &messaging)
	return n, err
}

// Close ends the connection, which gives up any lock that is left.
func (n *Namespace) Close() { closeSoon(n.messages) }
