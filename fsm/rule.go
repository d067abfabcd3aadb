package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/filter"
	"raftbus/fsm/text"
)

type ruleRow struct {
	subscription EntityID
	lower        string
	rule         *filter.Compiled
}

func ruleLess(a, b ruleRow) bool {
	return a.subscription < b.subscription || a.subscription == b.subscription && a.lower < b.lower
}

func ruleKey(subscription EntityID, name string) ruleRow {
	return ruleRow{subscription: subscription, lower: text.ToLower(name)}
}

func checkRuleNames(rules []filter.Rule) *Error {
	names := make(map[string]bool, len(rules))
	for _, rule := range rules {
		if err := CheckRuleName(rule.Name); err != nil {
			return err
		}
		if names[text.ToLower(rule.Name)] {
			return Errorf(InvalidArgument, "The rule '%s' is given twice.", rule.Name)
		}
		names[text.ToLower(rule.Name)] = true
	}
	return nil
}

func compileRule(rule filter.Rule) (*filter.Compiled, *Error) {
	compiled, err := filter.Compile(rule)
	if err != nil {
		return nil, Errorf(InvalidArgument, "%s (rule '%s')", err, rule.Name)
	}
	return compiled, nil
}

func (m *Machine) compileRule(rule filter.Rule) (*filter.Compiled, *Error) {
	m.work += filter.CompileWork(&rule)
	return compileRule(rule)
}

func checkRoomForRules(topic *entity, added []filter.Rule, replaced *filter.Compiled) *Error {
	sql, correlation := topic.index.Counts()
	count := func(rule *filter.Rule, change int) {
		if rule.Kind == filter.Correlation {
			correlation += change
		} else {
			sql += change
		}
	}
	for i := range added {
		count(&added[i], 1)
	}
	if replaced != nil {
		count(&replaced.Rule, -1)
	}
	if sql > MaxSQLFilters || correlation > MaxCorrelationFilters {
		return Errorf(QuotaExceeded, "The topic '%s' can have at most %d SQL filters and %d correlation filters.",
			topic.name, MaxSQLFilters, MaxCorrelationFilters)
	}
	return nil
}

func (m *Machine) addRule(subscription *entity, rule *filter.Compiled) {
	row := ruleKey(subscription.id, rule.Rule.Name)
	row.rule = rule
	m.rules.Set(row)
	m.charge(subscription, rule.MemoryBytes())
	subscription.parent.index.Add(uint32(subscription.id), rule)
}

func (m *Machine) removeRule(subscription *entity, row ruleRow) {
	m.rules.Delete(row)
	m.spend(entityWork + int(row.rule.MemoryBytes())/2)
	m.charge(subscription, -row.rule.MemoryBytes())
	subscription.parent.index.Remove(uint32(subscription.id), row.rule)
}

func (m *Machine) ruleRows(subscription EntityID, skip, most int) []ruleRow {
	var rows []ruleRow
	ascendAfter(m.rules, ruleRow{subscription: subscription}, skip, func(row ruleRow) bool {
		if row.subscription != subscription || len(rows) >= most {
			return false
		}
		rows = append(rows, row)
		return true
	})
	return rows
}

// Rules lists a page of a subscription's rules, by name.
func (m *Machine) Rules(subscription EntityID, skip, most int) []filter.Rule {
	var rules []filter.Rule
	for _, row := range m.ruleRows(subscription, skip, most) {
		rules = append(rules, row.rule.Rule)
	}
	return rules
}

// Rule finds one rule of a subscription.
func (m *Machine) Rule(subscription EntityID, name string) (filter.Rule, bool) {
	if row, found := m.rules.Get(ruleKey(subscription, name)); found {
		return row.rule.Rule, true
	}
	return filter.Rule{}, false
}

func (m *Machine) liveSubscription(id EntityID) (*entity, *Error) {
	switch e := m.live(id); {
	case e == nil:
		return nil, ErrEntityDeleted
	case e.kind != Subscription:
		return nil, Errorf(NotAllowed, "'%s' is not a subscription, so it has no rules.", e.path())
	default:
		return e, nil
	}
}

// RuleNotFound is the refusal for a rule that a subscription does not have.
func RuleNotFound(subscription Path, name string) *Error {
	return EntityNotFound(subscription.String() + "/Rules/" + name)
}

// PutRule adds a rule, or with Replace changes one that exists. Result.Value is the filter.Rule as stored.
type PutRule struct {
	Subscription EntityID
	Rule         filter.Rule
	Replace      bool
}

func (p *PutRule) code(c *codec.Coder) {
	codec.Uint(c, &p.Subscription)
	filter.CodeRule(c, &p.Rule)
	codec.Bool(c, &p.Replace)
}

func (p *PutRule) apply(m *Machine, _ *lease) Result {
	e, err := m.liveSubscription(p.Subscription)
	if err != nil {
		return refuse(err)
	}
	old, exists := m.rules.Get(ruleKey(e.id, p.Rule.Name))
	switch {
	case exists && !p.Replace:
		return refuse(Errorf(AlreadyExists, "The messaging entity '%s/Rules/%s' already exists.", e.path(), p.Rule.Name))
	case !exists && p.Replace:
		return refuse(RuleNotFound(e.path(), p.Rule.Name))
	case exists:
		p.Rule.CreatedAt = old.rule.Rule.CreatedAt
	default:
		p.Rule.CreatedAt = m.now
	}
	if err := CheckRuleName(p.Rule.Name); err != nil {
		return refuse(err)
	}
	compiled, err := m.compileRule(p.Rule)
	if err == nil {
		err = checkRoomForRules(e.parent, []filter.Rule{p.Rule}, old.rule)
	}
	if err == nil && (!exists || compiled.MemoryBytes() > old.rule.MemoryBytes()) {
		err = m.checkMemory(e, compiled.MemoryBytes())
	}
	if err != nil {
		return refuse(err)
	}
	if exists {
		m.removeRule(e, old)
	}
	m.addRule(e, compiled)
	m.touch(e)
	return Result{Value: compiled.Rule}
}

// DeleteRule removes a rule. A subscription with no rules gets no messages.
type DeleteRule struct {
	Subscription EntityID
	Name         string
}

func (d *DeleteRule) code(c *codec.Coder) {
	codec.Uint(c, &d.Subscription)
	codec.String(c, &d.Name)
}

func (d *DeleteRule) apply(m *Machine, _ *lease) Result {
	e, err := m.liveSubscription(d.Subscription)
	if err != nil {
		return refuse(err)
	}
	row, exists := m.rules.Get(ruleKey(e.id, d.Name))
	if !exists {
		return refuse(RuleNotFound(e.path(), d.Name))
	}
	m.removeRule(e, row)
	return Result{}
}
