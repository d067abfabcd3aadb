package faults

import (
	"time"
)

func (r *run) cutBothWays(a, b *node) {
	r.network.Cut(a.name, b.name)
	r.network.Cut(b.name, a.name)
}

// isolate cuts a node off from the others. Its clients still reach it.
func (r *run) isolate(n *node) {
	for _, other := range r.except(n) {
		r.cutBothWays(n, other)
	}
}

// endPartition heals the network. What waited in the cut arrives late, or never.
func (r *run) endPartition() {
	if pick(r, true, false) {
		r.network.Reset()
	}
	r.network.Heal()
}

func isolateLeader(r *run) {
	leader := r.leader()
	r.isolate(leader)
	r.awaitService(r.except(leader)...)
	r.endPartition()
}

// isolateAndKill destroys whatever a node has taken from its clients and not passed on.
func isolateAndKill(r *run) {
	n := r.anyNode()
	r.isolate(n)
	r.awaitService(r.except(n)...)
	r.hold(200*time.Millisecond, 500*time.Millisecond)
	n.kill()
	r.network.Reset()
}

func cutOneWay(r *run) {
	n, deaf := r.anyNode(), pick(r, true, false)
	for _, other := range r.except(n) {
		if deaf {
			r.network.Cut(other.name, n.name)
		} else {
			r.network.Cut(n.name, other.name)
		}
	}
	r.awaitService(r.except(n)...)
	r.hold(200*time.Millisecond, 700*time.Millisecond)
	r.endPartition()
}

// resetLaggingLink makes a follower resend commands that have committed without its knowing.
func resetLaggingLink(r *run) {
	leader := r.leader()
	follower := pick(r, r.except(leader)...)
	r.network.Cut(leader.name, follower.name)
	r.hold(400*time.Millisecond, 800*time.Millisecond)
	r.network.Reset()
	r.network.Heal()
}

// bridge parts the leader from one follower, while the others reach both.
func bridge(r *run) {
	leader := r.leader()
	far := pick(r, r.except(leader)...)
	r.cutBothWays(leader, far)
	r.hold(600*time.Millisecond, 1200*time.Millisecond)
	r.awaitService(r.except(leader, far)...)
	r.endPartition()
}

func flap(r *run) {
	for range 4 {
		r.isolate(pick(r, r.nodes()...))
		r.hold(100*time.Millisecond, 600*time.Millisecond)
		r.endPartition()
		r.hold(0, 100*time.Millisecond)
	}
}

// slowLinks delays each direction differently, some by about an election timeout.
func slowLinks(r *run) {
	for _, from := range r.nodes() {
		for _, to := range r.except(from) {
			r.network.Delay(from.name, to.name, time.Duration(pick(r, 5, 40, 150, 300))*time.Millisecond)
			defer r.network.Delay(from.name, to.name, 0)
		}
	}
	r.hold(500*time.Millisecond, 1500*time.Millisecond)
}

// lastingPartition outlasts the node's lease and its clients' locks.
func lastingPartition(r *run) {
	n := r.anyNode()
	r.isolate(n)
	n.shunned.Store(true)
	r.hold(4*time.Second, 5*time.Second)
	r.awaitService(r.except(n)...)
	r.awaitMore("the majority to deliver", &r.load.Completed)
	r.endPartition()
}

// outrun makes the others compact their logs past all that an absent node has.
func (r *run) outrun(absent *node) {
	// A leader keeps its log for a follower that it has heard from within the lease.
	forgotten := time.After(3500 * time.Millisecond)
	others := r.except(absent)
	r.awaitService(others...)
	r.flood(others[0], 2*snapshotBytes)
	<-forgotten
}

// deposedLeaderReturns with entries that never committed, and gets a snapshot under load.
func deposedLeaderReturns(r *run) {
	leader := r.leader()
	r.isolate(leader)
	r.outrun(leader)
	if pick(r, true, false) {
		leader.kill()
	}
	r.endPartition()
}
