// Package lean is an AMQP client that costs little for each message, and speaks transactions.
//
// A connection belongs to one goroutine. Requests gather in a buffer until Await writes them and
// reads, and their callbacks run inside Await. The first error ends the connection, and callbacks
// that have not run by then never do.
package lean

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const (
	// Patience bounds the wait for an answer.
	Patience = 15 * time.Second

	frameBytes  = 64 << 10
	headerBytes = 8
	// window is wide enough never to need opening again.
	window = 1 << 30
)

// Answer is the state with which the server settled a transfer or a settlement. Its values last until the callback returns.
type Answer struct {
	Outcome wire.Descriptor
	Fields  []wire.Value
}

// Condition is that of a rejection, or empty. A dead-lettering that succeeds is a rejection without one.
func (a Answer) Condition() string {
	if a.Outcome != wire.Rejected || len(a.Fields) == 0 {
		return ""
	}
	if _, fields := amqptest.Fields(a.Fields[0]); len(fields) > 0 {
		return fields[0].Text()
	}
	return ""
}

// LeavesUnknown reports whether a request that failed with this condition may still have taken effect.
// Every other error is a promise that nothing was done.
func LeavesUnknown(condition string) bool {
	return condition == "com.microsoft:timeout" || condition == "amqp:link:detach-forced" || condition == "amqp:internal-error"
}

// Description is the text of a rejection, or empty.
func (a Answer) Description() string {
	if a.Outcome != wire.Rejected || len(a.Fields) == 0 {
		return ""
	}
	return amqptest.ErrorText(a.Fields[0])
}

// Conn is a connection with one session.
type Conn struct {
	socket  net.Conn
	reader  *bufio.Reader
	out     wire.Encoder
	release func() bool
	severed atomic.Bool
	err     error

	signedIn bool
	// links are by this side's handle, and attached by the server's.
	links    []*Link
	attached map[uint32]*Link
	nextID   uint32
	// transfers and settlements wait for their answers, by delivery id.
	transfers, settlements map[uint32]func(Answer)
}

// Dial connects and signs in with SASL PLAIN. The connection ends with the context.
func Dial(ctx context.Context, address, user, password string) (*Conn, error) {
	return DialHost(ctx, address, "localhost", user, password)
}

// DialHost is Dial for the namespace that a host name picks.
func DialHost(ctx context.Context, address, host, user, password string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		socket: socket, reader: bufio.NewReaderSize(socket, 2*frameBytes), attached: map[uint32]*Link{},
		transfers: map[uint32]func(Answer){}, settlements: map[uint32]func(Answer){},
		release: context.AfterFunc(ctx, func() { _ = socket.Close() }),
	}
	c.out.Buffer = append(c.out.Buffer, amqptest.HeaderSASL...)
	c.write(wire.SASLInit, amqptest.Symbol("PLAIN"), []byte("\x00"+user+"\x00"+password), host)
	if err := c.Await(func() bool { return c.signedIn }); err != nil {
		c.Close()
		return nil, err
	}
	c.out.Buffer = append(c.out.Buffer, amqptest.HeaderAMQP...)
	c.write(wire.Open, "lean", host, frameBytes)
	c.write(wire.Begin, nil, 0, window, window)
	return c, nil
}

// Close hangs up without a word.
func (c *Conn) Close() {
	c.release()
	_ = c.socket.Close()
}

// Sever makes the connection end with its next write: after all of it, or after a part. Any goroutine may call it.
func (c *Conn) Sever() { c.severed.Store(true) }

// Idle reports whether every transfer and settlement has been answered.
func (c *Conn) Idle() bool { return len(c.transfers)+len(c.settlements) == 0 }

// Await writes and reads until done reports true.
func (c *Conn) Await(done func() bool) error {
	if met, err := c.Poll(Patience, done); met || err != nil {
		return err
	}
	c.err = os.ErrDeadlineExceeded
	return c.err
}

// Poll is Await for something that need not come within the limit. It also takes every frame that has already arrived.
func (c *Conn) Poll(limit time.Duration, done func() bool) (bool, error) {
	deadline := time.Now().Add(limit)
	for c.err == nil {
		if size, whole := c.nextFrame(); whole {
			frame, _ := c.reader.Peek(size)
			c.err = c.handle(frame)
			_, _ = c.reader.Discard(size)
		} else if c.err = c.flush(); c.err != nil {
			break
		} else if done() {
			return true, nil
		} else if err := c.fill(size, deadline); errors.Is(err, os.ErrDeadlineExceeded) {
			return false, nil
		} else {
			c.err = err
		}
	}
	return false, c.err
}

// nextFrame is how many bytes the next frame or protocol header needs, and whether they have come.
func (c *Conn) nextFrame() (size int, whole bool) {
	if c.reader.Buffered() < headerBytes {
		return headerBytes, false
	}
	header, _ := c.reader.Peek(headerBytes)
	if string(header[:4]) == "AMQP" {
		return headerBytes, true
	}
	size = int(binary.BigEndian.Uint32(header))
	return size, c.reader.Buffered() >= size
}

func (c *Conn) fill(size int, deadline time.Time) error {
	_ = c.socket.SetReadDeadline(deadline)
	_, err := c.reader.Peek(size)
	return err
}

func (c *Conn) flush() error {
	data := c.out.Buffer
	if len(data) == 0 {
		return nil
	}
	c.out.Buffer = data[:0]
	severed := c.severed.Load()
	if severed && len(data)%2 == 0 {
		data = data[:len(data)/2]
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(Patience))
	_, err := c.socket.Write(data)
	if severed {
		return errors.New("the connection was severed")
	}
	return err
}

func (c *Conn) write(performative wire.Descriptor, fields ...any) {
	c.out.Buffer = append(c.out.Buffer, amqptest.EncodeFrame(0, amqptest.Composite(performative, fields...), nil)...)
}

// frame writes one of the frequent frames.
func (c *Conn) frame(performative wire.Descriptor, payload []byte, fields func(e *wire.Encoder)) {
	start := len(c.out.Buffer)
	c.out.Buffer = append(c.out.Buffer, 0, 0, 0, 0, 2, 0, 0, 0)
	list := c.out.Composite(performative)
	fields(&c.out)
	c.out.End(list)
	c.out.Buffer = append(c.out.Buffer, payload...)
	binary.BigEndian.PutUint32(c.out.Buffer[start:], uint32(len(c.out.Buffer)-start))
}

func (c *Conn) handle(frame []byte) error {
	if len(frame) == headerBytes {
		return nil
	}
	value, payload, err := wire.Cut(frame[headerBytes:])
	if err != nil {
		return err
	}
	performative, list := value.Composite()
	var fields [14]wire.Value
	for i, items := 0, list.Items(); items.More() && i < len(fields); i++ {
		fields[i] = items.Next()
	}
	switch performative {
	case wire.SASLOutcome:
		if c.signedIn = fields[0].Bits() == 0; !c.signedIn {
			return fmt.Errorf("SASL ended with code %d", fields[0].Bits())
		}
	case wire.Attach:
		return c.handleAttach(fields[:])
	case wire.Transfer:
		c.attached[uint32(fields[0].Bits())].handleTransfer(fields[:], payload)
	case wire.Disposition:
		c.handleDisposition(fields[:])
	case wire.Detach:
		return c.handleDetach(fields[:])
	case wire.End, wire.Close:
		return fmt.Errorf("the connection was closed: %s", amqptest.ErrorText(fields[0]))
	}
	return nil
}

func (c *Conn) handleDisposition(fields []wire.Value) {
	waiting := c.settlements
	if fromReceiver := fields[0].Bits() != 0; fromReceiver {
		waiting = c.transfers
	}
	var answer Answer
	answer.Outcome, answer.Fields = amqptest.Fields(fields[4])
	first := uint32(fields[1].Bits())
	for id := first; id <= max(first, uint32(fields[2].Bits())); id++ {
		if done := waiting[id]; done != nil {
			delete(waiting, id)
			done(answer)
		}
	}
}
