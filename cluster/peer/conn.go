package peer

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"
)

const (
	// MaxFrameBytes bounds a frame's payload.
	MaxFrameBytes = 16 << 20

	frameHeaderBytes = 5
	gatherBytes      = 128 << 10
)

// socket lies beneath TLS. It gathers the 16 KiB records of a large frame into few system calls,
// and fails a read or write that makes no progress.
type socket struct {
	net.Conn
	reader    *bufio.Reader
	patience  atomic.Int64
	gathering bool
	gathered  []byte
}

type patientReader struct{ *socket }

func (r patientReader) Read(buffer []byte) (int, error) {
	if patience := r.patience.Load(); patience > 0 {
		_ = r.SetReadDeadline(time.Now().Add(time.Duration(patience)))
	}
	return r.Conn.Read(buffer)
}

func (s *socket) Read(buffer []byte) (int, error) {
	if s.reader == nil {
		return patientReader{s}.Read(buffer)
	}
	return s.reader.Read(buffer)
}

func (s *socket) Write(data []byte) (int, error) {
	if !s.gathering {
		return s.send(data)
	}
	if s.gathered = append(s.gathered, data...); len(s.gathered) < gatherBytes {
		return len(data), nil
	}
	return len(data), s.flush()
}

func (s *socket) send(data []byte) (int, error) {
	if patience := s.patience.Load(); patience > 0 {
		_ = s.SetWriteDeadline(time.Now().Add(time.Duration(patience)))
	}
	return s.Conn.Write(data)
}

func (s *socket) flush() error {
	if len(s.gathered) == 0 {
		return nil
	}
	_, err := s.send(s.gathered)
	s.gathered = s.gathered[:0]
	return err
}

// Conn is an authenticated connection that carries frames: a type and a payload.
// One goroutine may read while another writes.
type Conn struct {
	// Remote is who the other end said it was, having proved the secret.
	Remote Identity

	network     *Network
	socket      *socket
	secure      net.Conn
	writer      *bufio.Writer
	readHeader  [frameHeaderBytes]byte
	writeHeader [frameHeaderBytes]byte
}

// ExpectBulk reads ahead from now on, which saves system calls on large frames.
func (c *Conn) ExpectBulk() {
	if c.socket.reader == nil {
		c.socket.reader = bufio.NewReaderSize(patientReader{c.socket}, gatherBytes)
	}
}

// SetPatience fails any later read or write that moves no bytes for that long. Zero waits forever.
func (c *Conn) SetPatience(patience time.Duration) {
	c.socket.patience.Store(int64(patience))
	if patience == 0 {
		_ = c.socket.SetDeadline(time.Time{})
	}
}

// Queue adds a frame, which may wait in a buffer until Flush. Its payload is the parts joined.
func (c *Conn) Queue(frameType byte, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > MaxFrameBytes {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrameBytes)
	}
	c.writeHeader[0] = frameType
	binary.BigEndian.PutUint32(c.writeHeader[1:], uint32(size))
	// The writer keeps its first error, so the last write reports any.
	_, err := c.writer.Write(c.writeHeader[:])
	for _, part := range parts {
		_, err = c.writer.Write(part)
	}
	return err
}

// Flush sends the queued frames.
func (c *Conn) Flush() error {
	if err := c.writer.Flush(); err != nil {
		return err
	}
	return c.socket.flush()
}

// Send is Queue and Flush.
func (c *Conn) Send(frameType byte, parts ...[]byte) error {
	if err := c.Queue(frameType, parts...); err != nil {
		return err
	}
	return c.Flush()
}

// Receive reads a frame into buffer, or into new memory if it does not fit.
func (c *Conn) Receive(buffer []byte) (frameType byte, payload []byte, err error) {
	return c.ReceiveInto(func(size int) []byte {
		if size > cap(buffer) {
			return make([]byte, size)
		}
		return buffer
	})
}

// ReceiveInto reads a frame into the buffer that room returns, which must have a capacity of size bytes or more.
func (c *Conn) ReceiveInto(room func(size int) []byte) (frameType byte, payload []byte, err error) {
	if _, err := io.ReadFull(c.secure, c.readHeader[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(c.readHeader[1:])
	if size > MaxFrameBytes {
		return 0, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxFrameBytes)
	}
	payload = room(int(size))[:size]
	_, err = io.ReadFull(c.secure, payload)
	return c.readHeader[0], payload, err
}

// SendJSON sends a value as one frame.
func (c *Conn) SendJSON(value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Send(0, payload)
}

// ReceiveJSON reads what SendJSON sent.
func (c *Conn) ReceiveJSON(value any) error {
	_, payload, err := c.Receive(nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(payload, value)
}

// Close never blocks, and may be called at any time from any goroutine.
func (c *Conn) Close() {
	c.network.forget(c)
	_ = c.socket.Close()
}

// Stream gives up frames for a plain net.Conn with its own deadlines. It is not for a lane of a trunk.
func (c *Conn) Stream() net.Conn {
	c.SetPatience(0)
	c.socket.gathering = false
	return stream{c.secure, c}
}

type stream struct {
	net.Conn
	owner *Conn
}

// CloseWrite ends this direction, and leaves the other open.
func (s stream) CloseWrite() error { return s.owner.secure.(*tls.Conn).CloseWrite() }

func (s stream) Close() error {
	s.owner.Close()
	return nil
}
