// Package network carries TCP connections between named nodes on loopback, and can cut or slow each direction.
//
// A cut is silent, as a lost packet is: bytes and closes wait, and arrive after Heal.
package network

import (
	"bytes"
	"net"
	"sync"
	"time"
)

type direction struct{ from, to string }

type route struct {
	direction
	address string
}

// Network is safe for concurrent use.
type Network struct {
	mutex     sync.Mutex
	changed   sync.Cond
	cut       map[direction]bool
	delays    map[direction]time.Duration
	listeners map[route]net.Listener
	conns     map[net.Conn]bool
}

// New returns a network with no faults.
func New() *Network {
	n := &Network{cut: map[direction]bool{}, delays: map[direction]time.Duration{}, listeners: map[route]net.Listener{}, conns: map[net.Conn]bool{}}
	n.changed.L = &n.mutex
	return n
}

// Port is the loopback port through which one node reaches another's address.
func (n *Network) Port(from, to, address string) (int, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	way := route{direction{from, to}, address}
	if n.listeners[way] == nil {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		n.listeners[way] = listener
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go n.carry(conn, way)
			}
		}()
	}
	return n.listeners[way].Addr().(*net.TCPAddr).Port, nil
}

// Cut stops what one node sends to another.
func (n *Network) Cut(from, to string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.cut[direction{from, to}] = true
}

// IsCut reports whether Cut holds.
func (n *Network) IsCut(from, to string) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.cut[direction{from, to}]
}

// Delay makes what one node sends to another take that long. Heal leaves it, and zero ends it.
func (n *Network) Delay(from, to string, delay time.Duration) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.delays[direction{from, to}] = delay
}

// Heal ends all cuts.
func (n *Network) Heal() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	clear(n.cut)
	n.changed.Broadcast()
}

// Reset closes every connection, and drops what it held.
func (n *Network) Reset() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for conn := range n.conns {
		_ = conn.Close()
	}
}

// Close ends everything.
func (n *Network) Close() {
	n.Reset()
	n.Heal()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
}

func (n *Network) awaitOpen(way direction) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for n.cut[way] {
		n.changed.Wait()
	}
}

func (n *Network) track(conn net.Conn) (release func()) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.conns[conn] = true
	return func() {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		delete(n.conns, conn)
		_ = conn.Close()
	}
}

func (n *Network) carry(caller net.Conn, way route) {
	defer n.track(caller)()
	back := direction{way.to, way.from}
	n.awaitOpen(way.direction)
	n.awaitOpen(back)
	called, err := net.Dial("tcp", way.address)
	if err != nil {
		return
	}
	defer n.track(called)()
	var pumps sync.WaitGroup
	pumps.Go(func() { n.pump(called, caller, back) })
	n.pump(caller, called, way.direction)
	pumps.Wait()
}

func (n *Network) pump(source, sink net.Conn, way direction) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 128)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 32<<10)
		for size, err := source.Read(buffer); err == nil; size, err = source.Read(buffer) {
			n.mutex.Lock()
			delay := n.delays[way]
			n.mutex.Unlock()
			inFlight <- packet{bytes.Clone(buffer[:size]), time.Now().Add(delay)}
		}
	}()
	for next := range inFlight {
		time.Sleep(time.Until(next.due))
		n.awaitOpen(way)
		_, _ = sink.Write(next.data) // The opposite pump notices a dead sink, and closes the source.
	}
	n.awaitOpen(way)
	_ = sink.Close()
}
