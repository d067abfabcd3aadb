package auth

import "time"

// AllRevoked reports whether no credential gives any right on anything any more, by this node's own state.
func (c *Credentials) AllRevoked() bool {
	s, now := &c.claims, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, filed := range s.claims {
		for range c.verifier.grantsOf(key, filed) {
			if filed.expires.After(now) {
				return false
			}
		}
	}
	return true
}
