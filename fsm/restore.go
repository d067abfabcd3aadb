package fsm

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// Restore reads what Snapshot.WriteTo wrote, and not a byte more. It reads no blob.
func Restore(r io.Reader, reader Reader) (*Machine, error) {
	m := New(reader)
	s, stream := &Snapshot{tables: m.tables}, &snapshotStream{reader: r}
	if s.code(stream); stream.err != nil {
		return nil, fmt.Errorf("read snapshot: %w", stream.err)
	}
	m.scalars, m.tables = s.scalars, s.tables
	for _, v := range s.values {
		m.values[v.key] = v.value
	}
	if !m.restoreEntities(s.entities) || !m.restoreLeases(s.leases, s.receivers) || !m.chargeRows() || !m.restoreArchives() {
		return nil, fmt.Errorf("read snapshot: a row refers to something that is missing: %w", codec.ErrMalformed)
	}
	for row := range m.sessions.From(table.Key{}) {
		m.sessionNames.Set(sessionName{row.Value.entity, row.Value.name, row.Value.id})
	}
	m.restoreScheduledInSessions()
	m.restoreUses()
	m.restoreTasks()
	m.restoreFetches()
	return m, nil
}

func (m *Machine) restoreEntities(entities []entityFacts) (consistent bool) {
	// A topic has a lower id than its subscriptions, so it comes first.
	for _, facts := range entities {
		e := m.install(facts)
		if (e.parent != nil) != (e.kind == model.Subscription) {
			return false
		}
		if e.wakeAt != 0 {
			m.wakes.Set(wake{e.wakeAt, e.id})
		}
	}
	consistent = true
	m.rules.Scan(func(row ruleRow) bool {
		e := m.entities[row.subscription]
		if consistent = e != nil && e.parent != nil; consistent {
			e.parent.index.Add(uint32(e.id), row.rule)
			m.charge(e, row.rule.MemoryBytes())
		}
		return consistent
	})
	return consistent
}

func (m *Machine) restoreLeases(leases []leaseFacts, receivers []receiverFacts) (consistent bool) {
	for _, facts := range leases {
		l := newLease(facts.Lease, facts.nonce)
		l.applied, l.ended = facts.applied, facts.ended
		for _, staged := range facts.uploads {
			l.uploads[staged.id] = staged
		}
		m.leases[l.Epoch] = l
	}
	slices.SortStableFunc(receivers, func(a, b receiverFacts) int { return cmp.Compare(a.turn, b.turn) })
	for _, facts := range receivers {
		e := m.entities[facts.queueID.Entity]
		if e == nil || m.leases[facts.epoch] == nil {
			return false
		}
		q := &e.queues[facts.queueID.Sub]
		if r := m.installReceiver(facts, m.leases[facts.epoch], q); r.turn != 0 {
			q.line = append(q.line, r)
		}
	}
	return true
}
