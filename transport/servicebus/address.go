package servicebus

import (
	"net/url"
	"strings"
)

const (
	tokenNode      = "$cbs"
	managementNode = "$management"
)

// pathOf reduces the forms in which SDKs write an address ("q", "/q", "amqps://host/q") to a path.
func pathOf(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		_, address, _ = strings.Cut(rest, "/")
	}
	if decoded, err := url.PathUnescape(address); err == nil {
		address = decoded
	}
	return strings.Trim(address, "/")
}

// cutManagement returns the entity whose management node a path names, and whether it names one.
func cutManagement(path string) (entity string, found bool) {
	last := strings.LastIndexByte(path, '/')
	if !strings.EqualFold(path[last+1:], managementNode) {
		return path, false
	}
	return path[:max(last, 0)], true
}
