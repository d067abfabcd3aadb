package amqp

import (
	"encoding/binary"
	"sync"

	"raftbus/transport/amqp/wire"
)

var writeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// frameBuffer holds the frames that a connection has yet to write. While it is empty it has no memory.
type frameBuffer struct {
	wire.Encoder
	// pooled is where the encoder's bytes go back to when they have been written.
	pooled *[]byte
	// frameSize is the largest frame that the peer takes.
	frameSize int
	// dispositions is the range being gathered, which goes out before any other frame.
	dispositions dispositionRange
}

func (f *frameBuffer) isEmpty() bool { return len(f.Buffer) == 0 && f.dispositions.session == nil }

// take empties the buffer, which must not be empty. The caller puts the result into writeBuffers.
func (f *frameBuffer) take() *[]byte {
	f.flushDispositions()
	buffer := f.pooled
	*buffer = f.Buffer
	f.discard()
	return buffer
}

func (f *frameBuffer) discard() { *f = frameBuffer{frameSize: f.frameSize} }

func (f *frameBuffer) writeBytes(data string) {
	if f.pooled == nil {
		f.pooled = writeBuffers.Get().(*[]byte)
		f.Buffer = (*f.pooled)[:0]
	}
	f.Buffer = append(f.Buffer, data...)
}

// frameMark remembers where a frame began.
type frameMark struct {
	offset int
	fields wire.Mark
}

func (f *frameBuffer) beginFrame(channel uint16, performative wire.Descriptor) frameMark {
	f.flushDispositions()
	f.writeBytes("\x00\x00\x00\x00\x02")
	offset, frameType := len(f.Buffer)-5, byte(frameTypeAMQP)
	if performative >= wire.SASLMechanisms {
		frameType = frameTypeSASL
	}
	f.Buffer = append(f.Buffer, frameType, byte(channel>>8), byte(channel))
	return frameMark{offset: offset, fields: f.Composite(performative)}
}

func (f *frameBuffer) endFrame(frame frameMark) {
	f.End(frame.fields)
	f.sealFrame(frame)
}

func (f *frameBuffer) sealFrame(frame frameMark) {
	binary.BigEndian.PutUint32(f.Buffer[frame.offset:], uint32(len(f.Buffer)-frame.offset))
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

// writeOutcome settles a message that the peer sent.
//
// Microsoft's .NET library looks at a delivery just after it has written it, and calls it accepted if it is settled by then.
// So any other outcome is first stated without settling, which that library takes as the answer.
func (f *frameBuffer) writeOutcome(session *Session, id uint32, state *State) {
	if state.Outcome != Accepted {
		f.writeDispositionFrame(session, roleReceiver, id, id, false, state)
	}
	f.writeDisposition(session, roleReceiver, id, state)
}

// writeDisposition settles a delivery.
func (f *frameBuffer) writeDisposition(session *Session, role bool, id uint32, state *State) {
	if !state.isPlain() {
		f.writeDispositionFrame(session, role, id, id, true, state)
		return
	}
	run := &f.dispositions
	if run.session == session && run.role == role && run.outcome == state.Outcome &&
		id == run.last+1 && id != 0 && id-run.first < maxDispositionRange {
		run.last = id
		return
	}
	f.flushDispositions()
	*run = dispositionRange{session: session, role: role, outcome: state.Outcome, first: id, last: id}
}

func (f *frameBuffer) flushDispositions() {
	if run := f.dispositions; run.session != nil {
		f.dispositions.session = nil
		f.writeDispositionFrame(run.session, run.role, run.first, run.last, true, &State{Outcome: run.outcome})
	}
}

func (f *frameBuffer) writeDispositionFrame(session *Session, role bool, first, last uint32, settled bool, state *State) {
	frame, e := f.beginFrame(session.channel, wire.Disposition), &f.Encoder
	e.Bool(role)
	e.Uint(first)
	e.Uint(last)
	e.Bool(settled)
	state.encode(e, f.frameSize)
	e.Bool(false)
	f.endFrame(frame)
}
