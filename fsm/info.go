package fsm

import "raftbus/fsm/message"

// Event is something that an entity counts.
type Event uint8

// The numbers are stored.
const (
	Enqueue       Event = iota // a message entered the entity; a scheduled one counts when its time comes
	Deliver                    // a message was locked for a receiver
	TakeBack                   // such a lock was undone before the receiver saw the message
	ExpireLock                 // a receiver let a message lock or session lock run out
	Expire                     // a message's time to live ran out
	DropDuplicate              // duplicate detection dropped a message
	Unmatch                    // a topic's message matched no subscription
	Forward                    // a message or dead letter was forwarded
	Cancel                     // a scheduled message was cancelled
	Delete                     // a purge or batch delete removed a message
	Revive                     // a dead letter was redriven
	eventCount
)

// Totals count what has happened in an entity since it was created. They are part of the replicated state.
type Totals struct {
	Count       [eventCount]uint64
	Settlements [Release + 1]uint64
	DeadLetters [CauseCount]uint64
}

// EntityInfo describes an entity at one moment.
type EntityInfo struct {
	ID   EntityID
	Kind Kind
	// Path has the spelling that the entity was created with.
	Path     Path
	Settings Settings
	Revision uint64
	// AccessedAt is zero until the first activity.
	CreatedAt, UpdatedAt, AccessedAt message.Time

	// SizeInBytes and QuotaMegabytes are those of a queue or topic. A topic's size covers its subscriptions.
	SizeInBytes, QuotaMegabytes int64
	// MemoryBytes is the entity's part of Machine.MemoryBytes. A topic's covers its subscriptions.
	MemoryBytes int64
	// Counts is indexed by SubQueue. Main includes the scheduled messages.
	Counts [TransferDeadLetterQueue + 1]Counts
	// OldestAt is when the first message of each sub-queue was enqueued, or zero. Scheduled messages do not count.
	OldestAt [TransferDeadLetterQueue + 1]message.Time
	// LastSequence is the highest sequence number given out so far.
	LastSequence int64
	Sessions     int64
	Receivers    int
	Totals       Totals

	// These are a topic's.
	Subscriptions, SQLFilters, CorrelationFilters int
}

// ActiveMessages is Service Bus's count: locked and deferred messages are active, scheduled ones are not.
func (i *EntityInfo) ActiveMessages() int64 {
	return i.Counts[Main].Messages() - i.Counts[Main].Scheduled
}

// Messages counts every message of the entity, scheduled and dead-lettered too.
func (i *EntityInfo) Messages() (count int64) {
	for _, counts := range i.Counts {
		count += counts.Messages()
	}
	return count
}

// Size is SizeInBytes, or for a subscription the bytes of its own messages.
func (i *EntityInfo) Size() (bytes int64) {
	if i.Kind != Subscription {
		return i.SizeInBytes
	}
	for _, counts := range i.Counts {
		bytes += counts.Bytes
	}
	return bytes
}

func (m *Machine) describe(e *entity) EntityInfo {
	info := EntityInfo{
		ID: e.id, Kind: e.kind, Path: e.path(), Settings: e.settings, Revision: e.revision,
		CreatedAt: e.createdAt, UpdatedAt: e.updatedAt, AccessedAt: e.accessedAt,
		MemoryBytes: e.memory, SizeInBytes: e.size, QuotaMegabytes: m.quotaMegabytes(e.top()),
		LastSequence: e.lastSequence, Sessions: e.sessions, Receivers: e.receivers.len(), Totals: e.totals, Subscriptions: e.subscriptions,
	}
	info.SQLFilters, info.CorrelationFilters = e.index.Counts()
	for sub := range info.Counts {
		info.Counts[sub], info.OldestAt[sub] = e.counts[sub], m.oldest(&e.queues[sub])
	}
	info.Counts[Main].Scheduled = e.counts[schedule].Scheduled
	info.Counts[Main].Bytes += e.counts[schedule].Bytes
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
	if row, found := m.held.First(q.key(0)); found {
		enqueuedAt = min(enqueuedAt, row.Value.enqueuedAt)
	}
	return enqueuedAt
}

// Lookup describes the entity that a path is in.
func (m *Machine) Lookup(path Path) (EntityInfo, *Error) {
	e := m.lookup(path)
	if e == nil {
		return EntityInfo{}, EntityNotFound(path.String())
	}
	return m.describe(e), nil
}

// Entity describes an entity, if it still exists.
func (m *Machine) Entity(id EntityID) (EntityInfo, bool) {
	if e := m.live(id); e != nil {
		return m.describe(e), true
	}
	return EntityInfo{}, false
}

// Entities lists a page of the queues, the topics, or one topic's subscriptions, by name. topic is otherwise zero.
func (m *Machine) Entities(kind Kind, topic EntityID, skip, most int) []EntityInfo {
	var page []EntityInfo
	ascendAfter(m.names, nameRow{parent: topic, kind: kind}, skip, func(row nameRow) bool {
		if row.parent != topic || row.kind != kind || len(page) >= most {
			return false
		}
		page = append(page, m.describe(row.entity))
		return true
	})
	return page
}

// EntityIDs lists every entity: queues, then topics, then subscriptions.
func (m *Machine) EntityIDs() []EntityID {
	ids := make([]EntityID, 0, m.names.Len())
	m.names.Scan(func(row nameRow) bool {
		ids = append(ids, row.entity.id)
		return true
	})
	return ids
}

// AccessRules returns the rules of the queue or topic with this name, if there is one.
func (m *Machine) AccessRules(name string) []AccessRule {
	if e := m.lookup(Path{Name: name}); e != nil {
		return e.settings.AccessRules
	}
	return nil
}

// CheckSendable refuses a sender on anything but a queue or topic.
func (i *EntityInfo) CheckSendable(sub SubQueue) *Error {
	if i.Kind == Subscription || sub != Main {
		return errNotSendable(Path{i.Path.Name, i.Path.Subscription, sub})
	}
	return nil
}

// QueuesAndTopics counts what Tier.MaxQueuesAndTopics limits.
func (m *Machine) QueuesAndTopics() int { return m.topLevelCount }
