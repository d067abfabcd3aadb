package group

import (
	"context"
	"errors"
	"sync"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/wait"
)

var errMembershipBusy = errors.New("another change of membership is under way")

// MembershipLock allows one change of membership at a time, together with the checks that lead to it.
type MembershipLock struct {
	raft  *consensus.Raft
	mutex sync.Mutex
}

// Change waits for its turn, and runs change if this node still leads.
func (l *MembershipLock) Change(ctx context.Context, change func() error) error {
	if !wait.Until(ctx, l.mutex.TryLock) {
		return errMembershipBusy
	}
	return l.runLocked(change)
}

// TryChange is Change for a caller that will ask again anyway. It does not wait.
func (l *MembershipLock) TryChange(change func() error) error {
	if !l.mutex.TryLock() {
		return errMembershipBusy
	}
	return l.runLocked(change)
}

func (l *MembershipLock) runLocked(change func() error) error {
	defer l.mutex.Unlock()
	if !l.raft.Leads() {
		return control.ErrNotLeader
	}
	return change()
}
