package fsm

import (
	"bytes"
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// Rights is a set of the rights that an access rule gives.
type Rights uint8

// The rights of Service Bus. ManageRight includes the other two.
const (
	SendRight Rights = 1 << iota
	ListenRight
	ManageRight
	AllRights = SendRight | ListenRight | ManageRight
)

// Allow reports whether r has at least one of the wanted rights.
func (r Rights) Allow(wanted Rights) bool { return r&(wanted|ManageRight) != 0 }

// Names lists the rights as Service Bus spells them.
func (r Rights) Names() []string {
	var names []string
	for bit, name := range [...]string{"Send", "Listen", "Manage"} {
		if r&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// RootRuleName is the access rule that every namespace has.
const RootRuleName = "RootManageSharedAccessKey"

// AccessRule is a shared access rule of the namespace, a queue or a topic.
type AccessRule struct {
	Name                     string
	Rights                   Rights
	PrimaryKey, SecondaryKey string
	CreatedAt, ModifiedAt    message.Time
}

func codeAccessRule(c *codec.Coder, r *AccessRule) {
	codec.String(c, &r.Name)
	codec.Enum(c, &r.Rights, AllRights)
	codec.String(c, &r.PrimaryKey)
	codec.String(c, &r.SecondaryKey)
	codec.Int(c, &r.CreatedAt)
	codec.Int(c, &r.ModifiedAt)
}

// FindAccessRule returns the position of the rule with that name, or -1. Names ignore case.
func FindAccessRule(rules []AccessRule, name string) int {
	return slices.IndexFunc(rules, func(rule AccessRule) bool { return text.EqualFold(rule.Name, name) })
}

// placesOf is FindAccessRule for many names, by their folded form.
func placesOf(rules []AccessRule) map[string]int {
	places := make(map[string]int, len(rules))
	for i, rule := range slices.Backward(rules) {
		places[text.Fold(rule.Name)] = i
	}
	return places
}

func checkAccessRules(rules []AccessRule, most int) *Error {
	const longestKey, longestName = 256, 256
	if len(rules) > most {
		return Errorf(QuotaExceeded, "There can be at most %d AuthorizationRules here.", most)
	}
	places := placesOf(rules)
	for i, rule := range rules {
		if err := checkName("access rule", rule.Name, longestName, "._-~"); err != nil {
			return err
		}
		switch {
		case places[text.Fold(rule.Name)] != i:
			return Errorf(AlreadyExists, "The access rule '%s' already exists.", rule.Name)
		case rule.Rights == 0 || rule.Rights > AllRights:
			return Errorf(InvalidArgument, "The access rule '%s' needs at least one of the rights Send, Listen and Manage.", rule.Name)
		case rule.PrimaryKey == "" || rule.SecondaryKey == "" || max(len(rule.PrimaryKey), len(rule.SecondaryKey)) > longestKey:
			return Errorf(InvalidArgument, "The access rule '%s' needs two keys of 1 to %d characters.", rule.Name, longestKey)
		}
	}
	return nil
}

// stampAccessRules sets the times of rules that are new or differ from their previous form.
func (m *Machine) stampAccessRules(rules, previous []AccessRule) []AccessRule {
	rules = slices.Clone(rules)
	places := placesOf(previous)
	m.spend(entityWork * len(rules))
	for i := range rules {
		rule := &rules[i]
		at, existed := places[text.Fold(rule.Name)]
		if !existed {
			rule.CreatedAt, rule.ModifiedAt = m.now, m.now
			continue
		}
		rule.CreatedAt, rule.ModifiedAt = previous[at].CreatedAt, previous[at].ModifiedAt
		if *rule != previous[at] {
			rule.ModifiedAt = m.now
		}
	}
	m.effects.AccessChanged = m.effects.AccessChanged || !slices.Equal(rules, previous)
	return rules
}

// Namespace is what all entities share. Its Revision is zero until Initialize.
type Namespace struct {
	Tier                 Tier
	CreatedAt, UpdatedAt message.Time
	Revision             uint64
	// AccessRules is shared between copies: replace it, never change it in place.
	AccessRules []AccessRule
}

func (n *Namespace) code(c *codec.Coder) {
	codec.Enum(c, &n.Tier, Standard)
	codec.Int(c, &n.CreatedAt)
	codec.Int(c, &n.UpdatedAt)
	codec.Uint(c, &n.Revision)
	codec.List(c, &n.AccessRules, codeAccessRule)
}

// Namespace returns the namespace's settings.
func (m *Machine) Namespace() Namespace { return m.namespace }

// Initialize gives a new namespace its tier and root rule. Only the first one has an effect.
type Initialize struct {
	Tier                     Tier
	PrimaryKey, SecondaryKey string
	// Seed is random. It keeps the lock tokens and generated ids of two clusters apart.
	Seed uint64
}

func (i *Initialize) code(c *codec.Coder) {
	codec.Enum(c, &i.Tier, Standard)
	codec.String(c, &i.PrimaryKey)
	codec.String(c, &i.SecondaryKey)
	codec.Uint(c, &i.Seed)
}

func (i *Initialize) apply(m *Machine, _ *lease) Result {
	if m.namespace.Revision > 0 {
		return Result{}
	}
	root := AccessRule{Name: RootRuleName, Rights: AllRights, PrimaryKey: i.PrimaryKey, SecondaryKey: i.SecondaryKey}
	if result := (&SetAccessRules{Rules: []AccessRule{root}}).apply(m, nil); result.Err != nil {
		return result
	}
	m.namespace.Tier, m.namespace.CreatedAt, m.seed = i.Tier, m.now, i.Seed
	m.lastLock += i.Seed >> 24
	return Result{}
}

// SetAccessRules replaces the namespace's rules, if they are still at Revision.
type SetAccessRules struct {
	Revision uint64
	Rules    []AccessRule
}

func (s *SetAccessRules) code(c *codec.Coder) {
	codec.Uint(c, &s.Revision)
	codec.List(c, &s.Rules, codeAccessRule)
}

func (s *SetAccessRules) apply(m *Machine, _ *lease) Result {
	if s.Revision != m.namespace.Revision {
		return refuse(Errorf(Conflict, "The access rules were changed by another request."))
	}
	if err := checkAccessRules(s.Rules, maxNamespaceAccessRules); err != nil {
		return refuse(err)
	}
	if root := FindAccessRule(s.Rules, RootRuleName); root < 0 || s.Rules[root].Rights&ManageRight == 0 {
		return refuse(Errorf(NotAllowed, "The rule %s must exist and keep the Manage right. Regenerate its keys instead.", RootRuleName))
	}
	m.namespace.AccessRules = m.stampAccessRules(s.Rules, m.namespace.AccessRules)
	m.namespace.UpdatedAt = m.now
	m.namespace.Revision++
	return Result{}
}

// SetClusterValue writes to a small replicated store for facts that belong to no entity.
// An empty Value deletes. Result.Value is the []byte stored afterwards, also on a Conflict.
type SetClusterValue struct {
	Key   string
	Value []byte
	// With Conditional, the write happens only if the stored value equals Expect.
	Conditional bool
	Expect      []byte
}

func (s *SetClusterValue) code(c *codec.Coder) {
	codec.String(c, &s.Key)
	codec.Bytes(c, &s.Value)
	codec.Bool(c, &s.Conditional)
	codec.Bytes(c, &s.Expect)
}

func (s *SetClusterValue) apply(m *Machine, _ *lease) Result {
	if stored := m.values[s.Key]; s.Conditional && !bytes.Equal(stored, s.Expect) {
		return Result{Err: Errorf(Conflict, "The value %s was changed by another request.", text.Quote(s.Key)), Value: stored}
	}
	if len(s.Value) == 0 {
		delete(m.values, s.Key)
	} else {
		m.values[s.Key] = bytes.Clone(s.Value)
	}
	return Result{Value: m.values[s.Key]}
}

// ClusterValue reads what SetClusterValue stored, or nil. The caller must not change it.
func (m *Machine) ClusterValue(key string) []byte { return m.values[key] }
