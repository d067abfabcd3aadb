package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"iter"
	"slices"
	"strings"

	"raftbus/broker/auth/issuers"
	"raftbus/fsm/model"
	"raftbus/fsm/text"
)

// grant is some rights on a scope. Keys, tokens and certificates all come down to these.
type grant struct {
	rights model.Rights
	scope  model.Scope
}

// grantsOf reads what a claim gives from the state as it is now.
func (v *Verifier) grantsOf(key claimKey, held claim) iter.Seq[grant] {
	if key.issuerID != 0 {
		return v.rolesOf(key.identity)
	}
	return func(yield func(grant) bool) {
		if keys, granted := v.keysOf(key.owner, key.rule); slices.Contains(keys, held.key) {
			yield(granted)
		}
	}
}

// identity is someone whom an issuer has vouched for.
type identity struct {
	issuerID uint64
	model.Principal
	// groups has a line for each, so that identities can be compared.
	groups string
	ca     issuers.Fingerprint
}

func (v *Verifier) rolesOf(who identity) iter.Seq[grant] {
	return func(yield func(grant) bool) {
		access := v.state.Access()
		// An issuer that was deleted and made again has not vouched for anyone who signed in before.
		if at := access.FindIssuer(who.Issuer); at < 0 || access.Issuers[at].ID != who.issuerID {
			return
		}
		// A certificate can last for years, so its links must not outlast the trust in its CA.
		if who.ca != (issuers.Fingerprint{}) && !v.Authorities.Trusts(access.Issuers, who.issuerID, who.ca) {
			return
		}
		yieldAll := func(assignments []model.Assignment) bool {
			return !slices.ContainsFunc(assignments, func(a model.Assignment) bool { return !yield(grant{a.Role.Rights(), a.Scope}) })
		}
		if !yieldAll(access.AssignmentsOf(who.Principal, false)) {
			return
		}
		for group := range strings.SplitSeq(who.groups, "\n") {
			if !yieldAll(access.AssignmentsOf(model.Principal{Issuer: who.Issuer, ID: group}, true)) {
				return
			}
		}
	}
}

// principal is whom a claim counts for in quotas.
func (k claimKey) principal() model.Principal {
	switch {
	case k.issuerID != 0:
		return k.Principal
	case k.owner != "":
		return model.Principal{ID: text.Fold(k.owner + "/" + k.rule)}
	default:
		return model.Principal{ID: text.Fold(k.rule)}
	}
}

// lookTwice repeats a look that fails once this node is up to date: what it misses may have been made on another node a moment ago.
func (v *Verifier) lookTwice(ctx context.Context, look func() (found bool)) (found bool, err error) {
	if look() {
		return true, nil
	}
	if err := v.state.Recheck(ctx); err != nil {
		return false, err
	}
	return look(), nil
}

// verifyIssuedToken checks a JSON Web Token. It names no entity, so it counts wherever its principal has a role.
func (v *Verifier) verifyIssuedToken(ctx context.Context, address, token string) (claimKey, claim, error) {
	claimed, err := issuers.ClaimedIssuer(token)
	if err != nil {
		return claimKey{}, claim{}, v.refuse(address, "", "MalformedToken: The token is refused: %v.", err)
	}
	var (
		issuer  *model.Issuer
		vouched issuers.Identity
		refusal error
	)
	// The issuer itself may be new, or its audiences, or its file of keys.
	_, err = v.lookTwice(ctx, func() bool {
		if issuer = issuers.Find(v.state.Access().Issuers, claimed); issuer != nil {
			vouched, refusal = v.Keyring.Verify(ctx, issuer, claimed, token)
		}
		return issuer != nil && (refusal == nil || errors.Is(refusal, issuers.ErrNoKeys))
	})
	switch {
	case err != nil:
	case issuer == nil:
		err = v.refuse(address, "", "InvalidIssuer: This namespace does not trust the token's issuer, %.200q. Add it with `raftbus issuer create`.", claimed)
	case errors.Is(refusal, issuers.ErrNoKeys):
		err = model.Errorf(Busy, "The token cannot be checked: %v. `raftbus issuer show %s` says why. Try again.", refusal, issuer.Name)
	case refusal != nil:
		err = v.refuse(address, "", "InvalidToken: The token is refused: %v.", refusal)
	default:
		return v.admit(ctx, address, issuer, vouched)
	}
	return claimKey{}, claim{}, err
}

func (v *Verifier) verifyCertificate(ctx context.Context, address string, chain []*x509.Certificate) (claimKey, claim, error) {
	var (
		issuer  *model.Issuer
		vouched issuers.Identity
		refusal error
	)
	valid, err := v.lookTwice(ctx, func() bool {
		issuer, vouched, refusal = v.Authorities.Verify(v.state.Access().Issuers, chain)
		return refusal == nil
	})
	if valid {
		return v.admit(ctx, address, issuer, vouched)
	}
	if err == nil {
		err = v.refuse(address, "", "InvalidCertificate: The client certificate is refused: %.300s.", refusal.Error())
	}
	return claimKey{}, claim{}, err
}

// admit refuses a principal that has no role at all. Anyone in a company can get a valid token,
// and that must not earn the larger share of a node that clients get once they have signed in.
func (v *Verifier) admit(ctx context.Context, address string, issuer *model.Issuer, vouched issuers.Identity) (claimKey, claim, error) {
	slices.Sort(vouched.Groups)
	who := identity{issuer.ID, model.Principal{Issuer: issuer.Name, ID: vouched.Principal}, strings.Join(slices.Compact(vouched.Groups), "\n"), vouched.CA}
	hasRole, err := v.lookTwice(ctx, func() bool {
		for range v.rolesOf(who) {
			return true
		}
		return false
	})
	if err == nil && !hasRole {
		refusal := model.Errorf(Unauthorized, "Unauthorized access. The principal %q of the issuer '%s' has no role. Give it one with `raftbus role grant`.", who.ID, who.Issuer)
		v.failures.record(suspect{"principal", who.String()}, address, "no role", refusal.Text)
		err = refusal
	}
	return claimKey{identity: who}, claim{expires: vouched.Expires}, err
}
