package auth

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"raftbus/broker/sas"
	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm/model"
)

// lateState has a rule for the namespace, which a node that is behind sees only after a barrier or a recheck.
type lateState struct {
	behind             bool
	barriers, rechecks int
}

func (s *lateState) AccessRules(owner string) []model.AccessRule {
	if s.behind || owner != "" {
		return nil
	}
	return []model.AccessRule{{Name: "app", Rights: model.SendRight, PrimaryKey: "first", SecondaryKey: "second"}}
}

func (s *lateState) Access() model.Access { return model.Access{} }

func (s *lateState) Barrier(context.Context) error {
	s.barriers++
	s.behind = false
	return nil
}

func (s *lateState) Recheck(context.Context) error {
	s.rechecks++
	s.behind = false
	return nil
}

func newCredentials(t *testing.T, state State, onExpired func()) *Credentials {
	verifier := NewVerifier(state, nil, nil, fairshare.NewPool(1<<20), slog.New(slog.DiscardHandler))
	credentials := verifier.NewCredentials("127.0.0.1:1", onExpired)
	t.Cleanup(verifier.FlushLog)
	t.Cleanup(credentials.Close)
	return credentials
}

var orders, invoices = model.Path{Name: "orders"}, model.Path{Name: "invoices"}

func TestOnlyTheChecksThatSaySoWaitForABarrier(t *testing.T) {
	state, ctx := &lateState{behind: true}, t.Context()
	c := newCredentials(t, state, nil)
	expect := func(what string, err error, allowed bool, barriers, rechecks int) {
		t.Helper()
		if (err == nil) != allowed || state.barriers != barriers || state.rechecks != rechecks {
			t.Errorf("%s gave %v after %d barriers and %d rechecks", what, err, state.barriers, state.rechecks)
		}
		state.barriers, state.rechecks = 0, 0
	}
	expect("a stranger", c.CheckAfterBarrier(ctx, orders, model.SendRight), false, 0, 0)
	expect("a key that this node had yet to apply", c.AddKey(ctx, "app", "first"), true, 0, 1)
	expect("a known key", c.AddKey(ctx, "app", "second"), true, 0, 0)
	expect("a wrong key", c.AddKey(ctx, "app", "third"), false, 0, 1)
	expect("a local check", c.CheckLocally(orders, model.SendRight), true, 0, 0)
	expect("a local refusal", c.CheckLocally(orders, model.ListenRight), false, 0, 0)
	expect("a check after a barrier", c.CheckAfterBarrier(ctx, orders, model.SendRight), true, 1, 0)
	expect("a check that is not refused", c.CheckWithBarrierIfRefused(ctx, orders, model.SendRight), true, 0, 0)
	expect("a check that is refused", c.CheckWithBarrierIfRefused(ctx, orders, model.ListenRight), false, 0, 1)
}

func TestATokenCountsForItsScopeUntilItsRenewalExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var expiries atomic.Int32
		c := newCredentials(t, new(lateState), func() { expiries.Add(1) })
		for _, life := range []time.Duration{time.Minute, time.Hour} {
			if err := c.AddToken(t.Context(), "sb://host/orders", sas.Sign("sb://host/orders", "app", "first", time.Now().Add(life))); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(59 * time.Minute)
		if c.LocalRights(orders) != model.SendRight || c.LocalRights(invoices) != 0 || expiries.Load() != 0 {
			t.Errorf("before the renewal expires, the rights are %v and %v", c.LocalRights(orders), c.LocalRights(invoices))
		}
		time.Sleep(2 * time.Minute)
		if c.LocalRights(orders) != 0 || c.Authenticated() || expiries.Load() != 1 {
			t.Errorf("after it has expired, the rights are %v, with %d expiries", c.LocalRights(orders), expiries.Load())
		}
	})
}

func TestARequestsTokenDoesNotCountForOtherPathsInItsBody(t *testing.T) {
	c := newCredentials(t, new(lateState), nil)
	token := sas.Sign("https://host/orders/messages", "app", "first", time.Now().Add(time.Hour))
	if err := c.AddRequestToken(t.Context(), "/invoices/messages", token); err == nil {
		t.Fatal("a token was taken for another URL")
	}
	if err := c.AddRequestToken(t.Context(), "/orders/messages", token); err != nil {
		t.Fatal(err)
	}
	if own, other := c.CheckLocally(orders, model.SendRight), c.CheckOtherPathLocally(invoices, model.SendRight); own != nil || other == nil {
		t.Errorf("the request's own path gave %v, and another gave %v", own, other)
	}
}
