package atom

import (
	"net/http"
	"strings"

	"raftbus/broker"
	"raftbus/broker/entities"
	"raftbus/fsm/filter"
	"raftbus/fsm/model"
)

// entityEntry spells the name as path does.
func (c *call) entityEntry(info *model.EntityInfo, path model.Path) entry {
	e := entry{
		path: path.String(), title: path.Subscription, created: info.CreatedAt, updated: info.UpdatedAt,
		content: func(w *writer) { w.entity(info, c.sdk.settings(&info.Settings), apiVersion(c.request)) },
	}
	if info.Kind != model.Subscription {
		e.title, e.author = path.Name, c.namespaceName()
	}
	return e
}

func (c *call) listEntities(kind model.Kind) error {
	return list(c, kind.String()+"s", func(skip, most int) ([]model.EntityInfo, error) {
		page, err := c.client.Admin().Entities(c.request.Context(), kind, c.path.Name, skip, most)
		if broker.HasCode(err, model.NotFound) {
			// To Service Bus, a missing topic has no subscriptions.
			return nil, nil
		}
		return page, err
	}, func(info *model.EntityInfo) entry {
		if kind == model.Subscription {
			return c.entityEntry(info, model.Path{Name: c.path.Name, Subscription: info.Path.Subscription})
		}
		// Service Bus lists queues and topics in lower case.
		return c.entityEntry(info, model.Path{Name: strings.ToLower(info.Path.Name)})
	})
}

func (c *call) getEntity() error {
	ctx := c.request.Context()
	info, err := c.client.Admin().Entity(ctx, c.path)
	if err == nil {
		sendEntry(c.response, c.request, http.StatusOK, c.entityEntry(&info, c.path))
		return nil
	}
	// Whoever may send or listen there can learn that there is no such entity, as they would by trying.
	if c.resource == queueOrTopic && (broker.HasCode(err, model.NotFound) ||
		broker.HasCode(err, broker.Unauthorized) && broker.HasCode(c.client.FindAfterBarrier(ctx, c.path), model.NotFound)) {
		sendFeed(c.response, c.response, c.request, missingTitle, page{top: defaultPageSize}, nil)
		return nil
	}
	return err
}

func (c *call) deleteEntity() error {
	return c.client.Admin().DeleteEntity(c.request.Context(), c.path, nil)
}

func (c *call) putEntity() error {
	expected, kind := []string{descriptionName(model.Subscription)}, model.Subscription
	if c.resource == queueOrTopic {
		expected, kind = []string{descriptionName(model.Queue), descriptionName(model.Topic)}, model.Queue
	}
	description, err := c.readBody(expected...)
	if err != nil {
		return err
	}
	if description.name() == descriptionName(model.Topic) {
		kind = model.Topic
	}
	c.authenticateTargets(description)
	store := c.create
	if c.updates() {
		store = c.update
	}
	info, err := store(kind, description)
	if err == nil {
		c.sendStored(c.entityEntry(&info, c.path))
	}
	return err
}

// authenticateTargets takes the tokens that SDKs add for forwarding targets.
func (c *call) authenticateTargets(description *element) {
	for _, pair := range [...]struct{ setting, header string }{
		{"ForwardTo", "ServiceBusSupplementaryAuthorization"},
		{"ForwardDeadLetteredMessagesTo", "ServiceBusDlqSupplementaryAuthorization"},
	} {
		if target, token := description.child(pair.setting).text(), c.request.Header.Get(pair.header); target != "" && token != "" {
			// A bad token adds no right, and the broker refuses the change if that right is needed.
			_ = c.client.Credentials.AddToken(c.request.Context(), "/"+model.ForwardTarget(target), token)
		}
	}
}

func (c *call) create(kind model.Kind, description *element) (model.EntityInfo, error) {
	definition := model.Definition{Kind: kind, Path: c.path, Settings: model.DefaultSettings(c.tier)}
	if err := readSettings(description, kind, &definition.Settings); err != nil {
		return model.EntityInfo{}, BadRequest(err)
	}
	if err := definition.Settings.CheckAzureLimits(nil); err != nil {
		return model.EntityInfo{}, err
	}
	neverIdleOnceForwarding(&definition.Settings, new(model.Settings))
	definition.Settings.AccessRules = entities.FillKeys(definition.Settings.AccessRules, nil)
	if first := description.child("DefaultRuleDescription"); first != nil {
		rule, err := c.readRule(first)
		if err != nil {
			return model.EntityInfo{}, BadRequest(err)
		}
		definition.Rules = []filter.Rule{rule}
	}
	return c.client.Admin().CreateEntity(c.request.Context(), definition)
}

func (c *call) update(kind model.Kind, description *element) (model.EntityInfo, error) {
	return c.client.Admin().UpdateEntity(c.request.Context(), c.path, func(current *model.EntityInfo) (err error) {
		if current.Kind != kind {
			return model.Errorf(model.InvalidArgument, "'%s' is a %s, so it cannot be updated as a %s.", c.path, current.Kind, kind)
		}
		if current.Settings, err = updatedSettings(description, current, c.tier, c.sdk); err != nil {
			return BadRequest(err)
		}
		return nil
	})
}
