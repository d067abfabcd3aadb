package fsm

import (
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func (m *Machine) describe(e *entity) model.EntityInfo {
	info := model.EntityInfo{
		ID: e.id, Kind: e.kind, Path: e.path(), Settings: e.settings, Revision: e.revision,
		CreatedAt: e.createdAt, UpdatedAt: e.updatedAt, AccessedAt: e.accessedAt,
		MemoryBytes: e.memory, SizeInBytes: e.size, QuotaMegabytes: m.quotaMegabytes(e.top()),
		LastSequence: e.lastSequence, Sessions: e.sessions, Receivers: e.receivers.len(), Totals: e.totals, Subscriptions: e.subscriptions,
	}
	info.Archive = m.describeArchive(e)
	info.SQLFilters, info.CorrelationFilters = e.index.Counts()
	for sub := range info.Counts {
		info.Counts[sub], info.OldestAt[sub] = e.counts[sub], m.oldest(&e.queues[sub])
	}
	info.Counts[model.Main].Scheduled = e.counts[schedule].Scheduled
	info.Counts[model.Main].Bytes += e.counts[schedule].Bytes
	return info
}

func (m *Machine) oldest(q *queue) (enqueuedAt message.Time) {
	if q.counts.Messages() == 0 {
		return 0
	}
	enqueuedAt = message.EndOfTime
	if row, found := m.ready.First(q.key(0)); found {
		enqueuedAt = row.Value.enqueuedAt
	}
	if row, found := m.unready.First(q.key(0)); found {
		enqueuedAt = min(enqueuedAt, row.Value.enqueuedAt)
	}
	return enqueuedAt
}

// Lookup describes the entity that a path is in.
func (m *Machine) Lookup(path model.Path) (model.EntityInfo, *model.Error) {
	e := m.lookup(path)
	if e == nil {
		return model.EntityInfo{}, model.EntityNotFound(path.String())
	}
	return m.describe(e), nil
}

// Entity describes an entity, if it still exists.
func (m *Machine) Entity(id model.EntityID) (model.EntityInfo, bool) {
	if e := m.live(id); e != nil {
		return m.describe(e), true
	}
	return model.EntityInfo{}, false
}

// Entities lists a page of the queues, the topics, or one topic's subscriptions, by name. topic is otherwise zero.
// It leaves out the temporary ones, whose "$" sorts before every other name.
func (m *Machine) Entities(kind model.Kind, topic model.EntityID, skip, most int) []model.EntityInfo {
	var page []model.EntityInfo
	ascendAfter(m.names, nameRow{parent: topic, kind: kind, lower: "%"}, skip, func(row nameRow) bool {
		if row.parent != topic || row.kind != kind || len(page) >= most {
			return false
		}
		page = append(page, m.describe(row.entity))
		return true
	})
	return page
}

// EntityIDs lists every entity that is not temporary: queues, then topics, then subscriptions.
func (m *Machine) EntityIDs() []model.EntityID {
	ids := make([]model.EntityID, 0, m.names.Len())
	m.names.Scan(func(row nameRow) bool {
		if !row.entity.path().IsTemporary() {
			ids = append(ids, row.entity.id)
		}
		return true
	})
	return ids
}

// AccessRules returns the rules of the queue or topic with this name, if there is one.
func (m *Machine) AccessRules(name string) []model.AccessRule {
	if e := m.lookup(model.Path{Name: name}); e != nil {
		return e.settings.AccessRules
	}
	return nil
}

// QueuesAndTopics counts what Tier.MaxQueuesAndTopics limits.
func (m *Machine) QueuesAndTopics() int { return m.topLevelCount }
