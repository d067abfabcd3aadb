package fsm

import (
	"fmt"
	"maps"
	"slices"

	"raftbus/fsm/table"
)

// audit recomputes every count and index from the messages themselves.
type audit struct {
	*replica
	counts     map[uint64]Counts
	sizes      map[EntityID]int64
	copyCounts map[table.Key]uint32
	blobSizes  map[BlobID]uint32
	sharedBlob map[BlobID]bool
	inSession  map[sessionID][2]int64
	ordered    int
	granted    int
	locksOf    map[uint64]int
	wantTimers map[timer]bool
}

func (r *replica) audit() {
	r.t.Helper()
	a := audit{
		replica: r, counts: map[uint64]Counts{}, sizes: map[EntityID]int64{}, copyCounts: map[table.Key]uint32{},
		blobSizes: map[BlobID]uint32{}, sharedBlob: map[BlobID]bool{}, inSession: map[sessionID][2]int64{}, wantTimers: map[timer]bool{},
		locksOf: map[uint64]int{},
	}
	for row := range r.ready.From(table.Key{}) {
		a.message(row.Key, heldRecord{record: row.Value}, true)
	}
	for row := range r.held.From(table.Key{}) {
		_, twice := r.ready.Get(row.Key)
		a.require(!twice, "message %v is both ready and held", row.Key)
		a.message(row.Key, row.Value, false)
	}
	a.checkSessions()
	a.checkEntities()
	a.checkTimers()
	a.checkBlobs()
}

func (a *audit) require(holds bool, format string, arguments ...any) {
	if !holds {
		a.t.Helper()
		a.t.Fatalf("after entry %d: %s", a.index, fmt.Sprintf(format, arguments...))
	}
}

func (a *audit) refer(blob BlobID, size uint32, shared bool) {
	_, known := a.blobSizes[blob]
	a.require(!known || shared && a.sharedBlob[blob], "blob %d has two owners", blob)
	a.blobSizes[blob], a.sharedBlob[blob] = size, shared
}

func (a *audit) wantTimer(e *entity, t timer) {
	t.entity = e.id
	a.wantTimers[t] = true
}

func (a *audit) message(key table.Key, h heldRecord, ready bool) {
	q, sequence := a.queueOfRun(key.Run), int64(key.Number)
	e, counts := q.entity, a.counts[key.Run]
	a.require(sequence >= 1 && sequence <= e.lastSequence, "message %v is beyond the last sequence number", key)
	if counts.Bytes += int64(h.size); ready {
		counts.Ready++
	} else {
		*counts.of(h.hold)++
	}
	a.counts[key.Run] = counts

	shared := h.flags&sharesBlob != 0
	copyKey := table.Key{Run: uint64(h.blob), Number: uint64(e.top().id)}
	if shared {
		a.copyCounts[copyKey]++
	}
	if a.copyCounts[copyKey] <= 1 {
		a.sizes[e.top().id] += int64(h.size)
	}
	if a.refer(h.blob, h.size, shared); h.patch != 0 {
		a.refer(h.patch, 0, false)
	}

	if t, expires := q.expiryTimer(sequence, &h.record); ready && expires {
		a.wantTimer(e, t)
	} else if h.until != 0 {
		a.wantTimer(e, q.holdTimer(sequence, &h))
	}
	a.require((h.session != 0) == q.hasSessions(), "message %v has session %d", key, h.session)
	if h.session != 0 {
		_, listed := a.sessionOrder.Get(orderKey(h.session, !ready, sequence))
		a.require(listed, "message %v is not in its session's order", key)
		a.ordered++
		tally := a.inSession[h.session]
		if tally[0]++; !ready && h.hold == holdRetry {
			tally[1]++
		}
		a.inSession[h.session] = tally
	}
	if !ready && h.hold == holdLocked {
		if holder := e.receivers[h.grant.Run]; holder != nil {
			granted, _ := a.grants.Get(h.grant)
			a.require(granted == sequence && holder.session == h.session, "lock %v is not among its receiver's grants", key)
			a.granted++
			a.locksOf[holder.handle]++
		} else {
			a.require(h.session == 0 && h.until != 0, "lock %v has no holder and no end", key)
		}
	}
}

func (a *audit) checkSessions() {
	listed, perEntity := 0, map[EntityID]int64{}
	for row := range a.sessions.From(table.Key{}) {
		s := row.Value
		e := a.entities[s.entity]
		perEntity[s.entity]++
		a.require(a.inSession[s.id] == [2]int64{s.messages, s.retrying} && !s.dirty, "session %+v counts %v", *s, a.inSession[s.id])
		a.require(a.sessionNamed(e, s.name) == s, "session %q is not found by name", s.name)
		if s.state != 0 {
			a.refer(s.state, s.stateSize, false)
			a.sizes[e.top().id] += int64(s.stateSize)
		}
		if s.listedAs != 0 {
			listed++
		}
		if e.deleted {
			continue
		}
		wantListed := a.oldestReady(s)
		if s.holder != 0 {
			a.require(e.receivers[s.holder] != nil && e.receivers[s.holder].session == s.id, "session %q has a stranger as holder", s.name)
			a.wantTimer(e, timer{kind: sessionLockTimer, due: s.until, id: uint64(s.id)})
		}
		if s.holder != 0 || s.retrying > 0 {
			wantListed = 0
		}
		a.require(s.listedAs == wantListed, "session %q is listed as %d, not %d", s.name, s.listedAs, wantListed)
		a.require(s.holder != 0 || s.messages > 0 || s.state != 0, "session %q has no reason to exist", s.name)
	}
	a.require(listed == a.freeSessions.Len() && a.ordered == a.sessionOrder.Len() && a.sessions.Len() == a.sessionNames.Len(), "a session index has stray rows")
	for _, e := range a.entities {
		a.require(e.sessions == perEntity[e.id], "%s counts %d sessions", e.path(), e.sessions)
	}
}

func (a *audit) checkEntities() {
	for _, e := range a.entities {
		a.require(e.size == a.sizes[e.id], "%s has size %d, not %d", e.path(), e.size, a.sizes[e.id])
		for sub := range e.queues {
			q := &e.queues[sub]
			a.require(*q.counts == a.counts[q.run()] && !q.dirty, "%s counts %+v, not %+v", q.path(), *q.counts, a.counts[q.run()])
		}
		next, hasTimer := a.nextTimer(e)
		a.require(!hasTimer || e.wakeAt != 0 && e.wakeAt <= max(next.due, a.now), "%s would sleep through a timer", e.path())
		a.require(!e.deleted || e.children > 0 || hasTimer, "%s will never be removed", e.path())
		if hasTimer && next.due <= a.now || e.deleted {
			continue
		}
		// With no work left over, nothing that could move is waiting.
		for _, r := range e.receivers {
			a.require(a.ReceiverLocks(r.epoch, r.id) == a.locksOf[r.handle], "a receiver of %s miscounts its locks", e.path())
			a.require(!r.wants() || slices.Contains(r.queue.line, r), "a receiver of %s is not in line", e.path())
			switch _, free := a.freeSessions.First(table.Key{Run: uint64(e.id)}); {
			case r.session != 0:
				s := a.session(e, r.session)
				a.require(!r.hasCredit() || r.lease.Suspended || s.retrying > 0 || a.oldestReady(s) == 0, "session %q waits beside credit", s.name)
			case r.queue.hasSessions():
				a.require(!r.wants() || !free, "a session of %s is free beside a waiting receiver", e.path())
			default:
				a.require(!r.wants() || r.queue.counts.Ready == 0, "%s has messages beside credit", r.queue.path())
			}
		}
		for _, q := range e.queues[:schedule] {
			a.require(q.forwardSetting() == "" || q.counts.Ready == 0 || !e.settings.Status.allowsReceive(), "%s does not forward", q.path())
		}
	}
	a.require(a.granted == a.grants.Len(), "there are %d grants for %d locks", a.grants.Len(), a.granted)
	stored := map[table.Key]uint32{}
	for row := range a.copies.From(table.Key{}) {
		stored[row.Key] = row.Value
	}
	a.require(maps.Equal(stored, a.copyCounts), "copies are %v, not %v", stored, a.copyCounts)
}

func (a *audit) checkTimers() {
	a.timers.Scan(func(t timer) bool {
		e := a.entities[t.entity]
		a.require(e != nil, "timer %+v outlived its entity", t)
		ofMessage := t.kind == holdTimer || t.kind == expiryTimer || t.kind == scheduleTimer || t.kind == sessionLockTimer
		a.require(!ofMessage || a.wantTimers[t], "timer %+v belongs to nothing", t)
		delete(a.wantTimers, t)
		return true
	})
	for t := range a.wantTimers {
		a.require(a.entities[t.entity].deleted, "timer %+v is missing", t)
	}
}

func (a *audit) checkBlobs() {
	for _, l := range a.leases {
		for _, staged := range l.uploads {
			a.refer(staged.blob, staged.size, false)
		}
	}
	var live int64
	for blob, size := range a.blobSizes {
		a.require(len(a.blobs[blob]) == PartCount(size), "blob %d is referred to but not stored", blob)
		live += int64(size)
	}
	a.require(len(a.blobs) == len(a.blobSizes), "%d blobs are stored and %d referred to", len(a.blobs), len(a.blobSizes))
	a.require(live == a.liveBytes, "live bytes are %d, not %d", a.liveBytes, live)
}
