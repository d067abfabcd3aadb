package cluster

import "context"

// CatchUp gives what Barrier gives without a write to the log, and reports false if it cannot do so quickly.
//
// A node acknowledges a write only after applying it. So once this node has applied as much as
// every voter had, it has every write that was acknowledged before the call. That needs an answer
// from all of them, since a silent voter, or one that is replaying its log, may have acknowledged more.
func (c *Cluster) CatchUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	var furthest uint64
	answers := askAll(ctx, tick, votersOf(c.members()), c.describeMember)
	for _, answer := range answers {
		if answer.err != nil || !answer.result.Healthy {
			return false
		}
		furthest = max(furthest, answer.result.Applied)
	}
	return len(answers) > 0 && pollUntil(ctx, func() bool { return c.applied.Load() >= furthest })
}
