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
	if err := firstError(d.checkSettings(tier), checkRuleNames(d.Rules)); err != nil {
		return err
	}
	for _, rule := range d.Rules {
		if _, err := compileRule(rule); err != nil {
			return err
		}
	}
	return nil
}

func (d *Definition) checkSettings(tier Tier) *Error {
	err := firstError(d.Path.Check(d.Kind), d.Settings.Check(d.Kind, tier), checkNotOwnTarget(d.Path, &d.Settings))
	if err == nil && d.Kind != Subscription && len(d.Rules) > 0 {
		return Errorf(InvalidArgument, "Only a subscription has rules.")
	}
	return err
}

func (d *Definition) firstRules() []filter.Rule {
	if d.Kind == Subscription && len(d.Rules) == 0 {
		return []filter.Rule{{Name: filter.DefaultRuleName, Kind: filter.True}}
	}
	return d.Rules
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
	m.spend(entityWork)
	m.carryOut(&closingRefused{entity: e.id})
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
