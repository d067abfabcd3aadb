package transport

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"
)

const tlsHandshakeRecord = 0x16

var (
	errTooMany   = errors.New("this node has as many connections as --max-connections allows")
	errPlaintext = forbidden("plain traffic is refused off loopback: connect with TLS (no UseDevelopmentEmulator=true), " +
		"or start the node with --allow-plaintext")
	errNoProxyHeader = forbidden("this address is a --trusted-proxy, so it must name its client in a PROXY protocol header")
)

type connKey struct{}

// admit gives a new connection a slot, or else closes it. Addresses outside the allowed
// networks get only spare slots, so that they cannot crowd clients out.
func (s *Server) admit(raw net.Conn, onLoopback bool) {
	var refusal error
	if peer := ipOf(raw.RemoteAddr()); !contains(s.config.TrustedProxies, peer) {
		refusal = s.checkNetwork(peer)
	}
	if refusal == nil {
		if conn := s.occupy(raw); conn != nil {
			go s.serve(conn, onLoopback, visitor{slot: conn})
			return
		}
		refusal = errTooMany
	}
	if conn := s.spare.occupy(raw); conn != nil {
		go s.serve(conn, onLoopback, visitor{refusal: refusal, slot: conn})
		return
	}
	s.logRefusal(raw.RemoteAddr(), "", refusal)
	_ = raw.Close()
}

// occupy returns nil if the node is full, and no stalled handshake can make room.
func (s *Server) occupy(raw net.Conn) *slotConn {
	conn := s.slots.occupy(raw)
	for conn == nil && s.handshakes.dropStalled() {
		conn = s.slots.occupy(raw)
	}
	return conn
}

func (s *Server) admitScraper(raw net.Conn) {
	if conn := s.spare.occupy(raw); conn != nil {
		s.webConns.put(newWebConn(conn, visitor{scraper: true, slot: conn}, s.headers))
	} else {
		_ = raw.Close()
	}
}

func (s *Server) checkNetwork(client netip.Addr) error {
	if len(s.config.AllowedNetworks) == 0 || contains(s.config.AllowedNetworks, client) {
		return nil
	}
	return forbidden(fmt.Sprintf("the address %s is outside the networks that --allow-network admits", client))
}

// LocalAddr returns a client address that admits programs on this machine.
// If the allowed networks leave none, it returns one whose refusal will say so.
func (s *Server) LocalAddr() string {
	ownIPs := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	networks, _ := net.InterfaceAddrs() // Without them there is still loopback.
	for _, network := range networks {
		if own, err := netip.ParsePrefix(network.String()); err == nil && !own.Addr().IsLinkLocalUnicast() {
			ownIPs = append(ownIPs, own.Addr())
		}
	}
	var candidates []netip.AddrPort
	for _, listener := range s.listeners {
		ips := []netip.Addr{ipOf(listener.Addr())}
		if ips[0].IsUnspecified() {
			ips = ownIPs
		}
		for _, ip := range ips {
			candidates = append(candidates, netip.AddrPortFrom(ip, listener.Addr().(*net.TCPAddr).AddrPort().Port()))
		}
	}
	admitted := slices.IndexFunc(candidates, func(address netip.AddrPort) bool {
		return s.checkNetwork(address.Addr()) == nil && !contains(s.config.TrustedProxies, address.Addr())
	})
	return candidates[max(admitted, 0)].String()
}

// serve peels off the PROXY header and TLS, and hands the connection to its protocol.
func (s *Server) serve(socket *slotConn, onLoopback bool, v visitor) {
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))
	conn, err := s.unwrap(socket, onLoopback, &v)
	switch {
	case err != nil:
		// Port checks connect and say nothing, which is not worth a line.
		if !errors.Is(err, io.EOF) {
			s.logRefusal(socket.RemoteAddr(), "", err)
		}
		_ = socket.Close()
	case string(conn.unread) != "AMQP":
		_ = socket.SetDeadline(time.Time{})
		s.webConns.put(newWebConn(conn, v, s.headers))
	case v.refusal != nil:
		s.logRefusal(conn.RemoteAddr(), "", v.refusal)
		s.refuseAMQP(s.newAMQPConn(conn, v), v.refusal)
	default:
		_ = socket.SetDeadline(time.Time{})
		s.serveAMQP(s.newAMQPConn(conn, v))
	}
}

func (s *Server) unwrap(socket *slotConn, onLoopback bool, v *visitor) (*peekedConn, error) {
	arrived := &newcomer{socket: socket}
	s.handshakes.expect(arrived)
	defer s.handshakes.forget(arrived)
	conn, err := peek(socket)
	if err != nil {
		return nil, err
	}
	if contains(s.config.TrustedProxies, ipOf(socket.RemoteAddr())) {
		var client netip.AddrPort
		if startsProxyHeader(conn.unread) {
			if client, err = readProxyHeader(conn); err != nil {
				return nil, err
			}
			if conn, err = peek(socket); err != nil {
				return nil, err
			}
		}
		if client.IsValid() {
			socket.client = net.TCPAddrFromAddrPort(client)
			v.refusal = cmp.Or(s.checkNetwork(client.Addr()), v.refusal)
		} else {
			v.refusal = errNoProxyHeader
		}
	}
	if conn.unread[0] != tlsHandshakeRecord {
		local := onLoopback && ipOf(socket.RemoteAddr()).IsLoopback()
		if !local && !s.config.AllowPlaintext {
			v.refusal = cmp.Or[error](v.refusal, errPlaintext)
		}
		return conn, nil
	}
	paced := &pacedConn{peekedConn: conn, handshakes: s.handshakes, newcomer: arrived, slots: s.slots}
	secure := tls.Server(paced, s.tls)
	err = secure.Handshake()
	paced.endTurn()
	if err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	v.tls = new(secure.ConnectionState())
	return peek(secure)
}

func contains(networks []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// ipOf returns the address in the form that netip.Prefix can match.
func ipOf(addr net.Addr) netip.Addr {
	return addr.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
}
