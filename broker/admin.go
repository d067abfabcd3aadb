package broker

import (
	"context"
	"errors"

	"raftbus/fsm"
	"raftbus/fsm/filter"
)

const (
	// MaxPage bounds one page of any listing.
	MaxPage = 1_000
	// MaxDefinitionBytes bounds a management command, since it cannot be staged.
	MaxDefinitionBytes = 1 << 20
	// maxConflicts is how often a change starts again because another got in first.
	maxConflicts = 100
)

// manage runs a management command and audits it.
func (c *Client) manage(ctx context.Context, action, target string, command fsm.Command) (any, error) {
	if size := len(fsm.AppendCommand(nil, command)); size > MaxDefinitionBytes {
		return nil, fsm.Errorf(fsm.QuotaExceeded, "The request takes %d bytes, above the limit of %d for one change. Add rules one at a time.", size, MaxDefinitionBytes)
	}
	value, err := c.do(ctx, command)
	if create, isCreate := command.(*fsm.CreateEntity); err == nil && (!isCreate || create.Unless == "" || value != nil) {
		c.Audit(action, target)
	}
	return value, err
}

// retryConflicts repeats a read-modify-write.
func retryConflicts(attempt func() error) (err error) {
	for range maxConflicts {
		if err = attempt(); !HasCode(err, fsm.Conflict) {
			break
		}
	}
	return err
}

// Namespace needs the Manage right on the namespace. It includes the access rules with their keys.
func (c *Client) Namespace(ctx context.Context) (fsm.Namespace, error) {
	if err := c.check(ctx, fsm.Path{}, fsm.ManageRight); err != nil {
		return fsm.Namespace{}, err
	}
	return c.broker.state.namespace(), nil
}

// CreateEntity needs the Manage right on the new entity's path and on its forwarding targets.
// With create.Unless set, the EntityInfo may be zero.
func (c *Client) CreateEntity(ctx context.Context, create fsm.CreateEntity) (fsm.EntityInfo, error) {
	err := errors.Join(c.check(ctx, create.Path, fsm.ManageRight), c.authorizeTargets(&create.Settings, &fsm.Settings{}))
	if err != nil {
		return fsm.EntityInfo{}, AsError(err)
	}
	if err := create.Check(c.broker.Tier()); err != nil {
		return fsm.EntityInfo{}, err
	}
	return as[fsm.EntityInfo](c.manage(ctx, "create", create.Path.String(), &create))
}

// authorizeTargets keeps a key for one entity from sending to another by way of forwarding. For an SDK's
// supplementary authorization header, call PutToken with the target as the audience first.
func (c *Client) authorizeTargets(settings, previous *fsm.Settings) error {
	for _, pair := range [...][2]string{
		{settings.ForwardTo, previous.ForwardTo},
		{settings.ForwardDeadLetteredMessagesTo, previous.ForwardDeadLetteredMessagesTo},
	} {
		if target := fsm.ForwardTarget(pair[0]); target != "" && target != fsm.ForwardTarget(pair[1]) {
			if err := c.authorize(fsm.Path{Name: target}, fsm.ManageRight, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// Entity needs the Manage right. Its Settings include the entity's keys.
func (c *Client) Entity(ctx context.Context, path fsm.Path) (fsm.EntityInfo, error) {
	return c.resolveWhole(ctx, path.Entity(), fsm.ManageRight)
}

// UpdateEntity has change edit the current Settings of the info that it is given, and stores them. change
// runs again if another update gets in first, and its error is returned as it is. It needs the Manage right.
func (c *Client) UpdateEntity(ctx context.Context, path fsm.Path, change func(*fsm.EntityInfo) error) (updated fsm.EntityInfo, err error) {
	err = retryConflicts(func() error {
		info, err := c.Entity(ctx, path)
		if err != nil {
			return err
		}
		edited := info
		if err := change(&edited); err != nil {
			return err
		}
		if err := c.authorizeTargets(&edited.Settings, &info.Settings); err != nil {
			return err
		}
		if err := edited.Settings.CheckChange(info.Kind, &info.Settings); err != nil {
			return err
		}
		if err := edited.Settings.Check(info.Kind, c.broker.Tier()); err != nil {
			return err
		}
		command := &fsm.UpdateEntity{Entity: info.ID, Revision: info.Revision, Settings: edited.Settings}
		updated, err = as[fsm.EntityInfo](c.manage(ctx, "update", info.Path.String(), command))
		return err
	})
	return updated, err
}

// DeleteEntity deletes an entity with all its messages. With confirmed, it refuses one that
// is not the entity that was counted, or that holds more by now. It needs the Manage right.
func (c *Client) DeleteEntity(ctx context.Context, path fsm.Path, confirmed *Contents) error {
	if path.Sub != fsm.Main {
		return fsm.Errorf(fsm.NotAllowed, "A dead-letter queue cannot be deleted. Purge it instead.")
	}
	info, err := c.Entity(ctx, path)
	if err == nil && confirmed != nil {
		err = c.broker.state.contents(&info).checkWithin(confirmed, path)
	}
	if err == nil {
		_, err = c.manage(ctx, "delete", info.Path.String(), &fsm.DeleteEntity{Entity: info.ID})
	}
	return err
}

// Entities lists a page of the queues or topics, or of topic's subscriptions, by name.
// A page holds at most 1,000. It needs the Manage right on the namespace, or on the topic.
func (c *Client) Entities(ctx context.Context, kind fsm.Kind, topic string, skip, most int) (page []fsm.EntityInfo, err error) {
	var parent fsm.EntityInfo
	if kind != fsm.Subscription {
		err = c.check(ctx, fsm.Path{}, fsm.ManageRight)
	} else if parent, err = c.Entity(ctx, fsm.Path{Name: topic}); err == nil && parent.Kind != fsm.Topic {
		err = fsm.EntityNotFound(topic)
	}
	if err == nil {
		err = c.broker.wholeViews.view(ctx, parent.ID, func(m *fsm.Machine) { page = m.Entities(kind, parent.ID, skip, min(most, MaxPage)) })
	}
	return page, err
}

// resolveRules finds a subscription. As on Service Bus, its receivers may manage its rules over AMQP.
func (c *Client) resolveRules(ctx context.Context, path fsm.Path) (fsm.EntityID, error) {
	right := fsm.ManageRight
	if c.peer.Protocol == AMQP {
		right = fsm.ListenRight
	}
	info, err := c.resolve(ctx, path, right)
	if err == nil && (info.Kind != fsm.Subscription || path.Sub != fsm.Main) {
		err = fsm.Errorf(fsm.NotAllowed, "'%s' is not a subscription, so it has no rules.", path)
	}
	return info.ID, err
}

// PutRule adds a rule, or with replace changes one that exists. Rules need the Manage right, or over AMQP the Listen right.
func (c *Client) PutRule(ctx context.Context, subscription fsm.Path, rule filter.Rule, replace bool) (filter.Rule, error) {
	id, err := c.resolveRules(ctx, subscription)
	if err != nil {
		return filter.Rule{}, err
	}
	if _, err := filter.Compile(rule); err != nil {
		return filter.Rule{}, fsm.Errorf(fsm.InvalidArgument, "%s", err)
	}
	command := &fsm.PutRule{Subscription: id, Rule: rule, Replace: replace}
	return as[filter.Rule](c.manage(ctx, "put rule", subscription.String()+"/Rules/"+rule.Name, command))
}

// DeleteRule removes a rule.
func (c *Client) DeleteRule(ctx context.Context, subscription fsm.Path, name string) error {
	id, err := c.resolveRules(ctx, subscription)
	if err == nil {
		_, err = c.manage(ctx, "delete rule", subscription.String()+"/Rules/"+name, &fsm.DeleteRule{Subscription: id, Name: name})
	}
	return err
}

// Rule finds one rule.
func (c *Client) Rule(ctx context.Context, subscription fsm.Path, name string) (rule filter.Rule, err error) {
	id, err := c.resolveRules(ctx, subscription)
	if err != nil {
		return rule, err
	}
	rule, found := c.broker.state.rule(id, name)
	if !found {
		return rule, fsm.RuleNotFound(subscription, name)
	}
	return rule, nil
}

// Rules lists a page of at most 1,000 rules, by name.
func (c *Client) Rules(ctx context.Context, subscription fsm.Path, skip, most int) (page []filter.Rule, err error) {
	id, err := c.resolveRules(ctx, subscription)
	if err == nil {
		page = c.broker.state.rules(id, skip, min(most, MaxPage))
	}
	return page, err
}
