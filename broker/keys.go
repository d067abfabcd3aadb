package broker

import (
	"context"
	"slices"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// AccessRules lists the rules of a queue or topic, or with "" the namespace's. It needs the Manage right there.
func (a Admin) AccessRules(ctx context.Context, entity string) ([]model.AccessRule, error) {
	if entity == "" {
		namespace, err := a.Namespace(ctx)
		return namespace.AccessRules, err
	}
	info, err := a.managed(ctx, model.Path{Name: entity})
	return info.Settings.AccessRules, err
}

// ChangeAccessRules has change edit a copy of those rules, and stores what it returns. change runs
// again if another request gets in first. Links that depended on a key or right that is gone are closed.
func (a Admin) ChangeAccessRules(ctx context.Context, entity string, change func([]model.AccessRule) ([]model.AccessRule, error)) error {
	if entity != "" {
		_, err := a.UpdateEntity(ctx, model.Path{Name: entity}, func(info *model.EntityInfo) (err error) {
			info.Settings.AccessRules, err = change(slices.Clone(info.Settings.AccessRules))
			if slices.ContainsFunc(info.Settings.AccessRules, func(rule model.AccessRule) bool { return rule.Scope != "" || rule.Rights > model.AllRights }) {
				return model.Errorf(model.InvalidArgument, "Only a key of the namespace can have a scope, or the right Monitor.")
			}
			return err
		})
		return err
	}
	return retryConflicts(func() error {
		namespace, err := a.Namespace(ctx)
		if err != nil {
			return err
		}
		rules, err := change(slices.Clone(namespace.AccessRules))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(rules, func(rule model.AccessRule) bool { return rule.Rights > model.AnyRight }) {
			return model.Errorf(model.InvalidArgument, "The rights are Send, Listen, Manage and Monitor.")
		}
		_, err = a.manage(ctx, "change access rules", "namespace", &fsm.SetAccessRules{Revision: namespace.Revision, Rules: rules})
		return err
	})
}
