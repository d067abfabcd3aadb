package fsm

import (
	"raftbus/fsm/model"
)

// accessChange draws from so few names that changes meet what earlier ones made.
func (g *generator) accessChange() Command {
	who := model.Principal{Issuer: pick(g, "a", "A", "b", ""), ID: pick(g, "x", model.RootRuleName)}
	if g.chance(8) {
		root := model.AccessRule{Name: model.RootRuleName, Rights: model.AllRights, PrimaryKey: "p", SecondaryKey: "s"}
		scoped := model.AccessRule{Name: "x", Rights: model.MonitorRight, PrimaryKey: "p", SecondaryKey: "s", Scope: "a*"}
		return &SetAccessRules{g.r.namespace.Revision, []model.AccessRule{root, scoped}}
	}
	return &ChangeAccess{
		Action:     pick(g, CreateIssuer, CreateIssuer, UpdateIssuer, DeleteIssuer, GrantRole, GrantRole, RevokeRole, SetQuota, DisableKeys, EnableKeys),
		Issuer:     model.Issuer{ID: g.r.namespace.Access.LastIssuer, Name: who.Issuer, URL: g.name(), Audiences: []string{g.name()}},
		Assignment: model.Assignment{Principal: who, Group: g.chance(2), Role: pick(g, model.Owner, model.Monitor), Scope: pick[model.Scope](g, "", "a*", "*")},
		Quota:      model.Quota{Principal: who, Connections: int64(g.IntN(2))},
	}
}
