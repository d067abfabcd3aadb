package broker

import (
	"context"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// NamespaceInfo is the namespace's tier and times, for a client with the Manage or the Monitor right on any part of it.
func (a Admin) NamespaceInfo(ctx context.Context) (model.Namespace, error) {
	if _, err := a.client.Credentials.ScopesAfterBarrier(ctx, model.Path{}, model.ReadingRights); err != nil {
		return model.Namespace{}, err
	}
	namespace := a.client.broker.state.namespace()
	return model.Namespace{Tier: namespace.Tier, CreatedAt: namespace.CreatedAt, UpdatedAt: namespace.UpdatedAt}, nil
}

func (a Admin) hideKeys(info *model.EntityInfo) {
	if info.Settings.AccessRules != nil && a.client.Credentials.CheckLocally(info.Path, model.ManageRight) != nil {
		info.Settings.AccessRules = nil
	}
}

// VisitEntities visits, as Entity would return them, all that the client may read.
func (a Admin) VisitEntities(ctx context.Context, visit func(*model.EntityInfo)) error {
	scopes, err := a.client.Credentials.ScopesAfterBarrier(ctx, model.Path{}, model.ReadingRights)
	if err != nil {
		return err
	}
	whole := scopes.Cover(model.Path{})
	a.client.broker.LocalEntities(func(info *model.EntityInfo) {
		if whole || scopes.Cover(info.Path) {
			a.hideKeys(info)
			visit(info)
		}
	})
	return nil
}

// Entities lists a page of the queues or topics, or of topic's subscriptions, by name. A page
// holds at most 1,000. It has, as Entity would return them, only those that the client may read.
func (a Admin) Entities(ctx context.Context, kind model.Kind, topic string, skip, most int) (page []model.EntityInfo, err error) {
	var parent model.EntityInfo
	if kind == model.Subscription {
		parent.Path.Name = topic
	}
	scopes, err := a.client.Credentials.ScopesAfterBarrier(ctx, parent.Path, model.ReadingRights)
	if err != nil {
		return nil, err
	}
	if kind == model.Subscription {
		var missing *Error
		if parent, missing = a.client.broker.state.lookup(parent.Path); missing != nil || parent.Kind != model.Topic {
			return nil, model.EntityNotFound(topic)
		}
	}
	read := func(skip, most int) (page []model.EntityInfo, err error) {
		err = a.client.broker.wholeViews.view(ctx, parent.ID, func(m *fsm.Machine) { page = m.Entities(kind, parent.ID, skip, most) })
		return page, err
	}
	if most = min(most, MaxPage); scopes.Cover(parent.Path) {
		page, err = read(skip, most)
	} else {
		page, err = pageWithin(scopes, skip, most, read)
	}
	for i := range page {
		a.hideKeys(&page[i])
	}
	return page, err
}

// pageWithin counts skip and most in entities that the scopes cover. It reads the list in
// parts and compares outside the state's lock, so that the log is applied in between.
func pageWithin(scopes model.Scopes, skip, most int, read func(skip, most int) ([]model.EntityInfo, error)) (page []model.EntityInfo, err error) {
	for from := 0; ; from += MaxPage {
		part, err := read(from, MaxPage)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(part) && len(page) < most; i++ {
			switch {
			case !scopes.Cover(part[i].Path):
			case skip > 0:
				skip--
			default:
				page = append(page, part[i])
			}
		}
		if len(part) < MaxPage || len(page) == most {
			return page, nil
		}
	}
}
