package broker

import (
	"sync"
	"time"

	"raftbus/fsm"
)

// grantsKept is how long grants that came too late for a drain wait for the client's next credit.
const grantsKept = 2 * time.Second

// probe finds out when a receiver has been granted all that it can get of what was there when the probe
// began. It is a command, so it follows every send that any node has acknowledged. Once that is
// applied, the probe waits for as long as the machine has work left that may lead to a grant.
type probe struct {
	receiver *Receiver
	// done is closed after the grants have been passed to the receiver.
	done chan struct{}
}

func (p *probe) isDone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// probes are those that have been applied and are not done, at most one for each receiver.
type probes struct {
	mu      sync.Mutex
	waiting map[*Receiver]*probe
}

func (ps *probes) add(p *probe) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.waiting[p.receiver] = p
}

// finish runs after every entry.
func (ps *probes) finish(state state) {
	var finished []*probe
	ps.mu.Lock()
	for r, p := range ps.waiting {
		if !state.expectsGrant(r.stream.Epoch(), r.id) {
			finished = append(finished, p)
			delete(ps.waiting, r)
		}
	}
	ps.mu.Unlock()
	for _, p := range finished {
		close(p.done)
		p.receiver.options.OnReady()
	}
}

// currentProbe starts one unless there has been one since the credit last changed. It needs the
// receiver's lock. If the command fails the stream has ended, and that closes the receiver.
func (r *Receiver) currentProbe() *probe {
	if r.probe == nil {
		p := &probe{receiver: r, done: make(chan struct{})}
		r.probe = p
		r.stream.Submit(&fsm.Credit{Receiver: r.id, Limit: r.limit}, func(_ fsm.Result, err error) {
			if err == nil {
				r.client.broker.probes.add(p)
			}
		})
	}
	return r.probe
}

// exhausted reports whether Next will have nothing unless a new message arrives. If not, OnReady follows. It needs the receiver's lock.
func (r *Receiver) exhausted() bool {
	return r.currentProbe().isDone() && len(r.grants) == 0 && len(r.deleted) == 0
}

// Drain gives up the remaining credit, once every message that is there has been handed over. Call it when
// Next has nothing. It reports false if that is not yet known: then wait for OnReady, and start again with Next.
func (r *Receiver) Drain() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.credit == 0 || r.closed != nil || r.exhausted():
		r.recall()
	case !r.outOfPatience():
		return false
	case r.options.Deleting:
		// The next credit would start to remove these grants with as little time to deliver
		// them, and a client that then closed its link would lose them.
		r.recall()
	default:
		// Without these grants the client's next receive would start from nothing, and might never get a message.
		time.AfterFunc(grantsKept, r.recallUnwanted)
	}
	r.credit, r.drainUntil = 0, time.Time{}
	return true
}

func (r *Receiver) recallUnwanted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.credit == 0 {
		r.recall()
	}
}

func (r *Receiver) outOfPatience() bool {
	patience := r.options.DrainPatience
	if patience == 0 {
		return false
	}
	if r.drainUntil.IsZero() {
		r.drainUntil = time.Now().Add(patience)
		time.AfterFunc(patience, r.options.OnReady)
	}
	return !time.Now().Before(r.drainUntil)
}
