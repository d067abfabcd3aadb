package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
	"raftbus/cluster/gossip"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/cluster/peer"
	"raftbus/cluster/rival"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// port is the node's side of the network: it listens, gossips, and knows where the other nodes are.
// A lone node without a secret has only the address. It implements control.Dialer.
type port struct {
	env    host.Env
	config Config
	folder *datadir.Folder
	raft   *consensus.Raft
	// usage is set once the group is open, before any peer is served.
	usage *rival.Usage

	// These are set by open, before any peer is served.
	address string
	network *peer.Network
	packets *net.UDPConn
	gossip  *gossip.Gossip

	// learned maps a node's id to the address that it gave in its latest handshake. The membership
	// has addresses too, but cannot change without a quorum.
	learned sync.Map
	// caller is the address of the last node of a formed cluster to meet this one before it had any.
	caller atomic.Pointer[string]
}

func newPort(env host.Env, config Config, folder *datadir.Folder, raft *consensus.Raft) *port {
	return &port{env: env, config: config, folder: folder, raft: raft, address: config.Listen}
}

// open begins to take connections. met hears of every peer that proves the secret.
func (p *port) open(met func(peer.Identity), handlers map[peer.Purpose]func(*peer.Conn)) error {
	if len(p.config.Secrets) == 0 {
		return nil
	}
	listener, packets, err := listen(p.config.Listen)
	if err != nil {
		return fmt.Errorf("--cluster-listen %s: %w", p.config.Listen, err)
	}
	// endpoint is the address as an IP, for gossip's packets.
	var endpoint netip.AddrPort
	p.packets = packets
	p.address, endpoint, err = advertised(p.env.Life.Context(), p.config, listener.Addr().(*net.TCPAddr).AddrPort())
	if err == nil {
		p.network, err = peer.New(listener, peer.Options{Secrets: p.config.Secrets, Identity: p.identity, Met: met})
	}
	if err != nil {
		return errors.Join(err, listener.Close(), packets.Close())
	}
	p.gossip, err = gossip.Start(gossip.Options{
		Network: p.network, Packets: packets, Secrets: p.config.Secrets, Address: p.address, Endpoint: endpoint, Logger: p.config.Logger,
	})
	if err != nil {
		return err
	}
	for purpose, handler := range handlers {
		p.network.Handle(purpose, handler)
	}
	p.network.Start()
	return nil
}

// startGossip makes this node known to the others.
func (p *port) startGossip() {
	if p.isOpen() {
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
		_ = p.packets.Close()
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
		p.gossip.Join(p.seeds())
		if p.raft.Leader().ID == "" {
			pause = min(pause, 2*time.Second)
		}
		if !wait.For(ctx, pause) {
			return
		}
	}
}

// seeds are the addresses of other nodes that are known without gossip.
func (p *port) seeds() []string {
	members := p.raft.Members()
	addresses := slices.Concat(p.config.Join, members.Without(p.raft.ID).Addresses())
	if earlier := p.folder.Identity().Rejoin; earlier != nil && len(members) == 0 {
		addresses = append(addresses, earlier.Seeds...)
	}
	if caller := p.caller.Load(); caller != nil && len(members) == 0 {
		addresses = append(addresses, *caller)
	}
	return member.Distinct(addresses)
}

// knownAddresses are the seeds and what gossip has found, without this node's own.
func (p *port) knownAddresses() []string {
	addresses := p.seeds()
	if p.gossip != nil {
		addresses = append(addresses, p.gossip.Addresses()...)
	}
	return slices.DeleteFunc(member.Distinct(addresses), func(address string) bool { return address == p.address })
}

// identity is what this node says of itself in a handshake.
func (p *port) identity() peer.Identity {
	own := p.folder.Identity()
	identity := peer.Identity{
		Cluster: own.Cluster, Generation: own.Generation, History: own.Timeline.ID, Tentative: own.Tentative, Node: own.Node, Address: p.address,
		Leaderless: p.raft.Leader().ID == "" || !p.usage.Known(), Protocol: own.Version(), NewestProtocol: fsm.SupportedVersion,
	}
	members := p.raft.Members()
	identity.Claims, identity.Members = rival.Claims(identity, members.Addresses(), p.config.Join), len(members)
	identity.Unused = !identity.Leaderless && own.Generation == 1 && p.usage.Unused()
	listed, _ := members.Find(own.Node)
	identity.Replica = listed.Replica && listed.Address == p.address
	return identity
}

// noteMeeting learns what it can from a handshake.
func (p *port) noteMeeting(other peer.Identity) {
	own := p.folder.Identity()
	if own.Cluster != "" && other.Cluster != "" && other.Cluster != own.Cluster || other.Node == own.Node {
		return
	}
	p.learned.Store(other.Node, other.Address)
	if own.Cluster == "" && other.Cluster != "" && other.Address != "" {
		p.caller.Store(&other.Address)
	}
}

// suggestAddress takes hearsay about a node, which counts until the node itself is met.
func (p *port) suggestAddress(id, address string) { p.learned.LoadOrStore(id, address) }

// addressesOf lists where a node may be, the likeliest first.
func (p *port) addressesOf(id string) []string {
	var addresses []string
	if learned, known := p.learned.Load(id); known {
		addresses = append(addresses, learned.(string))
	}
	if listed, isMember := p.raft.Members().Find(id); isMember {
		addresses = append(addresses, listed.Address)
	}
	return slices.Compact(addresses)
}

func (p *port) DialNode(ctx context.Context, id string, purpose peer.Purpose) (conn *peer.Conn, err error) {
	err = fmt.Errorf("no address is known for node %s", id)
	for _, address := range p.addressesOf(id) {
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
