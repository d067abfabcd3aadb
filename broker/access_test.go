package broker

import (
	"path"
	"strings"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// addRule gives the namespace, or a queue, an access rule whose key is its name.
func (n node) addRule(owner, name string, rights model.Rights) {
	n.t.Helper()
	n.must(n.Admin().ChangeAccessRules(n.ctx, owner, func(rules []model.AccessRule) ([]model.AccessRule, error) {
		return append(rules, model.AccessRule{Name: name, Rights: rights, PrimaryKey: name, SecondaryKey: NewKey()}), nil
	}))
}

// as is the same node, through a new client that has signed in with a rule of addRule.
func (n node) as(rule string) node {
	n.t.Helper()
	n.Client = n.broker.Connect(Peer{})
	n.must(n.Credentials.AddKey(n.ctx, rule, path.Base(rule)))
	return n
}

func TestEachCallNeedsItsOwnRight(t *testing.T) {
	n, q := startNode(t, "q", "other"), model.Path{Name: "q"}
	n.addRule("", "send", model.SendRight)
	n.addRule("", "listen", model.ListenRight)
	n.addRule("q", "manage", model.AllRights)
	n.addRule("other", "manage", model.AllRights)
	failure := func(_ any, err error) error { return err }
	for name, test := range map[string]struct {
		right string
		call  func(c *Client) error
	}{
		"send":    {"send", func(c *Client) error { return c.Target(q).Send(n.ctx, messagesOf("a")) }},
		"peek":    {"listen", func(c *Client) error { return failure(c.Source(q).Peek(n.ctx, PeekQuery{Most: 1})) }},
		"receive": {"listen", func(c *Client) error { return failure(c.OpenReceiver(n.ctx, q, ReceiverOptions{OnReady: func() {}})) }},
		"place":   {"", func(c *Client) error { return c.Target(q).Place(n.ctx, messagesOf("a")) }},
		"purge":   {"", func(c *Client) error { return failure(c.Sweeper(n.ctx, q, model.Purge)) }},
		"keys":    {"", func(c *Client) error { return failure(c.Admin().AccessRules(n.ctx, "q")) }},
	} {
		for _, rule := range []string{"send", "listen", "q/manage", "other/manage"} {
			err := test.call(n.as(rule).Client)
			if allowed := rule == test.right || rule == "q/manage"; allowed && err != nil || !allowed && !HasCode(err, Unauthorized) {
				t.Errorf("%s with the rule %s gave %v", name, rule, err)
			}
		}
	}
}

func TestAClientWithoutTheRightCannotTellWhatExistsOrWriteToTheLog(t *testing.T) {
	n := startNode(t, "q", "other")
	n.addRule("other", "manage", model.AllRights)
	stranger, neighbour := n.broker.Connect(Peer{}), n.as("other/manage")
	barriers := n.group.barriers.Load()
	for _, name := range []string{"q", "missing"} {
		n.expectCode(stranger.FindAfterBarrier(n.ctx, model.Path{Name: name}), Unauthorized)
		n.expectCode(neighbour.FindWithBarrierIfRefused(n.ctx, model.Path{Name: name}), Unauthorized)
	}
	if barriers, catchUps := n.group.barriers.Load()-barriers, n.group.catchUps.Load(); barriers != 0 || catchUps != 2 {
		t.Errorf("four refusals took %d barriers and %d catch-ups, and only the neighbour's two should catch up", barriers, catchUps)
	}
}

func TestAKeyForOneQueueCannotForwardToAnother(t *testing.T) {
	n := startNode(t, "q", "other")
	n.addRule("q", "manage", model.AllRights)
	_, err := n.as("q/manage").Admin().UpdateEntity(n.ctx, model.Path{Name: "q"}, func(info *model.EntityInfo) error {
		info.Settings.ForwardTo = "other"
		return nil
	})
	n.expectCode(err, Unauthorized)
}

func TestARightThatIsTakenAwayEndsOnlyWhatNeedsIt(t *testing.T) {
	n := startNode(t, "q")
	n.addRule("", "app", model.SendRight|model.ListenRight)
	app := n.as("app")
	r, s, transaction := app.open("q", ReceiverOptions{}, 1), app.sender("q"), app.begin()
	n.must(transaction.Send(n.ctx, s, messagesOf("late")))
	n.must(n.Admin().ChangeAccessRules(n.ctx, "", func(rules []model.AccessRule) ([]model.AccessRule, error) {
		rules[model.FindAccessRule(rules, "app")].Rights = model.ListenRight
		return rules, nil
	}))
	n.until("the sender is closed", s.Closed)
	n.expectCode(transaction.Commit(n.ctx), Unauthorized)
	n.send("q", "a")
	n.must(r.complete(r.expect("a")))
}

func TestAnIdleDeletionIsAudited(t *testing.T) {
	n := startNode(t)
	n.create(model.Queue, "idle", func(s *model.Settings) { s.AutoDeleteOnIdle = 5 * message.Minute })
	n.send("idle", "a", "b")
	n.group.advance(message.Hour)
	n.sync()
	n.until("the queue is deleted", func() bool { return HasCode(n.FindAfterBarrier(n.ctx, model.Path{Name: "idle"}), model.NotFound) })
	n.sync()
	if log := n.log.String(); strings.Count(log, "msg=audit action=auto-delete target=idle messages=2") != 1 {
		t.Errorf("the log should have one line on the deletion:\n%s", log)
	}
}
