package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// registry finds this node's clients and links for the effects that concern them. It calls nothing while it has its lock.
type registry struct {
	lastReceiver atomic.Uint64

	mu        sync.Mutex
	clients   map[*Client]struct{}
	receivers map[fsm.ReceiverID]*Receiver
	senders   map[model.EntityID]map[*Sender]struct{}
}

func newRegistry() *registry {
	return &registry{
		clients: map[*Client]struct{}{}, receivers: map[fsm.ReceiverID]*Receiver{}, senders: map[model.EntityID]map[*Sender]struct{}{},
	}
}

func (g *registry) addClient(c *Client) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.clients[c] = struct{}{}
}

func (g *registry) removeClient(c *Client) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.clients, c)
}

func (g *registry) allClients() []*Client {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.clients))
}

func (g *registry) newReceiverID() fsm.ReceiverID { return fsm.ReceiverID(g.lastReceiver.Add(1)) }

func (g *registry) addReceiver(r *Receiver) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.receivers[r.id] = r
}

func (g *registry) removeReceiver(r *Receiver) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.receivers, r.id)
}

// receiverOf is nil unless the stream has an open receiver with that id.
func (g *registry) receiverOf(s Stream, id fsm.ReceiverID) *Receiver {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.receivers[id]; r != nil && r.stream == s {
		return r
	}
	return nil
}

func (g *registry) allReceivers() []*Receiver {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.receivers))
}

func (g *registry) addSender(s *Sender) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.senders[s.entity] == nil {
		g.senders[s.entity] = map[*Sender]struct{}{}
	}
	g.senders[s.entity][s] = struct{}{}
}

func (g *registry) removeSender(s *Sender) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.senders[s.entity], s)
	if len(g.senders[s.entity]) == 0 {
		delete(g.senders, s.entity)
	}
}

func (g *registry) sendersOf(id model.EntityID) []*Sender {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.senders[id]))
}
