package fsm

import (
	"raftbus/fsm/model"
	"raftbus/fsm/text"
)

// From version 2 session ids ignore case, and a session keeps the spelling that opened it.
//
// Version 1 may have left sessions whose ids differ only in case. Merging them would lose a state and give one
// session two holders, so they stay apart for as long as they exist, and each answers to its own spelling.

type sessionName struct {
	entity model.EntityID
	name   string
	id     sessionID
}

// sessionNameLess puts the spellings of one id next to each other.
func sessionNameLess(a, b sessionName) bool {
	if a.entity != b.entity {
		return a.entity < b.entity
	}
	order := text.CompareFold(a.name, b.name)
	return order < 0 || order == 0 && a.name < b.name
}

// sessionNamed is nil if there is no such session. A spelling that no session has leads to a neighbour that differs
// only in case. No such neighbour is ever added, so the spelling leads there until that session is empty, and keeps its order.
func (m *Machine) sessionNamed(e *entity, name string) *session {
	wanted := sessionName{entity: e.id, name: name}
	if row, found := m.sessionNames.Get(wanted); found || m.version < Version2 {
		return m.session(e, row.id)
	}
	var id sessionID
	take := func(row sessionName) bool {
		if row.entity == e.id && text.EqualFold(row.name, name) {
			id = row.id
		}
		return false
	}
	m.sessionNames.Ascend(wanted, take)
	if id == 0 {
		m.sessionNames.Descend(wanted, take)
	}
	return m.session(e, id)
}

// sameSession reports whether two ids lead to one session of the entity, or would if it existed.
func (m *Machine) sameSession(e *entity, a, b string) bool {
	if a == b || m.version < Version2 || !text.EqualFold(a, b) {
		return a == b
	}
	m.spend(4 * treeWork)
	return m.sessionNamed(e, a) == m.sessionNamed(e, b)
}

// SessionSpelling is the id of a session as Effects.Accepted reports it. An id that leads to none stays as it is.
func (m *Machine) SessionSpelling(path model.Path, id string) string {
	if e := m.lookup(path); e != nil {
		if s := m.sessionNamed(e, id); s != nil {
			return s.name
		}
	}
	return id
}
