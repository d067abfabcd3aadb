package consensus

import "time"

// Silence is how long this node, as a follower, has not heard from a leader.
func (r *Raft) Silence() time.Duration { return time.Since(r.library.Load().LastContact()) }
