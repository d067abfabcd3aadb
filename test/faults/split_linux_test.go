package faults

import (
	"errors"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"raftbus/test/faults/disk"
	"raftbus/test/faults/history"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

// tornVote crashes a node between the writes of a vote, while it alone is up and has the latest entries.
func tornVote(r *run) {
	stale := r.follower()
	r.isolate(stale)
	others := r.except(stale)
	r.awaitService(others...)
	voter := pick(r, others...)
	killTogether(others...)
	r.network.Reset()
	r.network.Heal()
	// Nothing can be appended before the election, so the first two writes are the term at the start and the new term.
	const syncsPerWrite, writesBefore, writesOfVote = 2, 2, 3
	written := false
	await := r.trap(voter, syncsPerWrite*writesBefore+r.random.IntN(syncsPerWrite*writesOfVote), crash, func(operation disk.Operation) bool {
		inVotes := within("log/")(operation) && strings.HasSuffix(operation.Path, ".db")
		written = written || inVotes && operation.Kind == disk.Write
		return written && inVotes && operation.Kind == disk.Sync
	})
	voter.start()
	voter.mayStop = true
	await()
	r.afterCrash(voter)
	voter.disk.SetRule(nil)
	stale.kill()
	stale.start("--election-timeout", "100ms")
	voter.start()
	r.hold(500*time.Millisecond, time.Second)
	stale.kill()
}

// twoAtOnce strikes two nodes in different ways. At most one of them loses data.
func twoAtOnce(r *run) {
	first := r.anyNode()
	second := pick(r, r.except(first)...)
	harmless := []func(*node){
		(*node).kill,
		r.isolate,
		func(n *node) { r.powerCut(n) },
		func(n *node) { n.signal(syscall.SIGSTOP) },
		func(n *node) { r.trap(n, 0, hang, ofKind(disk.Sync)) },
		func(n *node) { r.trap(n, r.random.IntN(8), disk.Verdict{Errno: syscall.ENOSPC}, ofKind(disk.Write)) },
	}
	wipe := func(n *node) {
		n.wipe()
		n.start()
	}
	flip := func(n *node) {
		n.kill()
		flipBits(r, r.chooseFile(n.data()))
		r.must(n.disk.WriteBack())
		n.damaged = true
		n.start()
	}
	pick(r, harmless...)(first)
	r.hold(0, 300*time.Millisecond)
	pick(r, append(harmless, wipe, flip)...)(second)
	r.hold(500*time.Millisecond, 1500*time.Millisecond)
	// A node whose write has failed may still be on its way out, and would then end after the mending.
	for _, n := range []*node{first, second} {
		if n.mayStop {
			n.kill()
		}
	}
	r.endPartition()
}

// command runs the program as a client of the node.
func (n *node) command(args ...string) error {
	cmd := exec.Command(n.run.program, args...)
	cmd.Env = []string{"RAFTBUS_CONNECTION_STRING=" + n.connectionString()}
	if output, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(output)))
	}
	return nil
}

// checkNotServing returns what the node says of its health.
func (r *run) checkNotServing(n *node) string {
	status, body, err := harness.Get("http://" + n.address + "/health")
	if status == http.StatusOK {
		r.abort("I1", "%s serves without the cluster's data", n.name)
	}
	if err != nil {
		return err.Error()
	}
	return body
}

// awaitRefusal requires each node to give the reason why it does not serve, and never to serve before.
func (r *run) awaitRefusal(reason string, nodes ...*node) {
	for _, n := range nodes {
		r.await("I11", n.name+" to say "+reason, func() error {
			if health := r.checkNotServing(n); !strings.Contains(health, reason) {
				return errors.New(health)
			}
			return nil
		})
	}
}

// restoredMember replaces a lost disk in the wrong way, from a backup. Clients keep calling that node.
func restoredMember(r *run) {
	n, file := r.anyNode(), filepath.Join(r.folder, "bus.backup")
	r.await("I11", "a backup", func() error { return n.command("backup", file, "--yes") })
	n.wipe()
	r.must(n.command("restore", file, "--data", n.data(), "--log-store", r.logStore))
	r.must(n.disk.WriteBack())
	n.start()
	n.mayStop = true
	r.await("I11", n.name+" to give way", func() error {
		if health := r.checkNotServing(n); n.running() {
			return errors.New(health)
		}
		return nil
	})
	r.awaitService(r.except(n)...)
	n.wipe()
}

// rebuiltRegion starts the whole primary on empty disks, with its usual flags. Clients keep calling it.
func rebuiltRegion(r *run) {
	r.setMaxLag("0")
	r.awaitService(r.serving()...)
	killTogether(r.region(home)...)
	for _, n := range r.region(home) {
		n.wipe()
	}
	r.hold(0, 3*time.Second)
	for _, n := range r.region(home) {
		n.start()
	}
	r.awaitRefusal("no leader is known", r.region(home)...)
	r.force(away)
	r.mend()
	r.promote(home)
}

func (r *run) force(region string) {
	voiding := map[*history.History]history.Request{}
	for _, s := range r.everyNamespace() {
		voiding[s.history] = s.history.Begin()
	}
	r.await("I11", "a forced promotion", func() error {
		return pick(r, r.region(region)...).call(http.MethodPost, "geo/promote", api.Promotion{Region: region, Force: true}, nil)
	})
	for h, request := range voiding {
		h.VoidLocks(request)
	}
	r.notePrimary(region)
}

// abandonedTakeover has a replica take over and die before a second has followed. The other that had agreed
// is wiped, so the primary goes on at a maximum lag of 0. The replica that returns must not depose it.
func abandonedTakeover(r *run) {
	r.setMaxLag("0")
	r.awaitService(r.serving()...)
	absent := pick(r, r.region(away)...)
	rest := r.except(append(r.region(home), absent)...)
	taker, wiped := rest[0], rest[1]
	absent.kill()
	for _, n := range r.region(home) {
		r.cutBothWays(n, wiped)
	}
	r.hold(300*time.Millisecond, 600*time.Millisecond)
	// The first change to its identity is the promise, and the second would follow the new leader.
	await := r.trap(wiped, 1, crash, func(operation disk.Operation) bool {
		return operation.Kind == disk.Rename && within("node.json")(operation)
	})
	returned := make(chan error, 1)
	go func() {
		returned <- taker.call(http.MethodPost, "geo/promote", api.Promotion{Region: away, Force: true}, nil)
	}()
	await()
	killTogether(taker, wiped)
	r.log.Info("the interrupted request returned", "error", <-returned)
	wiped.wipe()
	wiped.disk.SetRule(nil)
	r.endPartition()
	absent.start()
	wiped.start()
	r.awaitService(r.serving()...)

	r.await("I11", taker.name+" to follow the primary again", func() error {
		taker.start()
		// If it was not the one to take over, it only waits for its promise to be withdrawn.
		lift := taker.call(http.MethodPost, "geo/fence", api.Fence{Region: away, Generation: taker.generation(), Lift: true}, nil)
		if taker.generation() != r.serving()[0].generation() {
			return errors.Join(lift, errors.New("it is in another generation"))
		}
		if status, body, err := harness.Get("http://" + taker.address + "/health/ready"); status != http.StatusOK {
			return errors.Join(lift, err, errors.New(body))
		}
		return nil
	})
	for _, n := range r.region(home) {
		if len(files(filepath.Join(n.data(), "set-aside"))) > 0 {
			r.abort("I12", "a takeover that never served has deposed %s", n.name)
		}
	}
	r.missed = len(files(filepath.Join(taker.data(), "set-aside"))) == 0
	r.mendWithoutCounting()
	r.setMaxLag("none")
}

// generation is zero while the node does not answer.
func (n *node) generation() uint64 {
	var status api.GeoStatus
	_ = n.call(http.MethodGet, "geo", nil, &status)
	return status.Generation
}

// mendWithoutCounting is for folders that were set aside after a takeover, which are no repairs.
func (r *run) mendWithoutCounting() {
	repairs := r.repairs
	r.mend()
	r.repairs = repairs
}
