package fsm

import (
	"cmp"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

// SetSessionState replaces the state of the receiver's session. An empty state differs from none.
type SetSessionState struct {
	Receiver ReceiverID
	State    Payload
	Clear    bool
}

func (set *SetSessionState) code(c *codec.Coder) {
	codec.Uint(c, &set.Receiver)
	codePayload(c, &set.State)
	codec.Bool(c, &set.Clear)
}

func (set *SetSessionState) apply(m *Machine, from *lease) Result {
	state, holder, err := m.prepareState(set, from, nil)
	if err != nil {
		m.drop(state)
		return refuse(err)
	}
	m.setState(holder, state, set.Clear)
	return Result{}
}

// prepareState checks a change of state that is to follow the shipments. The caller must set or drop the content.
func (m *Machine) prepareState(set *SetSessionState, from *lease, earlier []shipment) (content, *receiver, *model.Error) {
	state, err := m.claim(from, set.State)
	if err != nil {
		return state, nil, err
	}
	r, err := m.checkState(set, state, from, earlier)
	return state, r, err
}

// checkState returns the receiver whose session is to get the state.
func (m *Machine) checkState(set *SetSessionState, state content, from *lease, earlier []shipment) (*receiver, *model.Error) {
	r, err := m.sessionHolder(from, set.Receiver)
	if err != nil || set.Clear {
		return r, err
	}
	top, s := r.queue.entity.top(), m.session(r.queue.entity, r.session)
	if growth := int64(state.size) - int64(s.stateSize); growth > 0 {
		unstored := int64(len(state.inline)) + inlineBytesOf(earlier)
		err = cmp.Or(m.checkSizeLimit(unstored-int64(s.stateSize)), m.checkQuota(top, growth+bytesFor(top, earlier)))
	}
	// A state keeps its session in memory for good. One that has messages was admitted with them.
	if err == nil && s.messages == 0 && s.state == 0 {
		err = m.checkMemory(top, s.memoryBytes())
	}
	return r, err
}

func (m *Machine) setState(holder *receiver, state content, clear bool) {
	e := holder.queue.entity
	s := m.editSession(e, holder.session)
	m.clearState(e, s)
	s.stateAt = m.now
	if clear {
		m.drop(state)
		return
	}
	s.state, s.stateSize = m.keep(&state), state.size
	e.top().size += int64(state.size)
}

func (m *Machine) clearState(e *entity, s *session) {
	m.drop(content{blob: s.state, size: s.stateSize})
	e.top().size -= int64(s.stateSize)
	s.state, s.stateSize = 0, 0
}

func (m *Machine) describeSession(e *entity, s *session) model.SessionInfo {
	info := model.SessionInfo{ID: s.name, Messages: s.messages, LockedUntil: m.momentOf(s.until), State: s.state, StateSize: s.stateSize, StateAt: s.stateAt}
	if holder := e.receivers.get(s.holder); holder != nil {
		info.HolderNode = holder.lease.Node
	}
	return info
}

// HeldSession describes the session that a receiver holds.
func (m *Machine) HeldSession(epoch Epoch, id ReceiverID) (model.SessionInfo, *model.Error) {
	r, err := m.sessionHolder(m.lease(epoch), id)
	if err != nil {
		return model.SessionInfo{}, err
	}
	return m.describeSession(r.queue.entity, m.session(r.queue.entity, r.session)), nil
}

// Sessions visits an entity's sessions in the order of their ids, starting at from, until visit returns false.
func (m *Machine) Sessions(id model.EntityID, from string, visit func(model.SessionInfo) bool) {
	if e := m.live(id); e != nil {
		m.sessionNames.Ascend(sessionName{entity: id, name: from}, func(row sessionName) bool {
			return row.entity == id && visit(m.describeSession(e, m.session(e, row.id)))
		})
	}
}
