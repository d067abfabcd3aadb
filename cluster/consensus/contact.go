package consensus

import "time"

// Silence is how long this node, as a follower, has not heard from a leader. It is zero
// before the first contact: a node that has just started knows nothing against the leader.
func (r *Raft) Silence() time.Duration {
	contact := r.library.Load().LastContact()
	if contact.IsZero() {
		return 0
	}
	return time.Since(contact)
}
