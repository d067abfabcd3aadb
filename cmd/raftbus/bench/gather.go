package bench

import (
	"net"
	"sync"
	"time"
)

const (
	gatherBytes = 64 << 10
	// gatherLimit sends what is held when the client blocks unexpectedly, as for lack of credit.
	gatherLimit = time.Millisecond
)

// gatherConn joins writes, since go-amqp makes a system call for every frame. Its client calls
// hold while it has more to write and flush before it waits, so a lone message is never delayed.
type gatherConn struct {
	net.Conn
	mu      sync.Mutex
	holding bool
	held    []byte
	timer   *time.Timer
	err     error
}

func gather(conn net.Conn) *gatherConn {
	c := &gatherConn{Conn: conn}
	c.timer = time.AfterFunc(time.Hour, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.writeHeld()
	})
	c.timer.Stop()
	return c
}

func (c *gatherConn) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = true
}

func (c *gatherConn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = false
	c.writeHeld()
}

func (c *gatherConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = append(c.held, p...)
	if !c.holding || len(c.held) >= gatherBytes {
		c.writeHeld()
	} else if len(c.held) == len(p) {
		c.timer.Reset(gatherLimit)
	}
	if c.err != nil {
		return 0, c.err
	}
	return len(p), nil
}

func (c *gatherConn) writeHeld() {
	if len(c.held) > 0 && c.err == nil {
		c.timer.Stop()
		_ = c.Conn.SetWriteDeadline(time.Now().Add(silenceLimit))
		if _, c.err = c.Conn.Write(c.held); c.err != nil {
			_ = c.Conn.Close() // The reader notices, even if nothing more is written.
		}
	}
	c.held = c.held[:0]
}

// SetWriteDeadline ignores the deadline that go-amqp sets for each frame; writeHeld has its own.
func (c *gatherConn) SetWriteDeadline(time.Time) error { return nil }
