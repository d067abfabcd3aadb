package faults

import (
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm/model"
	"raftbus/test/faults/workload"
	"raftbus/transport/api"
)

// What a node may still hold once only the pinned message is left.
const (
	maxStoreBytes = 8 * snapshotBytes
	// Both log stores grow in steps of 16 MiB, and bolt's file stays as large as the log has ever been.
	maxLogBytes    = 100 << 20
	maxMemoryBytes = 400 << 20
)

var anonymousMemory = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)

// finish drains every entity, so that the checker can tell what is lost, and compares the nodes.
func (r *run) finish() {
	r.random = rand.New(rand.NewPCG(r.seed, math.MaxUint64))
	r.awaitEveryFeature()
	for r.load.Sent.Load() < int64(r.messages) {
		r.load.Rate.Store(fastestRate)
		r.awaitMore("more sends", &r.load.Sent)
	}
	for _, tenant := range r.tenants {
		tenant.finish()
	}
	r.tenants, r.finished = nil, append(r.finished, r.tenants...)
	r.log.Info("draining")
	r.load.StopSending()
	r.mend()
	r.compareScans()
	r.load.Drain()
	first := r.nodes()[0]
	if r.endsCut {
		last := pick(r, r.except(first)...)
		last.shunned.Store(true)
		r.isolate(last)
		r.awaitDrained(first, workload.Pinned)
		r.mend()
	}
	r.awaitDrained(first, workload.Pinned)
	r.collectArchives()
	r.checkRepairs()
	r.checkFootprints()
	r.drainPinned()
	for _, n := range r.nodes() {
		n.examineLog()
	}
}

func (s *namespace) awaitEveryFeature() {
	s.run.awaitMore("a round trip of the SDK's client in "+s.name, &s.load.SDKCompleted)
	s.await("I11", "a renewal, a deferred message and a takeover", func() error {
		if renewed, fetched, inherited := s.load.Renewed.Load(), s.load.Fetched.Load(), s.load.Inherited.Load(); min(renewed, fetched, inherited) == 0 {
			return fmt.Errorf("%d locks were renewed, %d deferred messages received, and %d locks taken over", renewed, fetched, inherited)
		}
		return nil
	})
}

// drainPinned takes the last message, and ends the namespace's history.
func (s *namespace) drainPinned() {
	s.load.ReleasePinned()
	s.awaitDrained(s.run.nodes()[0], "")
	s.load.Stop()
	s.compareReplicas()
	s.history.Drained = true
}

func (r *run) awaitMore(what string, counter *atomic.Int64) {
	before := counter.Load()
	r.await("I11", what, func() error {
		if counter.Load() == before {
			return fmt.Errorf("the count stays at %d", before)
		}
		return nil
	})
}

func (s *namespace) entity(n *node, path string) (entity api.Entity, err error) {
	err = s.call(n, http.MethodGet, client.Endpoint("entity", model.ParsePath(path)), nil, &entity)
	return entity, err
}

func held(c api.Counts) int64 {
	return c.Active + c.Scheduled + c.DeadLettered + c.TransferDeadLettered
}

func (s *namespace) paths() []string {
	paths := []string{workload.Relay}
	for _, entity := range s.history.Entities {
		paths = append(paths, entity.Path)
	}
	return paths
}

// awaitDrained gives the receivers as long as they need, while they make progress.
func (s *namespace) awaitDrained(n *node, except string) {
	for _, path := range s.paths() {
		for left := int64(math.MaxInt64); left > 0 && path != except; {
			s.await("I11", path+" to drain", func() error {
				entity, err := s.entity(n, path)
				if err != nil || held(entity.Counts) >= left {
					return fmt.Errorf("it holds %+v (error: %v)", entity.Counts, err)
				}
				left = held(entity.Counts)
				return nil
			})
		}
	}
}

// compareScans reads every node's own copy of the backlog.
func (s *namespace) compareScans() {
	for _, n := range s.run.serving() {
		s.await("I9", n.name+"'s count of the backlog to equal a scan", func() error {
			scanned, err := s.load.Scan(n.address)
			if err != nil {
				return err
			}
			entity, err := s.entity(n, workload.Backlog)
			if err == nil && entity.Counts.Active != scanned {
				err = fmt.Errorf("it counts %d and holds %d", entity.Counts.Active, scanned)
			}
			return err
		})
	}
}

// compareReplicas holds the nodes' totals against each other's. By now each has its own mix of snapshots and replays behind it.
func (s *namespace) compareReplicas() {
	s.await("I9", "the nodes to agree that every entity is empty, and on its totals", func() error {
		for _, path := range s.paths() {
			var first api.Totals
			for i, n := range s.run.serving() {
				entity, err := s.entity(n, path)
				if i == 0 {
					first = entity.Totals
				}
				if err != nil || held(entity.Counts) != 0 || entity.Totals != first {
					return fmt.Errorf("%s on %s has %+v and %+v, against %+v (error: %v)", path, n.name, entity.Counts, entity.Totals, first, err)
				}
			}
		}
		return nil
	})
}

func (r *run) checkFootprints() {
	for _, n := range r.nodes() {
		r.await("I12", n.name+" to give back its disk and memory", func() error {
			log := folderBytes(filepath.Join(n.data(), "log"))
			store := folderBytes(filepath.Join(n.data(), "snapshots")) + folderBytes(filepath.Join(n.data(), "bodies"))
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.process.Load().Pid))
			match := anonymousMemory.FindSubmatch(status)
			if match == nil {
				return fmt.Errorf("%s is not running", n.name)
			}
			kibibytes, _ := strconv.Atoi(string(match[1]))
			if log > maxLogBytes || store > maxStoreBytes || kibibytes<<10 > maxMemoryBytes {
				return fmt.Errorf("it has %d bytes of log, %d of snapshots and bodies, and %d in memory", log, store, kibibytes<<10)
			}
			return nil
		})
	}
}

// files lists what is under a folder, with sizes. A running node may remove some meanwhile.
func files(folder string) map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				sizes[path] = info.Size()
			}
		}
		return nil
	})
	return sizes
}

func folderBytes(folder string) (total int64) {
	for _, size := range files(folder) {
		total += size
	}
	return total
}
