package faults

import "time"

// clocks is the state of the nodes' wall clocks between faults.
type clocks struct {
	// ahead is the offset that all nodes share, and the most that the broker's time may have adopted.
	ahead time.Duration
	// wild is the one node whose clock goes far ahead. Two such clocks would confirm each other.
	wild *node
}

// skewed runs a node with a wrong clock, and then has another node lead.
func (r *run) skewed(n *node, by time.Duration) {
	n.setClock(r.clocks.ahead + by)
	r.hold(300*time.Millisecond, 700*time.Millisecond)
	r.kill(r.leader())
	r.mend()
	n.setClock(r.clocks.ahead)
}

func clockBack(r *run) { r.skewed(r.anyNode(), -pick(r, time.Second, time.Minute, 24*time.Hour)) }

// clockFarAhead must not move the broker's time, which would end every lock and send scheduled messages early.
func clockFarAhead(r *run) {
	if r.clocks.wild == nil {
		r.clocks.wild = r.leader()
	}
	r.skewed(r.clocks.wild, 24*time.Hour)
}

// clockSkew is small enough for the broker's time to follow.
func clockSkew(r *run) {
	by := pick(r, 300*time.Millisecond, 2*time.Second)
	r.history.AllowLead(r.clocks.ahead + by)
	r.skewed(r.leader(), by)
	r.moveAllClocks(by)
}

func allClocksJump(r *run) {
	r.moveAllClocks(pick(r, 2*time.Second, time.Minute))
	r.hold(300*time.Millisecond, 700*time.Millisecond)
}

func (r *run) moveAllClocks(by time.Duration) {
	r.clocks.ahead += by
	r.history.AllowLead(r.clocks.ahead)
	for _, n := range r.nodes() {
		n.setClock(r.clocks.ahead)
	}
}
