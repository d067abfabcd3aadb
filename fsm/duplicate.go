package fsm

import (
	"crypto/sha256"
	"encoding/binary"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
	"raftbus/fsm/text"
)

// seenIDKey is the entity and 96 bits of a hash of the id, so that a row takes 24 bytes
// whatever the id. With a billion ids in one window, two collide with a chance of 1 in 10^11.
func (m *Machine) seenIDKey(e *entity, p *parcel, partition string) table.Key {
	identity := p.head.MessageID.String()
	if e.settings.EnablePartitioning {
		identity += "\x00" + partition
		m.spend(propertiesWork(p.all))
	}
	m.spend(3 * treeWork)
	digest := sha256.Sum256([]byte(identity))
	return table.Key{
		Run:    firstSeenIDKey(e).Run | uint64(binary.BigEndian.Uint32(digest[:])),
		Number: binary.BigEndian.Uint64(digest[4:]),
	}
}

func firstSeenIDKey(e *entity) table.Key       { return table.Key{Run: uint64(e.id) << 32} }
func seenIDOwner(key table.Key) model.EntityID { return model.EntityID(key.Run >> 32) }

// inWindow takes a steady time, so that a window is no longer after time has been set back.
func (m *Machine) inWindow(e *entity, seenAt message.Time) bool {
	return m.now < (seenAt - m.rewound).Add(e.settings.DuplicateDetectionHistoryTimeWindow)
}

func (e *entity) detectsDuplicatesOf(p *parcel) bool {
	// An empty id names nothing: treating all of them as one message would lose the rest.
	return e.settings.RequiresDuplicateDetection && p.head.MessageID.String() != ""
}

func (m *Machine) wasSeen(e *entity, key table.Key) bool {
	seenAt, seen := m.seenIDs.Get(key)
	return seen && m.inWindow(e, seenAt)
}

// findRepeat also returns the key under which the message's id is to be remembered.
func (m *Machine) findRepeat(e *entity, p *parcel) (key table.Key, repeat bool) {
	var partition, asSent string
	if e.settings.EnablePartitioning {
		partition = p.properties().PartitionKey.Text
		asSent = partition
		if m.version >= Version2 && !p.head.SessionID.IsNull() {
			// As on Service Bus, the session id is the partition key.
			partition, asSent = text.Fold(p.head.SessionID.Text), p.head.SessionID.Text
		}
	}
	key = m.seenIDKey(e, p, partition)
	// An id that was seen at version 1 is remembered with the spelling that its session had.
	return key, m.wasSeen(e, key) || asSent != partition && m.wasSeen(e, m.seenIDKey(e, p, asSent))
}

func (m *Machine) isRepeat(e *entity, p *parcel) bool {
	if !e.detectsDuplicatesOf(p) {
		return false
	}
	_, repeat := m.findRepeat(e, p)
	return repeat
}

// dropIfRepeat reports a duplicate, or else remembers the id. A duplicate does not extend the window.
func (m *Machine) dropIfRepeat(e *entity, p *parcel) bool {
	if !e.detectsDuplicatesOf(p) {
		return false
	}
	key, repeat := m.findRepeat(e, p)
	if repeat {
		e.totals.Count[model.DropDuplicate]++
	} else {
		m.rememberID(e, key)
	}
	return repeat
}

func (m *Machine) rememberID(e *entity, key table.Key) {
	if !m.seenIDs.Set(key, m.steadyNow()) {
		e.seenIDs++
		m.charge(e, seenIDBytes)
	}
	if e.expireIDsAt == 0 {
		m.armExpireIDs(e, m.steadyAfter(e.expireIDsInterval()))
	}
}

func (m *Machine) forgetID(e *entity, key table.Key) {
	m.seenIDs.Delete(key)
	e.seenIDs--
	m.spend(treeWork)
	m.charge(e, -seenIDBytes)
}

// expireIDsInterval trades memory for work: ids outstay their window by at most this, and need no index by time.
func (e *entity) expireIDsInterval() message.Duration {
	return max(e.settings.DuplicateDetectionHistoryTimeWindow/4, message.Second)
}

func (m *Machine) armExpireIDs(e *entity, due message.Time) {
	e.expireIDsAt = due
	m.addTimer(e, timer{kind: expireIDsTimer, due: due})
}

// expireIDs forgets the old ids in the next stretch of seenIDs, and returns the steps taken.
func (m *Machine) expireIDs(e *entity) int {
	// Looking at a row costs far less than a step.
	const rowsPerCall, rowsPerStep = 4096, 8
	if seenIDOwner(e.seenIDCursor) != e.id {
		e.seenIDCursor = firstSeenIDKey(e)
	}
	var old []table.Key
	visited, finished := 0, true
	for row := range m.seenIDs.From(e.seenIDCursor) {
		if seenIDOwner(row.Key) != e.id {
			break
		}
		if visited++; visited > rowsPerCall {
			e.seenIDCursor, finished = row.Key, false
			break
		}
		if !m.inWindow(e, row.Value) {
			old = append(old, row.Key)
		}
	}
	m.spend(visited * rowWork / rowsPerStep)
	for _, key := range old {
		m.forgetID(e, key)
	}
	if !finished {
		m.armExpireIDs(e, m.steadyNow())
		return visited / rowsPerStep
	}
	e.seenIDCursor, e.expireIDsAt = table.Key{}, 0
	if _, remains := m.firstSeenID(e); remains {
		m.armExpireIDs(e, m.steadyAfter(e.expireIDsInterval()))
	}
	return visited / rowsPerStep
}

func (m *Machine) firstSeenID(e *entity) (table.Key, bool) {
	for row := range m.seenIDs.From(firstSeenIDKey(e)) {
		return row.Key, seenIDOwner(row.Key) == e.id
	}
	return table.Key{}, false
}
