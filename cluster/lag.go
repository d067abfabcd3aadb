package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/fsm/message"
)

// regionLag is what the primary has applied and a majority of one secondary region has not stored.
type regionLag struct {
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
	lags  map[string]regionLag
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
func (b *lagBook) measure(region string, stored, applied uint64, now message.Time) regionLag {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if stored == 0 {
		stored = b.lags[region].Stored
	}
	lag := regionLag{Stored: stored, Entries: max(applied, stored) - stored}
	if missing := b.after(stored); len(missing) > 0 && lag.Entries > 0 {
		lag.Age = max(0, now.Sub(missing[0].stamp).Std())
	}
	return lag
}

func (b *lagBook) record(lags map[string]regionLag) {
	stored, worst := uint64(math.MaxUint64), time.Duration(0)
	for _, lag := range lags {
		stored, worst = min(stored, lag.Stored), max(worst, lag.Age)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.runs, b.lags, b.heard = b.after(stored), lags, time.Now()
	b.worst.Store(int64(worst))
}

// lags is measured now on a leader. Any other node has what it last heard, and when: zero if never.
func (c *Cluster) lags() (lags map[string]regionLag, heard time.Time) {
	book := &c.regions.lag
	if leader, members := c.leader(), c.members(); leader.id == c.NodeID() && hasReplicas(members) {
		measured, applied := map[string]regionLag{}, c.applied.Load()
		for region, group := range secondaries(members, c.config.Region) {
			measured[region] = book.measure(region, c.storedByMajority(group, leader.term), applied, c.Now())
		}
		book.record(measured)
	}
	book.mutex.Lock()
	defer book.mutex.Unlock()
	return book.lags, book.heard
}

// lagNews is the payload of frameLag, or nil in a cluster without replicas.
func (c *Cluster) lagNews() []byte {
	if c.regions.single.Load() {
		return nil
	}
	lags, _ := c.lags()
	encoded, _ := json.Marshal(lags) // Numbers and strings always encode.
	return encoded
}

func (c *Cluster) hearLag(news []byte) {
	var lags map[string]regionLag
	if json.Unmarshal(news, &lags) == nil {
		c.regions.lag.record(lags)
	}
}

func (c *Cluster) watchLag(ctx context.Context) {
	for ok := true; ok; ok = nextBeat(ctx, tick) {
		members := c.members()
		c.regions.single.Store(len(members) > 0 && !isRegional(members))
		c.maxLag()
		if hasReplicas(members) {
			c.lags()
		} else {
			c.regions.lag.record(nil)
		}
	}
}

// Throttled says why sends must be refused for the secondary to catch up, or is nil.
func (c *Cluster) Throttled() error {
	limit, lag := time.Duration(c.regions.hold.maxLag.Load()), time.Duration(c.regions.lag.worst.Load())
	if limit <= 0 || lag < limit {
		return nil
	}
	return fmt.Errorf("the secondary region is %s behind, and the maximum lag is %s", lag.Round(time.Millisecond), limit)
}
