package group

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/host"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// Leader is what this node does while it leads. Its methods fail on a node that does not.
//
// It works in runs. A run has one queue of batches, one proposer that empties it, and the followers'
// connections that fill it. It lasts until a proposal fails. What it had taken may then be lost,
// so it hangs up on every node, and they resend to whichever run comes next, here or elsewhere.
type Leader struct {
	env       host.Env
	raft      *consensus.Raft
	state     *State
	streams   *streams
	backlog   *backlog
	readiness *Readiness
	gate      Gate
	commits   prometheus.Observer

	// intake is that of the current run, or nil.
	intake atomic.Pointer[intake]
}

// Active reports whether this node leads and takes commands.
func (l *Leader) Active() bool { return l.intake.Load() != nil }

// Run is a handle on one run of a leader.
type Run struct{ queue *batchQueue }

// Run returns the current one.
func (l *Leader) Run() (Run, error) {
	current := l.intake.Load()
	if current == nil {
		return Run{}, control.ErrNotLeader
	}
	return Run{current.queue}, nil
}

// Offer queues a command for this run alone, so no later leader will be sent it. It reports false if the run has ended.
func (r Run) Offer(command fsm.Command) bool { return r.queue.offer(Unnumbered(nil, command)) }

// Context ends with the run. From then on, what was offered is either in the log or lost.
func (r Run) Context() context.Context { return r.queue.running }

// Commit proposes batches as an entry of their own, past whatever is queued, and waits until it is applied here.
func (l *Leader) Commit(ctx context.Context, batches ...[]byte) error {
	// The limit keeps this entry from undoing a RewindTime that has been proposed and not yet applied.
	stamp := min(l.state.Now(), wallClock(time.Now()).Add(maxUnconfirmedJump))
	index, err := l.raft.Propose(fsm.SealEntry(stamp, batches...)).Await(ctx)
	if err != nil {
		return err
	}
	return l.backlog.await(ctx, index)
}

// AwaitLog returns once all that is in the log has been applied. Until then a new leader's state may be out of date.
func (l *Leader) AwaitLog(ctx context.Context) error {
	if err := l.raft.Barrier(ctx); err != nil {
		return err
	}
	return l.backlog.awaitAll(ctx)
}

// Reached is how far this node has come, counting an entry that waits at the gate. Nodes that stay short of it are not ready.
func (l *Leader) Reached() uint64 { return max(l.state.Applied(), l.backlog.first.Load()) }

// lead starts one run after another, for as long as this node is the leader of one term.
func (l *Leader) lead(ctx context.Context) {
	const retryAfter = 10 * time.Millisecond
	var refused time.Duration
	for {
		committed, err := l.runOnce(ctx)
		refused += retryAfter
		if committed || !consensus.IsTransferring(err) {
			refused = 0
		}
		if refused > 2*l.env.LeaseLimit() {
			// The library can leave a transfer marked as running, and then refuses every write until a restart.
			l.env.Life.Fail(errors.New("a leadership transfer never ended, so this node can accept no writes: restart it"))
		}
		if !wait.For(ctx, retryAfter) {
			return
		}
	}
}

// runOnce reports whether any entry committed before the run ended.
func (l *Leader) runOnce(ctx context.Context) (committed bool, err error) {
	ctx, end := context.WithCancel(ctx)
	queue := newBatchQueue(ctx)
	followers := &followers{env: l.env, self: l.raft.ID, state: l.state, queue: queue, known: map[string]*follower{}}
	in := &intake{
		env: l.env, running: ctx, state: l.state, gate: l.gate, queue: queue, followers: followers,
		awaitLog: l.AwaitLog, reached: l.Reached,
	}
	keeper := &timekeeper{env: l.env, raft: l.raft, state: l.state, followers: followers, stamps: stamper{patience: l.env.LeaseLimit()}}
	out := &proposer{raft: l.raft, state: l.state, backlog: l.backlog, queue: queue, time: keeper, commits: l.commits}
	var duties sync.WaitGroup
	l.intake.Store(in)
	defer func() {
		l.intake.Store(nil)
		end()
		duties.Wait()
	}()
	duties.Go(func() { in.carry(l.streams) })
	duties.Go(func() {
		l.readiness.noteLeaderAt(l.Reached())
		for wait.Beat(ctx, wait.Tick) {
			followers.endSilentLeases()
			// A leader whose disk hangs cannot even learn that it has been replaced.
			if !l.raft.Stalled() {
				l.readiness.noteLeaderAt(l.Reached())
			}
		}
	})
	// The first stamp follows the log's time. That may have yet to be replayed, or an entry may be about to set it back.
	if l.state.clock.logTime(time.Now()) == 0 || l.state.ClockOffset() > maxUnconfirmedJump.Std() {
		if err := l.AwaitLog(ctx); err != nil {
			return false, err
		}
	}
	return out.run(ctx)
}

func (l *Leader) serve(conn *peer.Conn) {
	defer conn.Close()
	// A follower can hear of a new leader a moment before its first run begins.
	const attempts = 20
	for range attempts {
		if current := l.intake.Load(); current != nil {
			current.serve(conn)
			return
		}
		if !wait.For(l.env.Life.Context(), time.Millisecond) {
			return
		}
	}
}
