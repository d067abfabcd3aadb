// Package source takes entities and messages out of another namespace.
//
// It asks only for what the official Go SDK would, so the source may be Azure Service Bus, its
// emulator or another raftbus cluster. A message is completed there only after the target has acknowledged it.
package source

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/cmd/raftbus/client"
	"raftbus/transport/signin"
)

const dialTimeout = 30 * time.Second

// Namespace is a namespace as the SDK reaches it.
type Namespace struct {
	client   *client.Client
	admin    *admin.Client
	messages *azservicebus.Client
	// pipeline makes the administration requests that admin cannot, with the same retries.
	pipeline runtime.Pipeline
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
	options.Transport, options.Telemetry.ApplicationID = schemeOf{c.At(administrationAddress(c))}, signin.OwnApplicationID
	n := &Namespace{client: c, pipeline: runtime.NewPipeline("export", "v1", runtime.PipelineOptions{}, &options.ClientOptions)}
	var err error
	if n.admin, err = admin.NewClientFromConnectionString(connectionString, &options); err != nil {
		return nil, err
	}
	// The SDK speaks AMQP over whatever connection this option returns.
	messaging := azservicebus.ClientOptions{ApplicationID: signin.OwnApplicationID, NewWebSocketConn: n.dial}
	n.messages, err = azservicebus.NewClientFromConnectionString(connectionString, &messaging)
	return n, err
}

// administrationAddress is the one that is dialled for messages too, except at Azure, where that port has no HTTP.
func administrationAddress(c *client.Client) string {
	if strings.Contains(strings.ToLower(c.Host), ".servicebus.") && c.Node == net.JoinHostPort(c.Host, "5671") {
		return net.JoinHostPort(c.Host, "443")
	}
	return c.Node
}

func (n *Namespace) dial(ctx context.Context, _ azservicebus.NewWebSocketConnArgs) (conn net.Conn, err error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if n.client.Plain {
		conn, err = dialer.DialContext(ctx, "tcp", client.Dialable(n.client.Node))
	} else {
		conn, err = (&tls.Dialer{NetDialer: dialer, Config: n.client.TLS}).DialContext(ctx, "tcp", client.Dialable(n.client.Node))
	}
	if err != nil {
		return nil, err
	}
	return newVerbatimConn(conn), nil
}

// Close ends the connection, which gives up any lock that is left.
func (n *Namespace) Close() { closeSoon(n.messages) }
