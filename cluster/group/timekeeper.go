package group

import (
	"context"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/message"
)

// timekeeper gives a proposer its stamps, and the entries that keep the log's time right. One goroutine uses it.
type timekeeper struct {
	env       host.Env
	raft      *consensus.Raft
	state     *State
	followers *followers
	stamps    stamper
	// inCharge is set once an entry of this run has been applied. From then on no stamp in the log is news.
	inCharge bool
	reviewed time.Time
}

func (t *timekeeper) clocks() clocks { return t.followers.clocks(t.raft.Members().Voters()) }

func (t *timekeeper) stamp() message.Time {
	now := time.Now()
	var logTime message.Time
	if !t.inCharge {
		logTime = t.state.clock.logTime(now)
	}
	return t.stamps.next(now, wallClock(now), logTime, func() message.Time { return t.clocks().reached })
}

// takeCharge follows an applied entry of this run. It takes a last look at the log's time, which all earlier leaders' entries have now reached.
func (t *timekeeper) takeCharge() {
	if !t.inCharge {
		t.stamp()
		t.inCharge = true
	}
}

// awaitClocks comes before the first stamp. After the whole cluster has been down the time really
// has jumped, and the followers' first pings, a moment away, will confirm it.
func (t *timekeeper) awaitClocks(ctx context.Context) {
	for giveUp := time.Now().Add(t.env.ElectionTimeout); time.Now().Before(giveUp); {
		if wallClock(time.Now()).Sub(t.stamp()) <= maxUnconfirmedJump || !wait.For(ctx, time.Millisecond) {
			return
		}
	}
	t.env.Log.WarnRarely("this node's clock is far ahead of the log's time, and its peers do not confirm it: check the clocks")
}

// correction looks at the clocks about once in a tick. It returns an entry if the log's time has to change, and otherwise nil.
func (t *timekeeper) correction() []byte {
	now := time.Now()
	span := now.Sub(t.reviewed)
	if !t.inCharge || span < wait.Tick/2 {
		return nil
	}
	t.reviewed = now
	// A process that was paused has not watched the clocks meanwhile.
	rewindTo := t.stamps.review(now, min(span, 2*wait.Tick), t.clocks())
	stamp := t.stamp()
	if rewindTo != 0 {
		return t.rewind(now, stamp, rewindTo)
	}
	// The nodes hear of a jump or a slowing only from an entry, and an idle cluster has no other.
	change := stamp.Sub(t.state.clock.logTime(now))
	if change > maxUnconfirmedJump {
		t.env.Log.WarnRarely("the broker's time follows the clocks, which have jumped ahead", "by", change.Std())
	}
	if max(change, -change) > message.Second {
		return fsm.SealEntry(stamp)
	}
	return nil
}

func (t *timekeeper) rewind(now time.Time, from, to message.Time) []byte {
	if t.state.MachineVersion() < fsm.Version2 {
		t.env.Log.WarnRarely("the broker's time is ahead of the clocks, so scheduled messages come early. "+
			"It returns slowly, or at once after `raftbus upgrade finalize`", "by", from.Sub(to).Std())
		return nil
	}
	t.env.Log.Warn("setting the broker's time back to that of the clocks", "by", from.Sub(to).Std())
	// The entries that follow this one in the log get the earlier stamps.
	t.stamps.rewind(now, to)
	return fsm.SealEntry(from, Unnumbered(nil, &fsm.RewindTime{To: to}))
}
