package fsm

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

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

func TestTheLargestAccessIsBoundedAndSurvivesASnapshot(t *testing.T) {
	t.Parallel()
	b := newBulk(t)
	file, id := strings.Repeat("k", model.MaxIssuerFileBytes), func(i int) string { return fmt.Sprintf("%0*d", model.MaxPrincipalBytes, i) }
	fill := func(most int, change func(int) *ChangeAccess) {
		for i := range most + 1 {
			result := b.apply(b.index+1, 1, b.entry(start, change(i))).Outcomes[0].Result
			if full := result.Err != nil && result.Err.Code == model.QuotaExceeded; full != (i == most) {
				t.Fatalf("change %d of at most %d gave %v", i+1, most, result.Err)
			}
		}
	}
	fill(model.MaxIssuers, func(i int) *ChangeAccess {
		return &ChangeAccess{Action: CreateIssuer, Issuer: model.Issuer{Name: fmt.Sprint(i), Keys: file, CA: file, ClientCA: file}}
	})
	fill(model.MaxQuotas, func(i int) *ChangeAccess {
		return &ChangeAccess{Action: SetQuota, Quota: model.Quota{Principal: model.Principal{Issuer: "0", ID: id(i)}, Connections: 1}}
	})
	fill(model.MaxAssignments, func(i int) *ChangeAccess {
		return &ChangeAccess{Action: GrantRole, Assignment: model.Assignment{Principal: model.Principal{Issuer: "0", ID: id(i)}, Scope: model.Scope(id(i))}}
	})
	if twin := b.restored(); !reflect.DeepEqual(twin.namespace.Access, b.namespace.Access) || twin.memory != b.memory || b.memory < 7<<20 {
		t.Fatalf("the access differs after a snapshot, or the memory: %d bytes, and then %d", b.memory, twin.memory)
	}
	for i := range model.MaxIssuers {
		b.apply(b.index+1, 1, b.entry(start, &ChangeAccess{Action: DeleteIssuer, Issuer: model.Issuer{Name: fmt.Sprint(i)}}))
	}
	if b.memory != 0 {
		t.Fatalf("%d bytes are left without an issuer", b.memory)
	}
}
