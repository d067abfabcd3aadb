package faults

import (
	"errors"
	"net/http"
	"testing"
	"time"
)

func TestALeaderWithAHungDiskIsReplacedBeforeItStops(t *testing.T) {
	t.Parallel()
	hangLeader := func(r *run) {
		hung := r.leader()
		witness := r.except(hung)[0]
		r.trap(hung, 0, hang, within("log/"))()
		began := time.Now()
		r.await("I11", "another leader", func() error {
			if !witness.namesALeaderOtherThan(hung) {
				return errors.New("there is none")
			}
			return nil
		})
		t.Logf("measured: another leader %s after the disk hung", time.Since(began).Round(time.Millisecond))
		if err := hung.call(http.MethodGet, "status", nil, new(struct{})); err != nil {
			t.Errorf("the others waited until the hung leader stopped itself: %v", err)
		}
		r.awaitService(r.except(hung)...)
		r.powerCut(hung)
	}
	var schedule []fault
	for range max(*faultsFlag, 1) {
		schedule = append(schedule, fault{"F5", "leader-disk-hang", 1, hangLeader})
	}
	expectClean(t, plan{program: program(t), logStore: "wal", seed: *seedFlag, schedule: schedule, messages: 100})
}

func (n *node) namesALeaderOtherThan(former *node) bool {
	status, err := n.status()
	return err == nil && status.Leader != "" && status.Leader != former.name
}
