package model

import (
	"cmp"
	"slices"
	"strings"

	"raftbus/fsm/text"
)

// The bounds on Access.
const (
	MaxIssuers     = 16
	MaxAssignments = 4_000
	MaxQuotas      = 1_000
	// MaxPrincipalBytes bounds the id of a principal or a group.
	MaxPrincipalBytes = 512
	// MaxIssuerFileBytes bounds an issuer's keys, and each of its lists of certificates.
	MaxIssuerFileBytes = 64 << 10

	maxIssuerName, maxAudiences, maxIssuerText = 64, 16, 512
)

// Access says who may sign in besides the holders of keys, and what they may do.
// Its lists are shared between copies: replace them, never change them in place.
type Access struct {
	Issuers []Issuer
	// Assignments and Quotas are sorted.
	Assignments []Assignment
	Quotas      []Quota
	// KeysDisabled makes every shared access key useless.
	KeysDisabled bool
	// LastIssuer is the latest Issuer.ID.
	LastIssuer uint64
}

// Issuer vouches for principals, with tokens or, if it has a ClientCA, with certificates.
type Issuer struct {
	// ID tells the issuer from one that had or will have its name.
	ID   uint64
	Name string
	// URL is what its tokens name as their issuer, and where its keys are found.
	URL string
	// EntraTenant is set for Microsoft Entra ID.
	EntraTenant                 string
	Audiences                   []string
	PrincipalClaim, GroupsClaim string
	// Keys is a JSON Web Key Set to use instead of fetching one.
	Keys string
	// CA and ClientCA hold PEM certificates: those to trust when fetching keys, and those that sign clients' certificates.
	CA, ClientCA string
}

// Check refuses an issuer that is too large. What its texts mean is checked outside the machine.
func (i *Issuer) Check() *Error {
	tooLong := func(value string) bool { return len(value) > maxIssuerText }
	switch {
	case len(i.Audiences) > maxAudiences:
		return Errorf(InvalidArgument, "An issuer can have at most %d audiences.", maxAudiences)
	case slices.ContainsFunc(append([]string{i.URL, i.EntraTenant, i.PrincipalClaim, i.GroupsClaim}, i.Audiences...), tooLong):
		return Errorf(InvalidArgument, "An issuer's URL, audiences and claims can have at most %d bytes each.", maxIssuerText)
	case max(len(i.Keys), len(i.CA), len(i.ClientCA)) > MaxIssuerFileBytes:
		return Errorf(InvalidArgument, "An issuer's keys and certificates can have at most %d KiB each.", MaxIssuerFileBytes>>10)
	}
	return checkName("issuer", i.Name, maxIssuerName, "._-")
}

// GoesBy reports whether the issuer's tokens can name it by that URL. Entra ID's of version 1 name another host than those of version 2.
func (i *Issuer) GoesBy(url string) bool {
	return url != "" && url == i.URL || i.EntraTenant != "" && url == "https://sts.windows.net/"+i.EntraTenant+"/"
}

// FindIssuer returns the position of the issuer with that name, or -1. Names ignore case.
func (a *Access) FindIssuer(name string) int {
	return slices.IndexFunc(a.Issuers, func(issuer Issuer) bool { return text.EqualFold(issuer.Name, name) })
}

// IssuerNotFound is the refusal for a name that no issuer has.
func IssuerNotFound(name string) *Error {
	return Errorf(NotFound, "The issuer '%.100s' could not be found.", name)
}

// Principal is someone whom an issuer vouches for. With no Issuer it is a shared access key,
// and the ID is the folded name of its rule, or "entity/rule".
type Principal struct{ Issuer, ID string }

func (p Principal) String() string {
	if p.Issuer == "" {
		return p.ID
	}
	return p.Issuer + ":" + p.ID
}

// Compare gives the order of Access's lists.
func (p Principal) Compare(other Principal) int {
	return cmp.Or(strings.Compare(p.Issuer, other.Issuer), strings.Compare(p.ID, other.ID))
}

// CheckID refuses what cannot be the id of a principal or a group.
func CheckID(id string) *Error {
	if id == "" || len(id) > MaxPrincipalBytes || strings.ContainsFunc(id, isControl) {
		return Errorf(InvalidArgument, "The id of a principal or group must have 1 to %d bytes, and no control character.", MaxPrincipalBytes)
	}
	return nil
}

// Role is a named set of rights.
type Role uint8

// The three data roles of Service Bus, and one for counts and settings alone.
const (
	Owner Role = iota
	Sender
	Receiver
	Monitor
)

// RoleNames is indexed by Role.
var RoleNames = [...]string{"owner", "sender", "receiver", "monitor"}

func (r Role) String() string { return RoleNames[r] }

// Rights are those that the role gives.
func (r Role) Rights() Rights { return [...]Rights{AllRights, SendRight, ListenRight, MonitorRight}[r] }

// Assignment gives a role on a scope.
type Assignment struct {
	Principal
	// Group means that the ID is that of a group, whose members all get the role.
	Group bool
	Role  Role
	Scope Scope
}

// CompareAssignments gives the order of Access.Assignments.
func CompareAssignments(a, b Assignment) int {
	kind := func(a Assignment) int {
		if a.Group {
			return 1
		}
		return 0
	}
	return cmp.Or(a.Compare(b.Principal), cmp.Compare(kind(a), kind(b)), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Scope, b.Scope))
}

// AssignmentsOf lists those of a principal, or of the group with that id.
func (a *Access) AssignmentsOf(holder Principal, group bool) []Assignment {
	first, _ := slices.BinarySearchFunc(a.Assignments, Assignment{Principal: holder, Group: group}, CompareAssignments)
	end := first
	for end < len(a.Assignments) && a.Assignments[end].Principal == holder && a.Assignments[end].Group == group {
		end++
	}
	return a.Assignments[first:end]
}

// Quota is what one principal or key may use of each node. A zero is no limit.
type Quota struct {
	Principal
	Connections, MessagesPerSecond, BytesPerSecond int64
}

// FindQuota returns where a principal's quota is or would be.
func (a *Access) FindQuota(of Principal) (at int, found bool) {
	return slices.BinarySearchFunc(a.Quotas, of, Quota.Compare)
}
