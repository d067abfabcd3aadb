package fsm

import (
	"fmt"
	"maps"
	"slices"

	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// audit recomputes every count and index from the messages themselves.
type audit struct {
	*replica
	counts     map[uint64]model.Counts
	sizes      map[model.EntityID]int64
	copyCounts map[table.Key]uint32
	blobSizes  map[model.BlobID]uint32
	sharedBlob map[model.BlobID]bool
	inSession  map[sessionID][2]int64
	ordered    int
	granted    int
	locksOf    map[uint64]int
	wantTimers map[timer]bool
}

func (r *replica) audit() {
	r.t.Helper()
	a := audit{
		replica: r, counts: map[uint64]model.Counts{}, sizes: map[model.EntityID]int64{}, copyCounts: map[table.Key]uint32{},
		blobSizes: map[model.BlobID]uint32{}, sharedBlob: map[model.BlobID]bool{}, inSession: map[sessionID][2]int64{}, wantTimers: map[timer]bool{},
		locksOf: map[uint64]int{},
	}
	for row := range r.ready.From(table.Key{}) {
		a.message(row.Key, unreadyRecord{record: row.Value}, true)
	}
	for row := range r.unready.From(table.Key{}) {
		_, twice := r.ready.Get(row.Key)
		a.require(!twice, "message %v is both ready and held", row.Key)
		a.message(row.Key, row.Value, false)
	}
	a.checkArchives()
	a.checkTasks()
	a.checkSessions()
	a.checkEntities()
	a.checkUses()
	a.checkTimers()
	a.checkBlobs()
	if a.index%8 == 0 {
		a.checkMemory()
	}
}

func (a *audit) require(holds bool, format string, arguments ...any) {
	if !holds {
		a.t.Helper()
		a.t.Fatalf("after entry %d: %s", a.index, fmt.Sprintf(format, arguments...))
	}
}

func (a *audit) refer(blob model.BlobID, size uint32, shared bool) {
	_, known := a.blobSizes[blob]
	a.require(!known || shared && a.sharedBlob[blob], "blob %d has two owners", blob)
	a.blobSizes[blob], a.sharedBlob[blob] = size, shared
}

func (a *audit) wantTimer(e *entity, t timer) {
	t.entity = e.id
	a.wantTimers[t] = true
}

func (a *audit) message(key table.Key, h unreadyRecord, ready bool) {
	q, sequence := a.queueOfRun(key.Run), int64(key.Number)
	e, counts := q.entity, a.counts[key.Run]
	a.require(sequence >= 1 && sequence <= e.lastSequence, "message %v is beyond the last sequence number", key)
	if counts.Bytes += int64(h.size + h.patchSize); ready {
		counts.Ready++
	} else {
		*countOf(&counts, h.waitState)++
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
		a.refer(h.patch, h.patchSize, false)
		a.sizes[e.top().id] += int64(h.patchSize)
	}

	if t, expires := q.expiryTimer(sequence, &h.record); ready && expires {
		a.wantTimer(e, t)
	} else if h.until != 0 {
		a.wantTimer(e, q.waitTimer(sequence, &h))
	}
	a.require((h.session != 0) == q.hasSessions(), "message %v has session %d", key, h.session)
	if h.session != 0 {
		_, listed := a.sessionOrder.Get(orderKey(h.session, !ready, sequence))
		a.require(listed, "message %v is not in its session's order", key)
		a.ordered++
		tally := a.inSession[h.session]
		if tally[0]++; !ready && h.waitState == waitRetry {
			tally[1]++
		}
		a.inSession[h.session] = tally
	}
	if !ready && h.waitState == waitLocked {
		if holder := e.receivers.get(h.grant.Run); holder != nil {
			granted, listed := a.grants.Get(h.grant)
			if !listed && holder.stopped && h.session == 0 {
				return
			}
			a.require(granted == sequence && holder.session == h.session, "lock %v is not among its receiver's grants", key)
			a.granted++
			a.locksOf[holder.handle]++
		} else {
			a.require(h.session == 0 && h.until != 0, "lock %v has no holder and no end", key)
		}
	}
}

func (a *audit) checkSessions() {
	listed, perEntity := 0, map[model.EntityID]int64{}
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
			a.wantTimer(e, timer{kind: sessionLockTimer, due: s.until, id: uint64(s.id)})
			continue
		}
		wantListed := a.oldestReady(s)
		if s.holder != 0 {
			a.require(e.receivers.get(s.holder) != nil && e.receivers.get(s.holder).session == s.id, "session %q has a stranger as holder", s.name)
			// The lock can also run out while its holder is being closed for another reason.
			holder, end := e.receivers.get(s.holder), timer{entity: e.id, kind: sessionLockTimer, due: s.until, id: uint64(s.id)}
			pending := slices.Contains(slices.Collect(a.timers.all), end)
			if ranOut := holder.stopped && s.until <= a.steadyNow() && !pending; !holder.lostSession && !ranOut {
				a.wantTimer(e, end)
			}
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
		awake := e.wakeAt != 0 && e.wakeAt <= max(a.steadyDue(next), a.steadyNow())
		a.require(!hasTimer || awake || a.hasTask(resumeLane), "%s would sleep through a timer", e.path())
		a.require(!e.deleted || e.children > 0 || hasTimer, "%s will never be removed", e.path())
		if hasTimer && a.steadyDue(next) <= a.steadyNow() || e.deleted || a.tasks.Len() > 0 {
			continue
		}
		// With no work left over, nothing that could move is waiting.
		for r := range e.receivers.from(0) {
			a.require(r.stopped || a.ReceiverLocks(r.epoch, r.id) == a.locksOf[r.handle], "a receiver of %s miscounts its locks", e.path())
			a.require(!r.stopped || r.awaitsDetach(), "a receiver of %s is never closed", e.path())
			a.require(!r.wants() || slices.Contains(r.queue.line, r), "a receiver of %s is not in line", e.path())
			switch _, free := a.freeSessions.First(table.Key{Run: uint64(e.id)}); {
			case r.session != 0:
				s := a.session(e, r.session)
				a.require(!r.hasCredit() || s.holder != r.handle || r.lease.Suspended || s.retrying > 0 || a.oldestReady(s) == 0, "session %q waits beside credit", s.name)
			case r.queue.hasSessions():
				a.require(!r.wants() || !free, "a session of %s is free beside a waiting receiver", e.path())
			default:
				a.require(!r.wants() || r.queue.counts.Ready == 0 || a.mayHold(r.queue), "%s has messages beside credit", r.queue.path())
			}
		}
		for _, q := range e.queues[:schedule] {
			a.require(q.forwardSetting() == "" || q.counts.Ready == 0 || !e.settings.Status.AllowsReceive() || e.moving[q.sub], "%s does not forward", q.path())
		}
	}
	a.require(a.granted == a.grants.Len(), "there are %d grants for %d locks", a.grants.Len(), a.granted)
	stored := map[table.Key]uint32{}
	for row := range a.copies.From(table.Key{}) {
		stored[row.Key] = row.Value
	}
	a.require(maps.Equal(stored, a.copyCounts), "copies are %v, not %v", stored, a.copyCounts)
}

// checkTasks counts what the tasks own, and makes sure that each will run.
func (a *audit) checkTasks() {
	fanOuts, halfPlaced, moving, inLanes := map[uint64]bool{}, map[model.EntityID]bool{}, map[QueueID]bool{}, 0
	own := func(f *fanOut) {
		if fanOuts[f.id] = true; f.body.blob != 0 {
			a.copyCounts[pinKey(f.body.blob)]++
			a.refer(f.body.blob, f.body.size, true)
		}
	}
	republish := func(r *republisher) {
		own(&r.fanOut)
		halfPlaced[r.topic] = halfPlaced[r.topic] || r.fanOut.body.blob != 0
	}
	fetching := a.checkFetches(moving)
	a.encodeRunning()
	for row := range a.tasks.From(table.Key{}) {
		first := true
		for _, lane := range row.Value.lanes {
			head, _ := a.lanes.First(table.Key{Run: uint64(lane)})
			first = first && head.Key.Number == row.Key.Number
			inLanes++
		}
		id, _ := a.turns.Get(table.Key{Number: row.Value.turn})
		first = first && !fetching[row.Value.lanes[0]]
		a.require(first == (uint64(id) == row.Key.Number), "task %+v is first %t and has the turn of %d", row, first, id)
		command, err := row.Value.decode()
		a.require(err == nil, "task %d: %v", row.Key.Number, err)
		switch c := command.(type) {
		case *arrival:
			own(&c.fanOut)
			a.referToArrival(c)
			for _, r := range c.routes {
				halfPlaced[r.top] = halfPlaced[r.top] || c.stage == placing
			}
		case *forwarding:
			republish(&c.republisher)
			moving[c.queue] = true
		case *activation:
			republish(&c.republisher)
			moving[QueueID{c.topic, schedule}] = true
		case *resubmitting:
			republish(&c.republisher)
		case *sweeping:
			republish(&c.republisher)
		}
	}
	a.require(inLanes == a.lanes.Len(), "the lanes have stray rows")
	for row := range a.planned.From(table.Key{}) {
		a.require(fanOuts[row.Key.Run], "the planned copy %+v belongs to no task", row)
		if row.Value.patch != 0 {
			a.refer(row.Value.patch, row.Value.patchSize, false)
		}
	}
	a.timers.all(func(t timer) bool {
		moving[QueueID{t.entity, t.sub}] = moving[QueueID{t.entity, t.sub}] || t.kind == retryTimer
		return true
	})
	for _, e := range a.entities {
		a.require(e.placing == halfPlaced[e.id], "%s is placing: %t", e.path(), e.placing)
		for sub, moves := range e.moving {
			a.require(e.deleted || moves == moving[QueueID{e.id, model.SubQueue(sub)}], "queue %d of %s is moving: %t", sub, e.path(), moves)
		}
	}
}

// checkFetches notes the queues that wait for a fetch in moving, and returns the lanes that do.
func (a *audit) checkFetches(moving map[QueueID]bool) (fetching map[laneID]bool) {
	fetching, fetched := map[laneID]bool{}, map[model.BlobID]int{}
	for row := range a.fetches.From(table.Key{}) {
		switch f := row.Value; {
		case f.Finished:
			a.require(slices.ContainsFunc(a.Fetches(), func(open Fetch) bool { return open.ID == f.ID }), "no node keeps the blobs of %+v", f)
			for _, blob := range f.Blobs {
				fetched[blob]++
			}
		case f.ofQueue():
			a.require(!moving[f.queue], "%+v waits for two fetches", f.queue)
			moving[f.queue] = true
		default:
			a.require(!fetching[f.lane] && a.isBusy(f.lane), "no task waits for %+v", f)
			fetching[f.lane] = true
		}
	}
	a.require(maps.Equal(fetched, a.fetchedBlobs), "the fetched blobs are %v, not %v", a.fetchedBlobs, fetched)
	return fetching
}

// referToArrival counts the uploads that an arrival has yet to hand on, and its patches.
func (a *audit) referToArrival(c *arrival) {
	for _, change := range c.changes {
		if change.patch != 0 {
			a.refer(change.patch, change.patchSize, false)
		}
	}
	if c.stage != placing {
		for _, staged := range c.uploads {
			a.refer(staged.blob, staged.size, false)
		}
		return
	}
	ordinal := uint32(0)
	for i, s := range c.Sends {
		for _, payload := range s.Messages {
			if left := c.contentOf(payload); left.blob != 0 && c.routes[i].top != 0 && (ordinal > c.ordinal || ordinal == c.ordinal && !c.begun) {
				a.refer(left.blob, left.size, false)
			}
			ordinal++
		}
	}
}

// checkMemory compares the running counts with those that a restore makes from scratch.
func (a *audit) checkMemory() {
	fresh := a.restored()
	a.require(fresh.memory == a.memory, "the memory is %d, not %d", a.memory, fresh.memory)
	a.require(fresh.reserve() == a.reserve(), "the reserve is %d, not %d", a.reserve(), fresh.reserve())
	for id, e := range a.entities {
		twin := fresh.entities[id]
		a.require(twin.seenIDs == e.seenIDs, "%s counts %d ids, not %d", e.path(), e.seenIDs, twin.seenIDs)
		a.require(twin.memory == e.memory && twin.backlog == e.backlog, "%s counts %d bytes and %d messages, not %d and %d",
			e.path(), e.memory, e.backlog, twin.memory, twin.backlog)
	}
}

func (a *audit) checkTimers() {
	a.timers.all(func(t timer) bool {
		e := a.entities[t.entity]
		a.require(e != nil, "timer %+v outlived its entity", t)
		ofMessage := t.ofMessage() || t.kind == sessionLockTimer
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
