package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"
)

// standing is how far this node has come toward being a member that keeps up.
type standing struct {
	mutex sync.Mutex
	// proposal is the ids that the node would found a cluster with.
	proposal []string
	// obstacle is why the last attempt to form, join or find a leader failed.
	obstacle error
	// registered means that this process has applied an entry of its own, so its state is no longer a replay.
	registered bool
	// current is the latest moment as of which the node has everything that a leader had applied.
	current time.Time
	// goal is an index that the leader had applied at goalTime, and that the node is working toward.
	goal     uint64
	goalTime time.Time
	// leaderIndex is what the leader last said that it had applied, at leaderHeard.
	leaderIndex uint64
	leaderHeard time.Time
}

func (s *standing) propose(ids []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.proposal = ids
}

func (s *standing) proposed() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.proposal
}

func (s *standing) setObstacle(err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.obstacle = err
}

func (s *standing) noteRegistered() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.registered, s.current = true, time.Now()
}

// noteLeaderAt compares in time and not in entries, since under load a node is always a few entries behind.
func (s *standing) noteLeaderAt(leaderIndex, applied uint64) {
	now := time.Now()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.leaderIndex, s.leaderHeard = leaderIndex, now
	if applied < s.goal {
		return
	}
	if applied >= leaderIndex {
		s.current = now
	} else if s.goalTime.After(s.current) {
		s.current = s.goalTime
	}
	s.goal, s.goalTime = leaderIndex, now
}

func (s *standing) leaderProgress() (index uint64, heard time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.leaderIndex, s.leaderHeard
}

func (s *standing) lag(applied uint64) uint64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return max(s.leaderIndex, applied) - applied
}

// Live is nil while the node works, whatever the state of the cluster.
func (c *Cluster) Live() error {
	if err := c.Err(); err != nil {
		return err
	}
	if c.running.Err() != nil {
		return errClosed
	}
	return nil
}

// Ready is nil while this node is a caught-up member in any role, also through a short election. Otherwise it says why not.
func (c *Cluster) Ready() error {
	if err := cmp.Or(c.Live(), c.fenced()); err != nil {
		return err
	}
	s := &c.standing
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch behind := time.Since(s.current); {
	case s.registered && behind < c.leaseLimit():
		return nil
	case s.registered && errors.Is(c.unavailable(), ErrBusy):
		return fmt.Errorf("%w: this node was last up to date %s ago", ErrBusy, behind.Round(time.Second))
	case s.obstacle != nil:
		return s.obstacle
	case !s.registered:
		return errors.New("waiting for this node's first commit")
	default:
		return fmt.Errorf("this node was last up to date with a leader %s ago", behind.Round(time.Second))
	}
}

// Serving is nil while this node can serve clients: it is Ready, and not a replica.
func (c *Cluster) Serving() error {
	if err := c.Ready(); err != nil {
		return c.explainHold(err)
	}
	return c.Standby()
}

func (s *standing) hasRegistered() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.registered
}
