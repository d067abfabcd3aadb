package fsm

import (
	"crypto/sha256"
	"encoding/hex"

	"raftbus/fsm/codec"
	"raftbus/fsm/filter"
	"raftbus/fsm/model"
)

// RuleETag stands for a rule's filter and action. A change that carries it is refused if the rule
// says anything else by then, so that one person's edit cannot silently undo another's.
func RuleETag(rule filter.Rule) string {
	rule.Name, rule.CreatedAt = "", 0
	c := codec.Encoder(nil)
	c.SetVersion(Version2)
	filter.CodeRule(c, &rule)
	digest := sha256.Sum256(c.Buffer())
	return hex.EncodeToString(digest[:12])
}

// CheckRuleETag refuses a rule that is not as it was when etag was read. An empty etag accepts any.
func CheckRuleETag(rule *filter.Rule, etag string) *model.Error {
	if etag != "" && etag != RuleETag(*rule) {
		return model.Errorf(model.Conflict, "The rule '%s' was changed by another request since it was read. It was left as it is.", rule.Name)
	}
	return nil
}

// checkUnchanged is CheckRuleETag for a rule that may not exist, with its work counted.
func (m *Machine) checkUnchanged(rule *filter.Compiled, etag string) *model.Error {
	if rule == nil || etag == "" {
		return nil
	}
	m.spend(entityWork + byteWork*int(rule.MemoryBytes()))
	return CheckRuleETag(&rule.Rule, etag)
}
