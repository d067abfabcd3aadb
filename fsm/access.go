package fsm

import (
	"cmp"
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
	"raftbus/fsm/text"
)

const (
	// accessRowWork is the price of copying and counting one assignment or quota, and accessRowBytes its memory without its texts.
	accessRowWork, accessRowBytes = 50, 80
	issuerBytes                   = 512
)

func codeIssuer(c *codec.Coder, i *model.Issuer) {
	codec.Uint(c, &i.ID)
	for _, field := range [...]*string{&i.Name, &i.URL, &i.EntraTenant, &i.PrincipalClaim, &i.GroupsClaim, &i.Keys, &i.CA, &i.ClientCA} {
		codec.String(c, field)
	}
	codec.List(c, &i.Audiences, codec.String)
}

func codePrincipal(c *codec.Coder, p *model.Principal) {
	codec.String(c, &p.Issuer)
	codec.String(c, &p.ID)
}

func codeAssignment(c *codec.Coder, a *model.Assignment) {
	codePrincipal(c, &a.Principal)
	codec.Bool(c, &a.Group)
	codec.Enum(c, &a.Role, model.Monitor)
	codec.String(c, &a.Scope)
}

func codeQuota(c *codec.Coder, q *model.Quota) {
	codePrincipal(c, &q.Principal)
	codeInts(c, &q.Connections, &q.MessagesPerSecond, &q.BytesPerSecond)
}

func codeAccess(c *codec.Coder, a *model.Access) {
	codec.List(c, &a.Issuers, codeIssuer)
	codec.List(c, &a.Assignments, codeAssignment)
	codec.List(c, &a.Quotas, codeQuota)
	codec.Bool(c, &a.KeysDisabled)
	codec.Uint(c, &a.LastIssuer)
}

func accessBytes(a *model.Access) int64 {
	bytes := 0
	for _, i := range a.Issuers {
		bytes += issuerBytes + len(i.URL) + len(i.Keys) + len(i.CA) + len(i.ClientCA)
		for _, audience := range i.Audiences {
			bytes += len(audience)
		}
	}
	for _, assignment := range a.Assignments {
		bytes += accessRowBytes + len(assignment.Issuer) + len(assignment.ID) + len(assignment.Scope)
	}
	for _, quota := range a.Quotas {
		bytes += accessRowBytes + len(quota.Issuer) + len(quota.ID)
	}
	return int64(bytes)
}

// AccessAction is what a ChangeAccess does.
type AccessAction uint8

// Each action reads the field of ChangeAccess that its name suggests.
const (
	CreateIssuer AccessAction = iota
	// UpdateIssuer replaces the issuer with that name and ID, and keeps its roles.
	UpdateIssuer
	// DeleteIssuer takes the issuer's roles and quotas along.
	DeleteIssuer
	GrantRole
	RevokeRole
	// SetQuota removes a quota that has no limit.
	SetQuota
	DisableKeys
	EnableKeys
)

// ChangeAccess makes one change to the namespace's model.Access. Memory is charged for it, but never a reason
// to refuse it: it is bounded, and an operator may need a role in order to purge what fills the memory.
type ChangeAccess struct {
	Action     AccessAction
	Issuer     model.Issuer
	Assignment model.Assignment
	Quota      model.Quota
}

func (a *ChangeAccess) code(c *codec.Coder) {
	codec.Enum(c, &a.Action, EnableKeys)
	codeIssuer(c, &a.Issuer)
	codeAssignment(c, &a.Assignment)
	codeQuota(c, &a.Quota)
}

func (a *ChangeAccess) apply(m *Machine, _ *lease) Result {
	access := m.namespace.Access
	m.spend(entityWork + accessRowWork*(len(access.Assignments)+len(access.Quotas)))
	var err *model.Error
	switch a.Action {
	case CreateIssuer, UpdateIssuer:
		err = putIssuer(&access, a.Issuer, a.Action == UpdateIssuer)
	case DeleteIssuer:
		err = deleteIssuer(&access, a.Issuer.Name)
	case GrantRole, RevokeRole:
		err = setRole(&access, a.Assignment, a.Action == GrantRole)
	case SetQuota:
		err = m.setQuota(&access, a.Quota)
	case DisableKeys, EnableKeys:
		access.KeysDisabled = a.Action == DisableKeys
	}
	if err = cmp.Or(err, checkManageable(&access)); err != nil {
		return refuse(err)
	}
	m.charge(nil, accessBytes(&access)-accessBytes(&m.namespace.Access))
	m.namespace.Access, m.namespace.UpdatedAt = access, m.now
	// A new role or issuer takes nothing from anyone, so it need not cost every node a visit to every link.
	m.effects.AccessChanged = m.effects.AccessChanged || a.Action != GrantRole && a.Action != CreateIssuer
	return Result{}
}

// checkManageable refuses a change that only the cluster secret could undo.
func checkManageable(access *model.Access) *model.Error {
	ownsAll := func(a model.Assignment) bool { return a.Role == model.Owner && a.Scope == "" }
	if access.KeysDisabled && !slices.ContainsFunc(access.Assignments, ownsAll) {
		return model.Errorf(model.NotAllowed, "That would leave nobody to manage the namespace: while keys are off, someone needs the role owner with no scope. "+
			"Grant it first, or have keys on.")
	}
	return nil
}

func putIssuer(access *model.Access, issuer model.Issuer, replace bool) *model.Error {
	if err := issuer.Check(); err != nil {
		return err
	}
	at := access.FindIssuer(issuer.Name)
	for i, other := range access.Issuers {
		// A token must lead to one issuer, or the roles that it gives would depend on the order of the list.
		if i != at && (other.GoesBy(issuer.URL) || issuer.GoesBy(other.URL) || issuer.EntraTenant != "" && other.EntraTenant == issuer.EntraTenant) {
			return model.Errorf(model.AlreadyExists, "The issuer '%s' already has that URL or tenant.", other.Name)
		}
	}
	issuers := slices.Clone(access.Issuers)
	switch {
	case replace && (at < 0 || issuers[at].ID != issuer.ID):
		return model.IssuerNotFound(issuer.Name)
	case replace:
		issuer.Name = issuers[at].Name
		issuers[at] = issuer
	case at >= 0:
		return model.Errorf(model.AlreadyExists, "The issuer '%s' already exists.", issuer.Name)
	case len(issuers) >= model.MaxIssuers:
		return model.Errorf(model.QuotaExceeded, "A namespace can have at most %d issuers.", model.MaxIssuers)
	default:
		access.LastIssuer++
		issuer.ID = access.LastIssuer
		issuers = append(issuers, issuer)
	}
	access.Issuers = issuers
	return nil
}

func deleteIssuer(access *model.Access, name string) *model.Error {
	at := access.FindIssuer(name)
	if at < 0 {
		return model.IssuerNotFound(name)
	}
	name = access.Issuers[at].Name
	access.Issuers = without(access.Issuers, at)
	access.Assignments = slices.DeleteFunc(slices.Clone(access.Assignments), func(a model.Assignment) bool { return a.Issuer == name })
	access.Quotas = slices.DeleteFunc(slices.Clone(access.Quotas), func(q model.Quota) bool { return q.Issuer == name })
	return nil
}

// without and with leave the list as it is, since snapshots and readers share it.
func without[T any](list []T, at int) []T { return slices.Concat(list[:at], list[at+1:]) }

func with[T any](list []T, at int, item T) []T { return slices.Concat(list[:at], []T{item}, list[at:]) }

// spellPrincipal writes a principal as its issuer's tokens will.
func spellPrincipal(access *model.Access, p *model.Principal) *model.Error {
	at := access.FindIssuer(p.Issuer)
	if at < 0 {
		return model.IssuerNotFound(p.Issuer)
	}
	issuer := &access.Issuers[at]
	p.Issuer = issuer.Name
	if issuer.EntraTenant != "" {
		p.ID = text.ToLower(p.ID)
	}
	return model.CheckID(p.ID)
}

func setRole(access *model.Access, assignment model.Assignment, granted bool) *model.Error {
	if err := spellPrincipal(access, &assignment.Principal); err != nil {
		return err
	}
	if err := assignment.Scope.Check(); err != nil {
		return err
	}
	switch at, found := slices.BinarySearchFunc(access.Assignments, assignment, model.CompareAssignments); {
	case !granted && !found:
		return model.Errorf(model.NotFound, "'%s' does not have the role %s on that scope, so nothing was revoked.", assignment.Principal, assignment.Role)
	case !granted:
		access.Assignments = without(access.Assignments, at)
	case found:
	case len(access.Assignments) >= model.MaxAssignments:
		return model.Errorf(model.QuotaExceeded, "A namespace can have at most %d role assignments. Give roles to groups, or on prefixes.", model.MaxAssignments)
	default:
		access.Assignments = with(access.Assignments, at, assignment)
	}
	return nil
}

func (m *Machine) setQuota(access *model.Access, quota model.Quota) *model.Error {
	if quota.Issuer == "" {
		quota.ID = text.Fold(quota.ID)
	} else if err := spellPrincipal(access, &quota.Principal); err != nil {
		return err
	}
	quotas := access.Quotas
	at, found := access.FindQuota(quota.Principal)
	if found {
		quotas = without(quotas, at)
	}
	switch {
	case min(quota.Connections, quota.MessagesPerSecond, quota.BytesPerSecond) < 0:
		return model.Errorf(model.InvalidArgument, "A limit cannot be negative.")
	case quota == model.Quota{Principal: quota.Principal}:
		if !found {
			return model.Errorf(model.NotFound, "'%.600s' has no quota.", quota.Principal)
		}
	case quota.Issuer == "" && !m.hasAccessRule(quota.ID):
		return model.Errorf(model.NotFound, "The access rule '%.600s' could not be found.", quota.ID)
	case len(quotas) >= model.MaxQuotas:
		return model.Errorf(model.QuotaExceeded, "A namespace can have at most %d quotas.", model.MaxQuotas)
	default:
		quotas = with(quotas, at, quota)
	}
	access.Quotas = quotas
	return nil
}

func (m *Machine) hasAccessRule(qualifiedName string) bool {
	owner, name := model.SplitRuleName(qualifiedName)
	rules := m.namespace.AccessRules
	if owner != "" {
		rules = m.AccessRules(owner)
	}
	m.spend(accessRowWork * len(rules))
	return model.FindAccessRule(rules, name) >= 0
}
