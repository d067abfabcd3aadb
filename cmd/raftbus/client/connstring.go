package client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// The emulator's well-known rule and key, which `raftbus dev` uses too.
const (
	RootRule = "RootManageSharedAccessKey"
	DevKey   = "SAS_KEY_VALUE"
	DevPort  = 5672
	// DevHTTPPort is where the emulator is administered.
	DevHTTPPort = 5300
)

// ConnectionString is a parsed Service Bus connection string.
type ConnectionString struct {
	Host string
	Port string
	// Plain is UseDevelopmentEmulator=true: no TLS.
	Plain bool
	// Either KeyName and Key or a ready-made Signature are set.
	KeyName, Key string
	Signature    string
	EntityPath   string
}

// DevConnectionString returns the connection string of a `raftbus dev` cluster on port.
func DevConnectionString(port int) string {
	return fmt.Sprintf("Endpoint=sb://localhost:%d;SharedAccessKeyName=%s;SharedAccessKey=%s;UseDevelopmentEmulator=true",
		port, RootRule, DevKey)
}

// ParseConnectionString reads text. Its errors never quote text, which holds a secret.
func ParseConnectionString(text string) (ConnectionString, error) {
	fields := map[string]string{}
	for part := range strings.SplitSeq(text, ";") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		name, value, ok := strings.Cut(part, "=")
		if !ok {
			return ConnectionString{}, errors.New("the connection string has a part that is not Name=value")
		}
		fields[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	endpoint, err := url.Parse(fields["endpoint"])
	if err != nil || endpoint.Hostname() == "" {
		return ConnectionString{}, errors.New("the connection string needs Endpoint=sb://host[:port]")
	}
	s := ConnectionString{
		Host:       endpoint.Hostname(),
		Port:       cmp.Or(endpoint.Port(), "5671"),
		Plain:      strings.EqualFold(fields["usedevelopmentemulator"], "true"),
		KeyName:    fields["sharedaccesskeyname"],
		Key:        fields["sharedaccesskey"],
		Signature:  fields["sharedaccesssignature"],
		EntityPath: fields["entitypath"],
	}
	if s.Plain {
		s.Port = cmp.Or(endpoint.Port(), "5672")
	}
	if s.Signature == "" && (s.KeyName == "" || s.Key == "") {
		return ConnectionString{}, errors.New("the connection string needs SharedAccessKeyName and SharedAccessKey, or SharedAccessSignature")
	}
	return s, nil
}

// Address returns the endpoint as host:port.
func (s ConnectionString) Address() string { return net.JoinHostPort(s.Host, s.Port) }

// With writes the connection string for the same endpoint and another key. The key and the entity may be empty.
func (s ConnectionString) With(keyName, key, entity string) string {
	endpoint := s.Address()
	if !s.Plain {
		endpoint = strings.TrimSuffix(endpoint, ":5671")
	}
	text := "Endpoint=sb://" + endpoint
	if key != "" {
		text += ";SharedAccessKeyName=" + keyName + ";SharedAccessKey=" + key
	}
	if entity != "" {
		text += ";EntityPath=" + entity
	}
	if s.Plain {
		text += ";UseDevelopmentEmulator=true"
	}
	return text
}
