package auth

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/fsm/model"
)

// usage is what each principal uses of this node.
type usage struct {
	// changes counts the entries that may have changed a quota.
	changes atomic.Uint64

	mu          sync.Mutex
	connections map[model.Principal]int64
	// meters are only for principals that have a quota.
	meters map[model.Principal]*meter
}

// NoteChange makes every client read its quotas again. It does not wait.
func (v *Verifier) NoteChange() { v.usage.changes.Add(1) }

// connect counts connections that have no quota too, so that one which is set later finds them.
func (u *usage) connect(who model.Principal, access *model.Access) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if at, found := access.FindQuota(who); found {
		if most := access.Quotas[at].Connections; most > 0 && u.connections[who] >= most {
			return model.Errorf(Busy, "The request was terminated because '%s' is being throttled: its quota is %d connections to one node.", who, most)
		}
	}
	u.connections[who]++
	return nil
}

func (u *usage) disconnect(who model.Principal) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.connections[who]--; u.connections[who] == 0 {
		delete(u.connections, who)
	}
}

func (u *usage) metersOf(principals []model.Principal, access *model.Access) (meters []*meter) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.meters) > 2*len(access.Quotas) {
		maps.DeleteFunc(u.meters, func(who model.Principal, _ *meter) bool {
			_, found := access.FindQuota(who)
			return !found
		})
	}
	for _, who := range principals {
		if at, found := access.FindQuota(who); found {
			if u.meters[who] == nil || u.meters[who].quota != access.Quotas[at] {
				u.meters[who] = &meter{quota: access.Quotas[at]}
			}
			meters = append(meters, u.meters[who])
		}
	}
	return meters
}

// meter holds one principal's sends to its quota.
type meter struct {
	quota model.Quota

	mu sync.Mutex
	// paidUntil is, for messages and for bytes, when the quota will have covered all that was admitted.
	paidUntil [2]time.Time
}

// admit takes a send unless the principal is a second's worth ahead. A send of any size thus
// gets through in the end, and the ones after it wait until the quota has covered it.
func (m *meter) admit(now time.Time, messages, bytes int64) *model.Error {
	rates, amounts := [2]int64{m.quota.MessagesPerSecond, m.quota.BytesPerSecond}, [2]int64{messages, bytes}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, unit := range [2]string{"messages", "bytes"} {
		if m.paidUntil[i].Sub(now) >= time.Second {
			return model.Errorf(Busy, "The request was terminated because '%s' is being throttled: its quota is %d %s a second on one node. Wait and try again.",
				m.quota.Principal, rates[i], unit)
		}
	}
	for i, rate := range rates {
		if rate > 0 {
			m.paidUntil[i] = now.Add(max(m.paidUntil[i].Sub(now), 0) + time.Duration(amounts[i])*time.Second/time.Duration(rate))
		}
	}
	return nil
}

// account is one client's part in the usage. A client counts for every principal that it has ever signed in as.
type account struct {
	verifier *Verifier
	// lasting marks a connection, as opposed to a request.
	lasting bool
	// metered is nil, or spares each send a look at the state.
	metered atomic.Pointer[metering]

	mu         sync.Mutex
	principals []model.Principal
	joined     map[model.Principal]bool
	closed     bool
}

type metering struct {
	changes uint64
	meters  []*meter
}

func (a *account) join(who model.Principal) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.joined[who] {
		return nil
	}
	if len(a.principals) >= maxClaims {
		return model.Errorf(model.QuotaExceeded, "A connection can sign in with at most %d keys and principals.", maxClaims)
	}
	if a.lasting && !a.closed {
		if err := a.verifier.usage.connect(who, new(a.verifier.state.Access())); err != nil {
			return err
		}
	}
	if a.joined == nil {
		a.joined = map[model.Principal]bool{}
	}
	a.joined[who], a.principals = true, append(a.principals, who)
	a.metered.Store(nil)
	return nil
}

func (a *account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lasting && !a.closed {
		for _, who := range a.principals {
			a.verifier.usage.disconnect(who)
		}
	}
	a.closed = true
}

func (a *account) meters() []*meter {
	changes := a.verifier.usage.changes.Load()
	if known := a.metered.Load(); known != nil && known.changes == changes {
		return known.meters
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	meters := a.verifier.usage.metersOf(a.principals, new(a.verifier.state.Access()))
	a.metered.Store(&metering{changes, meters})
	return meters
}

// AdmitSend counts a send against the client's quotas, or refuses it as Busy. Without a quota it costs next to nothing.
func (c *Credentials) AdmitSend(messages int, bytes int64) *model.Error {
	for _, m := range c.account.meters() {
		if err := m.admit(time.Now(), int64(messages), bytes); err != nil {
			return err
		}
	}
	return nil
}
