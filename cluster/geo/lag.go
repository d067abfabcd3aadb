package geo

import (
	"encoding/json"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/cluster/member"
	"raftbus/fsm/message"
)

// RegionLag is what the primary has applied and a majority of one secondary region has not stored.
type RegionLag struct {
	Stored  uint64 `json:"stored"`
	Entries uint64 `json:"entries"`
	// Age is that of the oldest such entry.
	Age time.Duration `json:"age"`
}

// run is consecutive entries, up to last, the first of which has the stamp.
type run struct {
	last  uint64
	stamp message.Time
}

// lagBook is kept on every node, so that a new leader carries on from what the old one knew.
type lagBook struct {
	// worst is the highest Age in lags.
	worst atomic.Int64

	mutex sync.Mutex
	// runs cover the applied entries that some secondary may lack.
	runs []run
	// lags is by region, as this node last measured it or heard it from a leader. The map is never changed.
	lags  map[string]RegionLag
	heard time.Time
}

// noteEntry makes runs longer as the lag grows, so that a year of it takes a few thousand.
func (b *lagBook) noteEntry(index uint64, stamp message.Time) {
	const precision = 256
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if count := len(b.runs); count > 0 && stamp.Sub(b.runs[count-1].stamp) <= stamp.Sub(b.runs[0].stamp)/precision {
		b.runs[count-1].last = index
	} else {
		b.runs = append(b.runs, run{index, stamp})
	}
}

// after needs the mutex.
func (b *lagBook) after(stored uint64) []run {
	if first := slices.IndexFunc(b.runs, func(r run) bool { return r.last > stored }); first >= 0 {
		return b.runs[first:]
	}
	return nil
}

// measure takes a stored of zero as unknown, and falls back on the last that was known.
func (b *lagBook) measure(region string, stored, applied uint64, now message.Time) RegionLag {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if stored == 0 {
		stored = b.lags[region].Stored
	}
	lag := RegionLag{Stored: stored, Entries: max(applied, stored) - stored}
	if missing := b.after(stored); len(missing) > 0 && lag.Entries > 0 {
		lag.Age = max(0, now.Sub(missing[0].stamp).Std())
	}
	return lag
}

func (b *lagBook) record(lags map[string]RegionLag) {
	stored, worst := uint64(math.MaxUint64), time.Duration(0)
	for _, lag := range lags {
		stored, worst = min(stored, lag.Stored), max(worst, lag.Age)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.runs, b.lags, b.heard = b.after(stored), lags, time.Now()
	b.worst.Store(int64(worst))
}

// LagTracker measures the lag of each secondary region on the leader, and keeps what it hears of them elsewhere.
type LagTracker struct {
	site
	book lagBook
}

// Current is measured now on a leader. Any other node has what it last heard, and when: zero if never.
func (t *LagTracker) Current() (lags map[string]RegionLag, heard time.Time) {
	if members := t.raft.Members(); members.HasReplicas() {
		t.update(members)
	}
	t.book.mutex.Lock()
	defer t.book.mutex.Unlock()
	return t.book.lags, t.book.heard
}

func (t *LagTracker) update(members member.List) {
	if !members.HasReplicas() {
		t.book.record(nil)
		return
	}
	leader := t.raft.Leader()
	if leader.ID != t.raft.ID {
		return
	}
	measured, applied := map[string]RegionLag{}, t.group.Applied()
	for name, region := range secondaries(members, t.region) {
		measured[name] = t.book.measure(name, t.storedByMajority(region, leader.Term), applied, t.group.Now())
	}
	t.book.record(measured)
}

func (t *LagTracker) encode() []byte {
	lags, _ := t.Current()
	encoded, _ := json.Marshal(lags) // Numbers and strings always encode.
	return encoded
}

func (t *LagTracker) hear(encoded []byte) {
	var lags map[string]RegionLag
	if json.Unmarshal(encoded, &lags) == nil {
		t.book.record(lags)
	}
}
