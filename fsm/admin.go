package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/filter"
	"raftbus/fsm/text"
)

// Definition describes an entity to create.
type Definition struct {
	Kind     Kind
	Path     Path
	Settings Settings
	// Rules are a subscription's first rules. With none it gets $Default, which takes every message.
	Rules []filter.Rule
}

// Check refuses a definition that is wrong in itself, whatever entities exist.
func (d *Definition) Check(tier Tier) *Error {
	_, err := d.compile(tier)
	return err
}

func (d *Definition) compile(tier Tier) ([]*filter.Compiled, *Error) {
	if err := d.Path.Check(d.Kind); err != nil {
		return nil, err
	}
	if err := d.Settings.Check(d.Kind, tier); err != nil {
		return nil, err
	}
	if err := checkNotOwnTarget(d.Path, &d.Settings); err != nil {
		return nil, err
	}
	rules := d.Rules
	switch {
	case d.Kind != Subscription && len(rules) > 0:
		return nil, Errorf(InvalidArgument, "Only a subscription has rules.")
	case d.Kind == Subscription && len(rules) == 0:
		rules = []filter.Rule{{Name: filter.DefaultRuleName, Kind: filter.True}}
	}
	return compileRules(rules)
}

func checkNotOwnTarget(path Path, s *Settings) *Error {
	if own := text.ToLower(path.String()); ForwardTarget(s.ForwardTo) == own || ForwardTarget(s.ForwardDeadLetteredMessagesTo) == own {
		return Errorf(InvalidArgument, "'%s' cannot forward messages to itself (ForwardTo, ForwardDeadLetteredMessagesTo).", path)
	}
	return nil
}

// checkTargets refuses a forwarding target that is newly set and does not exist.
func (m *Machine) checkTargets(s, previous *Settings) *Error {
	for _, pair := range [...][2]string{
		{s.ForwardTo, previous.ForwardTo},
		{s.ForwardDeadLetteredMessagesTo, previous.ForwardDeadLetteredMessagesTo},
	} {
		if target := ForwardTarget(pair[0]); pair[0] != "" && target != ForwardTarget(pair[1]) && m.lookup(Path{Name: target}) == nil {
			return Errorf(InvalidArgument, "The messaging entity '%s' could not be found, so messages cannot be forwarded to it. Create that queue or topic first.", target)
		}
	}
	return nil
}

// CreateEntity creates a queue, topic or subscription. Result.Value is its EntityInfo.
type CreateEntity struct {
	Definition
	// AnyTarget allows forwarding to an entity that does not exist yet, so that a file can be applied in any order.
	AnyTarget bool
	// Unless names a cluster value. If that is set, the command does nothing and its Value is nil.
	Unless string
}

func codePath(c *codec.Coder, p *Path) {
	codec.String(c, &p.Name)
	codec.String(c, &p.Subscription)
	codec.Enum(c, &p.Sub, TransferDeadLetterQueue)
}

func (create *CreateEntity) code(c *codec.Coder) {
	codec.Enum(c, &create.Kind, Subscription)
	codePath(c, &create.Path)
	create.Settings.code(c)
	codec.List(c, &create.Rules, filter.CodeRule)
	codec.Bool(c, &create.AnyTarget)
	codec.String(c, &create.Unless)
}

func (create *CreateEntity) apply(m *Machine, _ *lease) Result {
	if create.Unless != "" && m.values[create.Unless] != nil {
		return Result{}
	}
	rules, err := create.compile(m.namespace.Tier)
	if err != nil {
		return refuse(err)
	}
	facts := entityFacts{id: m.lastEntity + 1, kind: create.Kind, name: create.Path.Name, revision: 1, createdAt: m.now, updatedAt: m.now}
	if m.lookup(create.Path) != nil {
		return refuse(Errorf(AlreadyExists, "The messaging entity '%s' already exists.", create.Path))
	}
	if create.Kind == Subscription {
		topic := m.named(0, Topic, create.Path.Name)
		if err := checkRoomForSubscription(topic, create.Path, rules); err != nil {
			return refuse(err)
		}
		facts.name, facts.parentID = create.Path.Subscription, topic.id
	} else if most := m.namespace.Tier.MaxQueuesAndTopics(); m.topLevelCount >= most {
		return refuse(Errorf(QuotaExceeded, "The namespace already has the maximum of %d queues and topics.", most))
	}
	if err := m.checkTargets(&create.Settings, &Settings{}); err != nil && !create.AnyTarget {
		return refuse(err)
	}
	m.lastEntity++
	facts.settings = create.Settings
	facts.settings.AccessRules = m.stampAccessRules(create.Settings.AccessRules, nil)
	e := m.install(facts)
	for _, rule := range rules {
		rule.Rule.CreatedAt = m.now
		m.addRule(e, rule)
	}
	m.armIdleCheck(e)
	return Result{Value: m.describe(e)}
}

func checkRoomForSubscription(topic *entity, path Path, rules []*filter.Compiled) *Error {
	switch {
	case topic == nil:
		return EntityNotFound(path.Name)
	case topic.subscriptions >= MaxSubscriptions:
		return Errorf(QuotaExceeded, "The topic '%s' already has the maximum of %d subscriptions.", topic.name, MaxSubscriptions)
	default:
		return checkRoomForRules(topic, rules, nil)
	}
}

// UpdateEntity replaces an entity's settings, if they are still at Revision.
// No message or lock is lost. Result.Value is the EntityInfo.
type UpdateEntity struct {
	Entity   EntityID
	Revision uint64
	Settings Settings
}

func (u *UpdateEntity) code(c *codec.Coder) {
	codec.Uint(c, &u.Entity)
	codec.Uint(c, &u.Revision)
	u.Settings.code(c)
}

func (u *UpdateEntity) check(m *Machine, e *entity) *Error {
	if e == nil {
		return ErrEntityDeleted
	}
	if e.revision != u.Revision {
		return Errorf(Conflict, "'%s' was changed by another request.", e.path())
	}
	return firstError(
		u.Settings.CheckChange(e.kind, &e.settings),
		u.Settings.Check(e.kind, m.namespace.Tier),
		checkNotOwnTarget(e.path(), &u.Settings),
		m.checkTargets(&u.Settings, &e.settings),
	)
}

func firstError(errs ...*Error) *Error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *UpdateEntity) apply(m *Machine, _ *lease) Result {
	e := m.live(u.Entity)
	if err := u.check(m, e); err != nil {
		return refuse(err)
	}
	u.Settings.AccessRules = m.stampAccessRules(u.Settings.AccessRules, e.settings.AccessRules)
	m.countEntity(e, -1)
	m.charge(e, -e.memoryBytes())
	e.settings, e.updatedAt = u.Settings, m.now
	m.charge(e, e.memoryBytes())
	m.countEntity(e, 1)
	e.revision++
	// An update is no access: updatedAt keeps the entity from going idle. For a topic, all that its subscriptions do is one.
	if e.parent != nil {
		m.touch(e.parent)
	}
	m.armIdleCheck(e)
	for _, r := range sortedValues(e.receivers) {
		if err := r.queue.checkReceivable(); err != nil {
			m.closeReceiver(r, err)
		}
	}
	m.markQueue(&e.queues[Main])
	m.markQueue(&e.queues[DeadLetterQueue])
	m.effects.Changed = append(m.effects.Changed, e.id)
	return Result{Value: m.describe(e)}
}

// DeleteEntity deletes an entity with its messages, and a topic with its subscriptions. The name is free at once.
type DeleteEntity struct{ Entity EntityID }

func (d *DeleteEntity) code(c *codec.Coder) { codec.Uint(c, &d.Entity) }

func (d *DeleteEntity) apply(m *Machine, _ *lease) Result {
	e := m.live(d.Entity)
	if e == nil {
		return refuse(ErrEntityDeleted)
	}
	m.deleteEntity(e)
	return Result{}
}
