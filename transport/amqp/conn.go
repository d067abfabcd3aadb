package amqp

import (
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/transport/amqp/wire"
)

type phase uint8

const (
	awaitingHeader phase = iota
	awaitingSASLInit
	awaitingSASLResponse
	signingIn
	awaitingHeaderAfterSASL
	awaitingOpen
	opened
	closed
)

// Conn is one connection.
type Conn struct {
	server *Server
	socket net.Conn
	// surplus marks a connection over the server's limit, which lives only to be told so.
	surplus bool

	shares         shares
	inbox          inbox
	wakeWriter     chan struct{}
	wakeReader     chan struct{}
	unsettledBytes atomic.Int64

	// mutex guards the rest, and the sessions and links. It is never held while using the socket.
	mutex   sync.Mutex
	handler Handler
	phase   phase
	limits  *ConnLimits

	product           string
	frameSize         int
	heartbeatInterval time.Duration
	silentPeriods     int
	guestTimer        *time.Timer
	idleTimer         *time.Timer
	lingerTimer       *time.Timer

	sessions    map[uint16]*Session
	linkCount   int
	unpaidLinks int
	// unsettledOutgoing counts deliveries, of which shares.outgoing covers outgoingPaid.
	unsettledOutgoing, outgoingPaid int

	out wire.Encoder
	// outBuffer is where out's bytes go back to when they have been written.
	outBuffer *[]byte
	// dispositions is the range being gathered, which goes out before any other frame.
	dispositions dispositionRange
	// ready holds the links that may have something to send, in turn.
	ready linkQueue
	// crowded holds the links that wait for keptBytes, the sum over all links, to fall.
	crowded                 map[*Link]struct{}
	keptBytes, keepingLinks int
	// starvedLinks counts the links that wait for their stream in the middle of a message.
	starvedLinks int
	// pieces is reused for the payload of every transfer.
	pieces [][]byte
	// headBuffer is lent to producers for Outgoing.Head.
	headBuffer []byte
	// settlement is reused for every disposition read.
	settlement Settlement
}

func newConn(server *Server, socket net.Conn, surplus bool) *Conn {
	return &Conn{
		server: server, socket: socket, surplus: surplus, shares: server.pools.guestShares(),
		wakeWriter: make(chan struct{}, 1), wakeReader: make(chan struct{}, 1),
		limits: &server.limits.Guest, frameSize: minFrameSize, sessions: map[uint16]*Session{},
	}
}

func (c *Conn) serve(newHandler func(*Conn) Handler) {
	c.locked(func() {
		c.guestTimer = c.After(c.server.limits.TimeToAuthenticate, c.dropGuest)
		c.idleTimer = c.After(c.server.limits.IdleTimeout, c.checkIdle)
		c.handler = newHandler(c)
	})
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.writeLoop()
	}()
	c.readLoop()
	c.locked(c.release)
	signal(c.wakeWriter)
	<-written
	c.lingerTimer.Stop()
	_ = c.socket.Close()
	c.inbox.close()
	c.locked(c.runInbox)
}

// locked runs work under the connection's lock. A panic in it costs this connection and no other.
func (c *Conn) locked(work func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			c.server.log.Error("AMQP connection failed", "peer", c.RemoteAddr(), "panic", cause, "stack", string(debug.Stack()))
			// A frame may be half written, so nothing more can be said.
			c.out, c.dispositions = wire.Encoder{}, dispositionRange{}
			_ = c.socket.Close()
		}
	}()
	work()
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// After runs work as handler code after a while, unless the connection has closed by then.
func (c *Conn) After(wait time.Duration, work func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		c.locked(func() {
			if c.phase != closed {
				work()
			}
		})
		signal(c.wakeWriter)
	})
}

// RemoteAddr is the peer's address. It may be called from any goroutine.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Product is what the peer's open frame says that it is, or empty.
func (c *Conn) Product() string { return c.product }

// LinkCount counts the links that the peer has not detached.
func (c *Conn) LinkCount() int { return c.linkCount }

// Trust lifts the limits of a guest, once the peer has proved who it is.
func (c *Conn) Trust() {
	if !c.Trusted() {
		c.limits = &c.server.limits.Trusted
		c.server.pools.trust(&c.shares)
		c.guestTimer.Stop()
	}
}

// Trusted reports whether Trust was called.
func (c *Conn) Trusted() bool { return c.limits == &c.server.limits.Trusted }

func (c *Conn) kind() string {
	if c.Trusted() {
		return "connection"
	}
	return "unauthenticated connection"
}

func (c *Conn) dropGuest() {
	if !c.Trusted() {
		c.Close(Errorf(UnauthorizedAccess, "The connection did not authenticate within the limit of %v.", c.server.limits.TimeToAuthenticate))
	}
}

func (c *Conn) checkIdle() {
	timeout := c.server.limits.IdleTimeout
	if c.silentPeriods++; c.silentPeriods > 2 {
		c.Close(Errorf(ConnectionForced, "The connection was silent for longer than the idle limit of %v.", timeout))
		return
	}
	c.idleTimer.Reset(timeout)
}

// Close tells the peer why, if the handshake has come far enough for that, and ends the connection. err may be nil.
func (c *Conn) Close(err *Error) {
	if c.phase == closed {
		return
	}
	if err != nil {
		c.server.log.Debug("closing AMQP connection", "peer", c.RemoteAddr(), "condition", err.Condition, "reason", err.Description)
	}
	if c.phase == awaitingOpen {
		c.writeOpen()
	}
	if c.phase >= awaitingOpen {
		frame := c.beginFrame(0, wire.Close)
		encodeError(&c.out, err, c.frameSize)
		c.endFrame(frame)
	}
	c.release()
}

// release lets go of everything but the bytes still to be written.
func (c *Conn) release() {
	if c.phase == closed {
		return
	}
	c.phase = closed
	c.guestTimer.Stop()
	c.idleTimer.Stop()
	c.lingerTimer = time.AfterFunc(lingerTime, func() { _ = c.socket.Close() })
	signal(c.wakeReader)
	for _, session := range c.sessions {
		session.release()
	}
	c.shares.outgoing.Give(c.shares.outgoing.Size())
	if c.handler != nil {
		c.handler.Closed()
	}
}

// Abort closes the socket without a word. It may be called from any goroutine.
func (c *Conn) Abort() {
	_ = c.socket.Close()
	c.After(0, c.release)
}
