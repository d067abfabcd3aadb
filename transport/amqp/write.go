package amqp

import (
	"bytes"
	"encoding/binary"
	"sync"
	"time"

	"raftbus/transport/amqp/wire"
)

var writeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *Conn) writeLoop() {
	var heartbeats <-chan time.Time
	wrote := false
	for {
		heartbeat := false
		select {
		case <-c.wakeWriter:
		case <-heartbeats:
			heartbeat, wrote = !wrote, false
		}
		var buffer *[]byte
		var last bool
		var interval time.Duration
		c.locked(func() {
			buffer = c.gather(heartbeat)
			last, interval = c.phase == closed, c.heartbeatInterval
		})
		if heartbeats == nil && interval > 0 {
			heartbeats = time.Tick(interval)
		}
		if buffer != nil {
			wrote = true
			if err := c.write(buffer); err != nil {
				_ = c.socket.Close()
				c.locked(c.release)
				return
			}
		}
		if last {
			if socket, ok := c.socket.(interface{ CloseWrite() error }); ok {
				_ = socket.CloseWrite()
			}
			return
		}
	}
}

// write takes for as long as the peer does not read, and its buffer counts as outgoing until then.
func (c *Conn) write(buffer *[]byte) error {
	data := *buffer
	if c.batchSize() == leanBatchSize && cap(data) > 2*len(data) {
		// The pool's buffers have grown to the size of a full batch.
		data = bytes.Clone(data)
		writeBuffers.Put(buffer)
	} else {
		defer writeBuffers.Put(buffer)
	}
	c.server.outgoingBytes.Add(int64(cap(data)))
	defer c.server.outgoingBytes.Add(-int64(cap(data)))
	_, err := c.socket.Write(data)
	return err
}

func (c *Conn) wakeWriterIfNeeded() {
	if c.phase == closed || len(c.out.Buffer) > 0 || c.dispositions.session != nil || c.ready.head != nil {
		signal(c.wakeWriter)
	}
}

// Sending reports whether a link may have a message that has yet to be put into frames.
func (c *Conn) Sending() bool { return c.ready.head != nil || c.starvedLinks > 0 }

// gather takes everything that can be written now, or nil.
func (c *Conn) gather(heartbeat bool) *[]byte {
	c.runInbox()
	for c.ready.head != nil && len(c.out.Buffer) < c.batchSize() {
		link := c.ready.pop()
		if link.sendFrame() {
			link.schedule()
		}
	}
	if c.ready.head != nil {
		signal(c.wakeWriter)
	}
	c.flushDispositions()
	if heartbeat && len(c.out.Buffer) == 0 && c.phase == opened {
		c.writeBytes("\x00\x00\x00\x08\x02\x00\x00\x00")
	}
	if len(c.out.Buffer) == 0 {
		return nil
	}
	signal(c.wakeReader)
	buffer := c.outBuffer
	*buffer = c.out.Buffer
	c.out, c.outBuffer = wire.Encoder{}, nil
	return buffer
}

func (c *Conn) writeBytes(data string) {
	if c.outBuffer == nil {
		c.outBuffer = writeBuffers.Get().(*[]byte)
		c.out.Buffer = (*c.outBuffer)[:0]
	}
	c.out.Buffer = append(c.out.Buffer, data...)
}

// frameMark remembers where a frame began.
type frameMark struct {
	offset int
	fields wire.Mark
}

func (c *Conn) beginFrame(channel uint16, performative wire.Descriptor) frameMark {
	c.flushDispositions()
	c.writeBytes("\x00\x00\x00\x00\x02")
	offset, frameType := len(c.out.Buffer)-5, byte(frameTypeAMQP)
	if performative >= wire.SASLMechanisms {
		frameType = frameTypeSASL
	}
	c.out.Buffer = append(c.out.Buffer, frameType, byte(channel>>8), byte(channel))
	return frameMark{offset: offset, fields: c.out.Composite(performative)}
}

func (c *Conn) endFrame(frame frameMark) {
	c.out.End(frame.fields)
	c.sealFrame(frame)
}

func (c *Conn) sealFrame(frame frameMark) {
	binary.BigEndian.PutUint32(c.out.Buffer[frame.offset:], uint32(len(c.out.Buffer)-frame.offset))
}

const (
	roleSender   = false
	roleReceiver = true
)

// dispositionRange is a run of deliveries settled with the same plain outcome. It is empty while session is nil.
type dispositionRange struct {
	session     *Session
	role        bool
	outcome     Outcome
	first, last uint32
}

func (c *Conn) writeDisposition(session *Session, role bool, id uint32, state *State) {
	if !state.isPlain() {
		c.writeDispositionFrame(session, role, id, id, state)
		return
	}
	run := &c.dispositions
	if run.session == session && run.role == role && run.outcome == state.Outcome &&
		id == run.last+1 && id != 0 && id-run.first < maxDispositionRange {
		run.last = id
		return
	}
	c.flushDispositions()
	*run = dispositionRange{session: session, role: role, outcome: state.Outcome, first: id, last: id}
}

func (c *Conn) flushDispositions() {
	if run := c.dispositions; run.session != nil {
		c.dispositions.session = nil
		c.writeDispositionFrame(run.session, run.role, run.first, run.last, &State{Outcome: run.outcome})
	}
}

func (c *Conn) writeDispositionFrame(session *Session, role bool, first, last uint32, state *State) {
	frame, e := c.beginFrame(session.channel, wire.Disposition), &c.out
	e.Bool(role)
	e.Uint(first)
	e.Uint(last)
	e.Bool(true)
	state.encode(e, c.frameSize)
	e.Bool(false)
	c.endFrame(frame)
}
