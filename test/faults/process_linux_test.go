package faults

import (
	"syscall"
	"time"

	"raftbus/test/faults/workload"
)

// killTogether leaves none of the nodes time to notice the others go.
func killTogether(nodes ...*node) {
	for _, n := range nodes {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range nodes {
		n.kill()
	}
}

func (r *run) kill(nodes ...*node) {
	killTogether(nodes...)
	r.hold(0, 400*time.Millisecond)
}

func pauseBriefly(r *run) {
	r.anyNode().signal(syscall.SIGSTOP)
	r.hold(300*time.Millisecond, 1200*time.Millisecond)
}

func pauseLeaderBeyondLocks(r *run) {
	leader := r.leader()
	leader.signal(syscall.SIGSTOP)
	r.awaitService(r.except(leader)...)
	r.hold(workload.LockDuration, workload.LockDuration+time.Second)
}

func stopGracefully(r *run) {
	n := r.anyNode()
	n.signal(syscall.SIGTERM)
	r.awaitExit(n)
}

func wipeBesideStaleNode(r *run) {
	n := r.follower()
	r.forgetBesideStaleNode(n, pick(r, r.except(n)...), n.wipe)
}

// forgetBesideStaleNode leaves the latest writes on one dead node alone: another never got them,
// and a third forgets them. Those two must not elect a leader between them.
func (r *run) forgetBesideStaleNode(forgetful, stale *node, forget func()) {
	r.isolate(stale)
	r.awaitService(r.except(stale)...)
	killTogether(r.except(stale)...)
	forget()
	r.network.Reset()
	r.network.Heal()
	forgetful.start()
	r.hold(time.Second, 2*time.Second)
}

func cutClients(r *run) {
	for range 3 {
		r.load.Sever()
		r.hold(100*time.Millisecond, 300*time.Millisecond)
	}
	r.awaitMore("clients to return", &r.load.Completed)
}

func stalledReader(r *run) {
	n := r.anyNode()
	r.missed = r.load.Stall(n.address, func() {
		r.flood(n, 8<<20)
		r.awaitMore("other receivers to go on beside a stalled one", &r.load.Completed)
	}) != nil
}

// flood sends large messages, so that snapshots fall due.
func (r *run) flood(through *node, bytes int) {
	r.await("I11", "large sends through "+through.name, func() error { return r.load.Flood(through.address, bytes) })
}
