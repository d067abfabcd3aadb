package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

// SetSizeLimit bounds the bytes that the whole namespace stores, as LiveBytes counts them. Zero is no limit.
// A limit below what is stored removes nothing but archived messages, which give way to all others.
type SetSizeLimit struct{ Bytes int64 }

func (s *SetSizeLimit) code(c *codec.Coder) { codec.Int(c, &s.Bytes) }

func (s *SetSizeLimit) apply(m *Machine, _ *lease) Result {
	if s.Bytes < 0 {
		return refuse(model.Errorf(model.OutOfRange, "The size limit of a namespace cannot be negative."))
	}
	m.sizeLimit = s.Bytes
	return Result{}
}

// SizeLimit is the last that SetSizeLimit set.
func (m *Machine) SizeLimit() int64 { return m.sizeLimit }

// checkSizeLimit refuses what clients bring: messages and session states. Forwards, schedules and
// settlements never ask, since they move what is stored already, and draining a full namespace needs them.
func (m *Machine) checkSizeLimit(growth int64) *model.Error {
	held := m.liveBytes - m.archiveOnlyBytes + growth
	if m.sizeLimit == 0 || held <= m.sizeLimit {
		return nil
	}
	return model.Errorf(model.QuotaExceeded, "The namespace has reached its size limit: it would hold %d bytes, and the limit is %d. "+
		"Receive, purge or delete messages, or raise the limit.", held, m.sizeLimit)
}

// checkSizeLimitFor is checkSizeLimit for a shipment that is to follow the earlier ones.
func (m *Machine) checkSizeLimitFor(ship *shipment, earlier []shipment) *model.Error {
	if m.sizeLimit == 0 {
		return nil
	}
	return m.checkSizeLimit(ship.inlineBytes() + inlineBytesOf(earlier))
}

// inlineBytes leaves out the messages that were uploaded in parts, which are stored and counted already.
func (s *Send) inlineBytes() (bytes int64) {
	for i := range s.Messages {
		bytes += int64(len(s.Messages[i].Inline))
	}
	return bytes
}

func inlineBytesOf(shipments []shipment) (bytes int64) {
	for i := range shipments {
		bytes += shipments[i].inlineBytes()
	}
	return bytes
}
