package auth

import (
	"fmt"
	"testing"

	"raftbus/fsm/model"
)

type stateWithRoles struct {
	lateState
	access model.Access
}

func (s *stateWithRoles) Access() model.Access { return s.access }

// Every link checks itself again after each change to an entity, and a listing checks each entity that has keys.
func TestACheckAllocatesNothingForEachRole(t *testing.T) {
	who := identity{issuerID: 1, Principal: model.Principal{Issuer: "test", ID: "app"}}
	state := &stateWithRoles{access: model.Access{Issuers: []model.Issuer{{ID: 1, Name: "test"}}}}
	for i := range model.MaxAssignments {
		state.access.Assignments = append(state.access.Assignments, model.Assignment{Principal: who.Principal, Role: model.Receiver, Scope: model.Scope(fmt.Sprintf("%04d", i))})
	}
	c := newCredentials(t, state, nil)
	if err := c.add(claimKey{identity: who}, claim{expires: neverExpires}, nil); err != nil {
		t.Fatal(err)
	}
	var rights model.Rights
	if allocations := testing.AllocsPerRun(3, func() { rights = c.LocalRights(model.Path{Name: "3999", Subscription: "Audit"}) }); allocations > 50 || rights != model.ListenRight {
		t.Errorf("a check gave %v, with %v allocations", rights, allocations)
	}
}
