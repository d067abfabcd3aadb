package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/gossip"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
)

// port is one namespace's side of the network: it takes connections and dials, and for default it gossips.
// A lone node without a secret has only the address. It implements control.Dialer.
type port struct {
	env    host.Env
	config Config
	raft   *consensus.Raft
	book   *addressBook
	shared *sockets

	// These are set by open, before any peer is served.
	address string
	network *peer.Network
	gossip  *gossip.Gossip
}

func newPort(env host.Env, config Config, raft *consensus.Raft, book *addressBook, shared *sockets) *port {
	return &port{env: env, config: config, raft: raft, book: book, shared: shared, address: config.Listen}
}

// open begins to take connections. met hears of every peer that proves the secret.
func (p *port) open(identity func() peer.Identity, met func(peer.Identity), handlers map[peer.Purpose]func(*peer.Conn)) error {
	if err := p.shared.open(p.env.Life.Context(), p.config); err != nil || p.shared.peers == nil {
		return err
	}
	p.address = p.shared.address
	p.network = p.shared.peers.Network(peer.Options{Route: p.config.tenant.id(), Trunked: p.config.tenant != nil, Identity: identity, Met: met})
	if p.config.tenant == nil {
		var err error
		p.gossip, err = gossip.Start(gossip.Options{
			Network: p.network, Packets: p.shared.packets, Secrets: p.config.Secrets, Address: p.address, Endpoint: p.shared.endpoint, Logger: p.config.Logger,
		})
		if err != nil {
			return err
		}
	}
	for purpose, handler := range handlers {
		p.network.Handle(purpose, handler)
	}
	p.network.Start()
	return nil
}

// startGossip makes this node known to the others.
func (p *port) startGossip() {
	if p.gossip != nil {
		// Close does not wait for this one, since it may be inside a DNS lookup.
		go p.keepGossiping(p.env.Life.Context())
	}
}

func (p *port) isOpen() bool { return p.network != nil }

func (p *port) close() error {
	if p.network == nil {
		return nil
	}
	p.network.Close()
	if p.gossip == nil {
		return nil
	}
	return p.gossip.Close()
}

// awaitHandlers returns once no connection is being served, after close.
func (p *port) awaitHandlers() {
	if p.isOpen() {
		p.network.Wait()
	}
}

// keepGossiping rejoins the seeds and members: often while the node has no leader, and rarely otherwise.
func (p *port) keepGossiping(ctx context.Context) {
	const longest = 30 * time.Second
	for pause := wait.Tick; ; pause = min(2*pause, longest) {
		p.gossip.Join(p.book.seeds())
		if p.raft.Leader().ID == "" {
			pause = min(pause, 2*time.Second)
		}
		if !wait.For(ctx, pause) {
			return
		}
	}
}

// knownAddresses are the seeds and what gossip has found, without this node's own.
func (p *port) knownAddresses() []string {
	addresses := p.book.seeds()
	if p.gossip != nil {
		addresses = append(addresses, p.gossip.Addresses()...)
	}
	return slices.DeleteFunc(member.Distinct(addresses), func(address string) bool { return address == p.address })
}

func (p *port) DialNode(ctx context.Context, id string, purpose peer.Purpose) (conn *peer.Conn, err error) {
	err = fmt.Errorf("no address is known for node %s", id)
	for _, address := range p.book.addressesOf(id) {
		if conn, err = p.dial(ctx, address, id, purpose); err == nil {
			break
		}
	}
	return conn, err
}

func (p *port) DialAddress(ctx context.Context, address string, purpose peer.Purpose) (*peer.Conn, error) {
	return p.dial(ctx, address, "", purpose)
}

func (p *port) dial(ctx context.Context, address, id string, purpose peer.Purpose) (*peer.Conn, error) {
	if !p.isOpen() {
		return nil, errors.New("this node has no cluster secret")
	}
	ctx, cancel := context.WithTimeout(ctx, p.env.AnswerLimit())
	defer cancel()
	return p.network.Dial(ctx, address, id, purpose)
}
