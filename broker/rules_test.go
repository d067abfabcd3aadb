package broker

import (
	"testing"

	"raftbus/fsm"
	"raftbus/fsm/filter"
	"raftbus/fsm/model"
)

// Version 1 cannot carry an etag in its commands, and rules must still be editable there.
func TestAnOutdatedETagChangesNoRuleAtAnyVersion(t *testing.T) {
	for _, version := range []uint32{fsm.Version1, fsm.SupportedVersion} {
		n := startNodeAt(t, version)
		n.create(model.Topic, "t", func(*model.Settings) {})
		n.create(model.Subscription, "t/Subscriptions/s", func(*model.Settings) {})
		rules := n.Rules(model.ParsePath("t/Subscriptions/s"))
		read, err := rules.Get(n.ctx, filter.DefaultRuleName)
		n.must(err)
		asRead := rules.IfUnchanged(fsm.RuleETag(read))

		stored, err := asRead.Put(n.ctx, filter.Rule{Name: read.Name, Kind: filter.SQL, Expression: "a = 1"}, true)
		n.must(err)
		_, err = asRead.Put(n.ctx, filter.Rule{Name: read.Name, Kind: filter.False}, true)
		n.expectCode(err, model.Conflict)
		n.expectCode(asRead.Delete(n.ctx, read.Name), model.Conflict)
		n.must(rules.IfUnchanged(fsm.RuleETag(stored)).Delete(n.ctx, read.Name))
		n.expectCode(asRead.Delete(n.ctx, read.Name), model.NotFound)
	}
}
