package geo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"raftbus/cluster/control"
	"raftbus/cluster/group"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// NoMaxLag is the maximum lag that never holds the primary back.
const NoMaxLag time.Duration = -1

var callSetMaxLag = control.Call[time.Duration, control.Nothing]{Name: "geo-set-max-lag", Repeatable: true}

// MaxLag is the setting of how far the secondary may fall behind: NoMaxLag, a span at which sends are
// refused, or 0 for nothing to happen until the secondary has the entry.
type MaxLag struct {
	site
	gate *Gate
}

func newMaxLag(s site, gate *Gate) *MaxLag {
	m := &MaxLag{site: s, gate: gate}
	callSetMaxLag.Handle(s.calls.Registry, func(ctx context.Context, limit time.Duration) (control.Nothing, error) {
		return control.Nothing{}, m.commit(ctx, limit)
	})
	return m
}

// Get reads the setting from the local state.
func (m *MaxLag) Get() time.Duration { return m.gate.readLimit() }

// WasEverSet reports whether any generation has had the setting, even as NoMaxLag.
func (m *MaxLag) WasEverSet() bool { return m.group.Value(maxLagKey) != nil }

// Set needs the primary's quorum, and never the secondary. Any node may be asked.
func (m *MaxLag) Set(ctx context.Context, limit time.Duration) error {
	if limit != NoMaxLag && !m.raft.Members().HasReplicas() {
		return errors.New("the cluster has no secondary region: start nodes with --region NAME --replica first")
	}
	if err := tellPrimary(ctx, m.site, callSetMaxLag, limit); err != nil {
		return err
	}
	// The setting is in force. This only lets the caller's next request to this node see it.
	ctx, cancel := context.WithTimeout(ctx, m.env.SilenceLimit())
	defer cancel()
	wait.Until(ctx, func() bool { return m.Get() == limit })
	return nil
}

func (m *MaxLag) commit(ctx context.Context, limit time.Duration) error {
	if !m.raft.Leads() {
		return control.ErrNotLeader
	}
	change := group.Unnumbered(nil, set(m.identity(), maxLagKey, limit))
	if limit != 0 {
		// The entry first clears the setting. By that command every release knows that it opens the gate.
		return m.group.Leader.Commit(ctx, group.Unnumbered(nil, &fsm.SetClusterValue{Key: maxLagKey}), change)
	}
	// An entry that only repeats 0 would itself wait for the secondary.
	if m.staysZero() {
		return nil
	}
	return m.group.Leader.Commit(ctx, change)
}

// staysZero reports whether the setting is 0, and no entry that has yet to be applied changes that.
func (m *MaxLag) staysZero() bool {
	next := m.group.Applied() + 1
	if m.Get() != 0 {
		return false
	}
	for _, last := m.raft.Log.Bounds(); next <= last; next++ {
		if clearsMaxLag(m.raft.CommandAt(next)) {
			return false
		}
	}
	return true
}

// clearsMaxLag reports whether an entry sets a maximum lag other than 0.
func clearsMaxLag(entry []byte) bool {
	return slices.ContainsFunc(fsm.UnnumberedCommands(entry), func(command fsm.Command) bool {
		change, setsValue := command.(*fsm.SetClusterValue)
		return setsValue && change.Key == maxLagKey && len(change.Value) == 0
	})
}

// IsZero reports whether every entry waits for the secondary. It is cheap, and may be a tick out of date.
func (m *MaxLag) IsZero() bool { return m.gate.limit.Load() == 0 }

// Throttled says why sends must be refused for the secondary to catch up, or is nil. It is cheap enough to ask for every send.
func (m *MaxLag) Throttled() error {
	limit, lag := time.Duration(m.gate.limit.Load()), time.Duration(m.gate.lag.book.worst.Load())
	if limit <= 0 || lag < limit {
		return nil
	}
	return fmt.Errorf("the secondary region is %s behind, and the maximum lag is %s", lag.Round(time.Millisecond), limit)
}

// Explain adds the likely cause to the reason why a node is not ready.
func (m *MaxLag) Explain(unready error) error {
	if m.fenced() != nil || !m.IsZero() {
		return unready
	}
	return fmt.Errorf("%w; the maximum lag is 0, so a majority of the secondary must be up too, until `raftbus geo set --max-lag none`", unready)
}
