package broker

import (
	"slices"
	"strings"
	"time"
)

// ConnectionInfo describes one client of this node.
type ConnectionInfo struct {
	Peer
	Since time.Time
	// Rules names the access rules that the client signed in with.
	Rules string
	Links []LinkInfo
}

// LinkInfo describes a sender or receiver.
type LinkInfo struct {
	Path      string
	Receiving bool
	SessionID string
	// Locks counts the messages that are locked for the link.
	Locks int
}

// LocalConnections lists this node's AMQP clients, oldest first. It checks no right.
func (b *Broker) LocalConnections() []ConnectionInfo {
	var list []ConnectionInfo
	for _, client := range b.registry.allClients() {
		if client.peer.Protocol != AMQP {
			continue
		}
		info := ConnectionInfo{Peer: client.peer, Since: client.since, Rules: client.Credentials.RuleNames()}
		for _, l := range client.links.all() {
			info.Links = append(info.Links, l.describe())
		}
		slices.SortFunc(info.Links, func(a, b LinkInfo) int { return strings.Compare(a.Path, b.Path) })
		list = append(list, info)
	}
	slices.SortFunc(list, func(a, b ConnectionInfo) int { return a.Since.Compare(b.Since) })
	return list
}
