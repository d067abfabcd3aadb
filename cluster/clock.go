package cluster

import (
	"slices"
	"sync"
	"time"

	"raftbus/fsm/message"
)

// maxUnconfirmedJump is how far the leader's wall clock alone may move the log's time ahead.
const maxUnconfirmedJump = 5 * message.Second

// reading is a time, and the moment on the monotonic clock when it held.
type reading struct {
	value message.Time
	taken time.Time
}

// carried is the time at a later moment. An unset reading stays zero.
func (r reading) carried(now time.Time) message.Time {
	if r.value == 0 {
		return 0
	}
	return r.value.Add(message.DurationOf(now.Sub(r.taken)))
}

// clock follows the stamps in the log, and never goes back.
type clock struct {
	mutex sync.Mutex
	last  reading
	floor message.Time
}

func (c *clock) set(stamp message.Time) {
	now := time.Now()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.floor, c.last = max(c.floor, c.last.carried(now)), reading{stamp, now}
}

// logTime is zero before the first entry.
func (c *clock) logTime(now time.Time) message.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return max(c.floor, c.last.carried(now))
}

func (c *clock) now() message.Time {
	now := time.Now()
	if known := c.logTime(now); known != 0 {
		return known
	}
	return wallClock(now)
}

// stamper chooses the leader's stamps.
type stamper struct{ anchor reading }

// next follows the wall clock where it can. While that is behind, or far ahead of both the log and
// what confirmed returns, time advances from the last stamp by the monotonic clock instead.
func (s *stamper) next(now time.Time, wall, logTime message.Time, confirmed func() message.Time) message.Time {
	carried := s.anchor.carried(now)
	if least := max(carried, logTime); least != 0 && wall.Sub(least) > maxUnconfirmedJump {
		wall = min(wall, confirmed())
	}
	// Moving the anchor loses a fraction of a millisecond, so it stays put while it is ahead.
	if best := max(wall, logTime); best > carried {
		s.anchor = reading{best, now}
		return best
	}
	return carried
}

func (o *office) stamp() message.Time {
	now := time.Now()
	return o.stamps.next(now, wallClock(now), o.cluster.clock.logTime(now), o.confirmedTime)
}

// confirmedTime is the latest time that a majority of the voters' clocks have reached, or zero.
func (o *office) confirmedTime() message.Time {
	voters, now := votersOf(o.cluster.members()), time.Now()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	clocks := make([]message.Time, len(voters))
	for i, voter := range voters {
		if voter.ID == o.cluster.NodeID() {
			clocks[i] = wallClock(now)
		} else if place := o.seats[voter.ID]; place != nil {
			clocks[i] = place.clock.carried(now)
		}
	}
	if slices.Sort(clocks); len(clocks) == 0 {
		return 0
	}
	return clocks[len(clocks)-majorityOf(len(clocks))]
}

// setClock prepares an office's first stamp. After the whole cluster has been down the time really
// has jumped, and the followers' first pings, a moment away, will confirm it.
func (o *office) setClock() error {
	c := o.cluster
	if c.clock.logTime(time.Now()) == 0 {
		// Either the cluster is new, or its stamps have yet to be replayed.
		if err := await(o.running, c.raft.Load().Barrier(c.leaseLimit())); err != nil {
			return err
		}
	}
	for giveUp := time.Now().Add(c.config.ElectionTimeout); time.Now().Before(giveUp); {
		if wallClock(time.Now()).Sub(o.stamp()) <= maxUnconfirmedJump || !pause(o.running, time.Millisecond) {
			return nil
		}
	}
	c.throttle.warn("this node's clock is far ahead of the log's time, and its peers do not confirm it: check the clocks")
	return nil
}
