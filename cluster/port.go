package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-sockaddr"

	"raftbus/cluster/gossip"
	"raftbus/cluster/peer"
	"raftbus/fsm"
)

// ErrSuperseded reports that a later generation of this cluster has taken over.
var ErrSuperseded = errors.New("a later generation of this cluster has taken over")

// port is the node's side of the network. A lone node without a secret has only the address.
type port struct {
	address string
	// endpoint is the address as an IP, for gossip's packets.
	endpoint netip.AddrPort
	network  *peer.Network
	packets  *net.UDPConn
	gossip   *gossip.Gossip
	// learned maps a node's id to the address that it gave in its latest handshake. The membership
	// has addresses too, but cannot change without a quorum.
	learned sync.Map
	// opened is when the port began to take calls, and caller the address of the last node of a formed cluster to meet this one before it had any.
	opened time.Time
	caller atomic.Pointer[string]
}

func (c *Cluster) openPort() (*port, error) {
	p := &port{address: c.config.Listen}
	if len(c.config.Secrets) == 0 {
		return p, nil
	}
	listener, packets, err := listen(c.config.Listen)
	if err != nil {
		return nil, fmt.Errorf("--cluster-listen %s: %w", c.config.Listen, err)
	}
	p.packets = packets
	p.address, p.endpoint, err = advertised(c.running, c.config, listener.Addr().(*net.TCPAddr).AddrPort())
	if err == nil {
		p.network, err = peer.New(listener, peer.Options{Secrets: c.config.Secrets, Identity: c.peerIdentity, Met: c.met})
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close(), packets.Close())
	}
	return p, nil
}

// listen takes one port number for both TCP and UDP.
func listen(address string) (net.Listener, *net.UDPConn, error) {
	for attempt := 1; ; attempt++ {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, nil, err
		}
		bound := listener.Addr().(*net.TCPAddr)
		packets, err := net.ListenUDP("udp", &net.UDPAddr{IP: bound.IP, Port: bound.Port, Zone: bound.Zone})
		if err == nil {
			return listener, packets, nil
		}
		_ = listener.Close()
		if anyPort := strings.HasSuffix(address, ":0"); !anyPort || attempt == 10 {
			return nil, nil, err
		}
	}
}

func advertised(ctx context.Context, config Config, bound netip.AddrPort) (address string, endpoint netip.AddrPort, err error) {
	host, _, _ := net.SplitHostPort(config.Listen)
	portNumber, ip := bound.Port(), bound.Addr().Unmap()
	if ip.IsUnspecified() {
		private, _ := sockaddr.GetPrivateIP()
		if host = private; private == "" && config.Advertise == "" {
			return "", endpoint, fmt.Errorf("%w: this machine has no private address for peers to dial: give --cluster-advertise", ErrConfig)
		}
		if ip, err = netip.ParseAddr(private); err != nil {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
	}
	if config.Advertise == "" {
		return net.JoinHostPort(host, strconv.Itoa(int(portNumber))), netip.AddrPortFrom(ip, portNumber), nil
	}
	host, portText, _ := net.SplitHostPort(config.Advertise)
	number, _ := strconv.ParseUint(portText, 10, 16)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// A name may resolve only once the node is up. Packets then go to the machine's own address.
	if resolved, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host); err == nil {
		isOwn := func(candidate netip.Addr) bool { return candidate.Unmap() == ip }
		if !slices.ContainsFunc(resolved, isOwn) {
			ip = resolved[0]
		}
	}
	return config.Advertise, netip.AddrPortFrom(ip, uint16(number)), nil
}

func (p *port) start(c *Cluster) (err error) {
	if p.network == nil {
		return nil
	}
	p.gossip, err = gossip.Start(gossip.Options{
		Network: p.network, Packets: p.packets, Secrets: c.config.Secrets,
		Address: p.address, Endpoint: p.endpoint, Logger: c.logger,
	})
	if err != nil {
		return err
	}
	p.network.Handle(peer.Control, c.serveControl)
	p.network.Handle(peer.Raft, c.transport.Serve)
	p.network.Handle(peer.Forward, c.serveForward)
	p.opened = time.Now()
	p.network.Start()
	// Close does not wait for this one, since it may be inside a DNS lookup.
	go c.keepGossiping(c.running)
	return nil
}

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

// keepGossiping rejoins the seeds and members: often while the node has no leader, and rarely otherwise.
func (c *Cluster) keepGossiping(ctx context.Context) {
	const longest = 30 * time.Second
	for wait := tick; ; wait = min(2*wait, longest) {
		c.port.gossip.Join(c.seeds())
		if c.leader().id == "" {
			wait = min(wait, 2*time.Second)
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// seeds are the addresses of other nodes that are known without gossip.
func (c *Cluster) seeds() []string {
	addresses := slices.Clone(c.config.Join)
	if earlier := c.folder.identity().Rejoin; earlier != nil && len(c.members()) == 0 {
		addresses = append(addresses, earlier.Seeds...)
	}
	if caller := c.port.caller.Load(); caller != nil && len(c.members()) == 0 {
		addresses = append(addresses, *caller)
	}
	for _, other := range c.members() {
		if other.ID != c.NodeID() {
			addresses = append(addresses, other.Address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func (c *Cluster) peerIdentity() peer.Identity {
	own := c.folder.identity()
	return peer.Identity{
		Cluster: own.Cluster, Generation: own.Generation, History: own.History.ID, Node: own.Node, Address: c.port.address,
		Protocol: own.version(), NewestProtocol: fsm.SupportedVersion,
	}
}

// sharesGeneration is asked again after a handshake, since this node may have entered another meanwhile.
func (c *Cluster) sharesGeneration(other peer.Identity) bool {
	own := c.folder.identity()
	return other.Generation == own.Generation && other.History == own.History.ID
}

func (c *Cluster) met(other peer.Identity) {
	own := c.folder.identity()
	if own.Cluster != "" && other.Cluster != "" && other.Cluster != own.Cluster {
		return
	}
	c.port.learned.Store(other.Node, other.Address)
	if own.Cluster == "" && other.Cluster != "" && other.Address != "" {
		c.port.caller.Store(&other.Address)
	}
	if own.Cluster != "" && other.Generation > own.Generation {
		_ = c.supersede(other.Generation, other.Address) // It fails only on a node that is stopping.
	}
}

// addressesOf lists where a node may be, the likeliest first.
func (c *Cluster) addressesOf(node string) []string {
	var addresses []string
	if learned, known := c.port.learned.Load(node); known {
		addresses = append(addresses, learned.(string))
	}
	if listed, isMember := findMember(c.members(), node); isMember {
		addresses = append(addresses, listed.Address)
	}
	return slices.Compact(addresses)
}

// dialNode connects to a node by its id, wherever it is now.
func (c *Cluster) dialNode(ctx context.Context, node string, purpose peer.Purpose) (conn *peer.Conn, err error) {
	err = fmt.Errorf("no address is known for node %s", node)
	for _, address := range c.addressesOf(node) {
		if conn, err = c.dial(ctx, address, node, purpose); err == nil {
			break
		}
	}
	return conn, err
}

func (c *Cluster) dial(ctx context.Context, address, node string, purpose peer.Purpose) (*peer.Conn, error) {
	if c.port.network == nil {
		return nil, errors.New("this node has no cluster secret")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.silenceLimit())
	defer cancel()
	return c.port.network.Dial(ctx, address, node, purpose)
}
