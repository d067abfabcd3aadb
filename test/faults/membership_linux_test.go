package faults

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"time"
)

// strikeDuring kills or isolates one of the victims while change runs, and leaves the network whole.
// The change may fail, and the victim stays dead.
func (r *run) strikeDuring(victims []*node, change func()) {
	victim, done := pick(r, victims...), make(chan struct{})
	go func() {
		defer close(done)
		change()
	}()
	r.hold(0, time.Duration(pick(r, 20, 100, 500))*time.Millisecond)
	if pick(r, true, false) {
		victim.kill()
	} else {
		r.isolate(victim)
	}
	r.hold(300*time.Millisecond, time.Second)
	r.endPartition()
	<-done
}

func addDuringFault(r *run) {
	victims := append(r.nodes(), r.leader())
	newcomer := r.addNode()
	newcomer.start()
	r.strikeDuring(append(victims, newcomer), func() {})
	r.mend()
	r.retire(newcomer)
}

func removeDuringFault(r *run) {
	leaving := r.addNode()
	r.mend()
	asked := pick(r, r.nodes()...)
	if pick(r, true, false) {
		_ = asked.call(http.MethodPost, "transfer-leadership?name="+leaving.name, nil, nil) // Either leader will do.
	}
	leaving.mayStop = true
	r.strikeDuring(append(r.nodes(), r.leader()), func() { _ = asked.call(http.MethodPost, "remove-node?name="+leaving.name, nil, nil) })
	r.retire(leaving)
}

// retire removes a node, or finishes its removal, and requires it to stay out and to stop by itself.
func (r *run) retire(leaving *node) {
	others := r.except(leaving)
	leaving.mayStop = true
	r.awaitService(others...)
	r.await("I11", leaving.name+" to be removed", func() error {
		err := others[0].call(http.MethodPost, "remove-node?name="+leaving.name, nil, nil)
		if err != nil && strings.Contains(err.Error(), "no node is named") {
			return nil
		}
		return err
	})
	leaving.start()
	leaving.mayStop = true
	r.awaitExit(leaving)
	leaving.examineExit()
	r.members.Store(&others)
}

func (r *run) awaitExit(n *node) {
	r.await("I11", n.name+" to stop", func() error {
		if n.running() {
			return errors.New("it is running")
		}
		return nil
	})
}

func transferDuringFault(r *run) {
	leader, successor, asked := r.leader(), r.follower(), pick(r, r.nodes()...)
	r.strikeDuring([]*node{leader, successor}, func() {
		_ = asked.call(http.MethodPost, "transfer-leadership?name="+successor.name, nil, nil)
	})
}

func rollingRestart(r *run) { r.roll("") }

// roll restarts each node with a program, or with "" the run's own. A fault strikes during one of the drains.
func (r *run) roll(program string) {
	unlucky := pick(r, r.nodes()...)
	for _, n := range r.nodes() {
		n.program = program
		if n.signal(syscall.SIGTERM); n == unlucky {
			r.strikeDuring(r.nodes(), func() {})
		}
		r.awaitExit(n)
		r.mend()
	}
}
