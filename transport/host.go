package transport

import (
	"net/url"
	"strings"
)

// HostName lower-cases what a client gives as its host, and drops a port and a final dot.
// Go's SDK puts a port even into TLS's server name.
func HostName(given string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: given}).Hostname()), ".")
}
