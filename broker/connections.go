package broker

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"raftbus/fsm/model"
)

// ConnectionInfo describes one client of this node.
type ConnectionInfo struct {
	ID string
	Peer
	Since time.Time
	// Rules and Principals name what the client signed in with.
	Rules, Principals string
	Links             []LinkInfo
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
		info := ConnectionInfo{
			ID: client.connectionID(), Peer: client.peer, Since: client.since,
			Rules: client.Credentials.RuleNames(), Principals: client.Credentials.PrincipalNames(),
		}
		for _, l := range client.links.all() {
			info.Links = append(info.Links, l.describe())
		}
		slices.SortFunc(info.Links, func(a, b LinkInfo) int { return strings.Compare(a.Path, b.Path) })
		list = append(list, info)
	}
	slices.SortFunc(list, func(a, b ConnectionInfo) int { return a.Since.Compare(b.Since) })
	return list
}

func (c *Client) connectionID() string { return fmt.Sprintf("%012x", c.id) }

// CloseLocalConnection ends the client of this node that has the id, and reports whether there was one. It checks no right.
func (b *Broker) CloseLocalConnection(id string) (found bool) {
	for _, client := range b.registry.allClients() {
		if client.peer.Disconnect != nil && client.connectionID() == id {
			client.peer.Disconnect(model.Errorf(Detached, "An operator has closed this connection."))
			return true
		}
	}
	return false
}
