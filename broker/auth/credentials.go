package auth

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"raftbus/broker/sas"
	"raftbus/fsm/model"
)

// TokenUser is the user name that goes with a token as the password. No rule can have it.
const TokenUser = "$jwt"

// Credentials are what one connection or request has presented. They are safe for concurrent use.
type Credentials struct {
	verifier *Verifier
	address  string
	claims   claimSet
	account  account
}

// NewCredentials gives no right yet. address is for the audit log. onExpired is called on a goroutine
// of its own whenever tokens have expired. The caller must Close the credentials.
func (v *Verifier) NewCredentials(address string, onExpired func()) *Credentials {
	return &Credentials{verifier: v, address: address, account: account{verifier: v}, claims: claimSet{
		memory: v.memory.NewShare(), onExpired: onExpired, claims: map[claimKey]claim{}, byScope: map[string][]claimKey{},
	}}
}

// CountAsConnection makes the client count against quotas of connections. Call it before it presents anything.
func (c *Credentials) CountAsConnection() { c.account.lasting = true }

// Close gives the credentials' memory and their place in quotas back.
func (c *Credentials) Close() {
	c.claims.close()
	c.account.close()
}

func (c *Credentials) add(key claimKey, verified claim, refusal error) error {
	if refusal != nil {
		return refusal
	}
	if err := c.account.join(key.principal()); err != nil {
		return err
	}
	return c.claims.add(key, verified)
}

// AddToken adds a token's rights. audience is the URL of the resource that it is
// presented for. A new token for the same resource keeps links open past the old one's expiry.
func (c *Credentials) AddToken(ctx context.Context, audience, token string) error {
	return c.add(c.verifier.verifyToken(ctx, c.address, sas.Scope(audience), token))
}

// AddRequestToken is AddToken for a client that serves one HTTP request, whose decoded
// path the token must cover. SDKs sign for the whole URL, which may be longer than the entity's
// path, so the token then counts for whatever the request does: the request must act only on what its path names.
func (c *Credentials) AddRequestToken(ctx context.Context, requestPath, token string) error {
	key, verified, err := c.verifier.verifyToken(ctx, c.address, strings.ToLower(strings.Trim(requestPath, "/")), token)
	verified.forRequest = true
	return c.add(key, verified, err)
}

// AddKey adds the rights of a rule, given its key. An entity's rule is named as "entity/rule".
// In place of a rule and its key it takes TokenUser and a token.
func (c *Credentials) AddKey(ctx context.Context, rule, key string) error {
	if rule != TokenUser {
		return c.add(c.verifier.verifyKey(ctx, c.address, rule, key))
	}
	// Nothing says what the token is presented for, so a signature counts for what it was signed for.
	var path string
	if signature, err := sas.Parse(bareToken(key)); err == nil {
		path = signature.Scope
	}
	return c.add(c.verifier.verifyToken(ctx, c.address, path, key))
}

// AddCertificate adds the roles of a client certificate's principal. TLS must have shown that the client has its key.
func (c *Credentials) AddCertificate(ctx context.Context, chain []*x509.Certificate) error {
	return c.add(c.verifier.verifyCertificate(ctx, c.address, chain))
}

// FirstExpiry is when the first of the credentials runs out.
func (c *Credentials) FirstExpiry() time.Time { return c.claims.firstExpiry() }

// Authenticated reports whether any credential has been verified and has not expired.
func (c *Credentials) Authenticated() bool { return !c.claims.isEmpty() }

// RuleNames lists the access rules behind the credentials, with commas between them.
func (c *Credentials) RuleNames() string {
	return c.claims.names(func(key claimKey) string { return key.rule })
}

// PrincipalNames is RuleNames for the principals of tokens and certificates, each as "issuer:id".
func (c *Credentials) PrincipalNames() string {
	return c.claims.names(func(key claimKey) string { return key.Principal.String() })
}

// NameBehind names the rule or principal that gives the client a right on a path, as RuleNames and PrincipalNames do. It is empty if none does.
func (c *Credentials) NameBehind(path model.Path, wanted model.Rights) string {
	folded := path.Folded()
	for key, granted := range c.claims.grantsFor(path, true, c.verifier) {
		if folded.In(granted.scope) && granted.rights.Allow(wanted) {
			return cmp.Or(key.rule, key.Principal.String())
		}
	}
	return ""
}

// LocalRights are those on a path, by this node's own state. The empty path is the namespace.
func (c *Credentials) LocalRights(path model.Path) model.Rights {
	return c.claims.rightsOn(path, true, c.verifier)
}

// CheckLocally refuses a client that has none of the wanted rights on a path.
// It reads this node's own state, so it never waits and needs no quorum.
func (c *Credentials) CheckLocally(path model.Path, wanted model.Rights) error {
	return refusalUnless(c.LocalRights(path), wanted, path)
}

// CheckOtherPathLocally is CheckLocally for a path that a request names only in its body,
// so a token from AddRequestToken counts only within its own scope.
func (c *Credentials) CheckOtherPathLocally(path model.Path, wanted model.Rights) error {
	return refusalUnless(c.claims.rightsOn(path, false, c.verifier), wanted, path)
}

// CheckAfterBarrier decides on state that has every acknowledged write, which the caller may then read too.
func (c *Credentials) CheckAfterBarrier(ctx context.Context, path model.Path, wanted model.Rights) error {
	return c.afterBarrier(ctx, func() error { return c.CheckLocally(path, wanted) })
}

// LocalScopes are those on which the client has one of the wanted rights, for a listing of a topic or of the namespace.
func (c *Credentials) LocalScopes(parent model.Path, wanted model.Rights) (scopes model.Scopes) {
	for _, granted := range c.claims.grantsFor(parent, true, c.verifier) {
		if granted.rights.Allow(wanted) {
			scopes = append(scopes, granted.scope)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// ScopesAfterBarrier is CheckAfterBarrier for a listing, which takes a right on any part of the parent. It returns LocalScopes.
func (c *Credentials) ScopesAfterBarrier(ctx context.Context, parent model.Path, wanted model.Rights) (scopes model.Scopes, err error) {
	err = c.afterBarrier(ctx, func() error {
		if scopes = c.LocalScopes(parent, wanted); scopes.ReachInto(parent) {
			return nil
		}
		return refusalUnless(0, wanted, parent)
	})
	return scopes, err
}

func (c *Credentials) afterBarrier(ctx context.Context, check func() error) error {
	barrier := c.verifier.state.Barrier
	if refusal := check(); refusal != nil {
		if !c.Authenticated() {
			return refusal
		}
		// A client that has no right to a write must not be able to cause one with each request.
		barrier = c.verifier.state.Recheck
	}
	if err := barrier(ctx); err != nil {
		return err
	}
	return check()
}

// CheckWithBarrierIfRefused admits a client at once by this node's own state, and refuses it only on state
// that has every acknowledged write. It lets a transport turn a client away before it reads a large request.
func (c *Credentials) CheckWithBarrierIfRefused(ctx context.Context, path model.Path, wanted model.Rights) error {
	if c.CheckLocally(path, wanted) == nil {
		return nil
	}
	return c.CheckAfterBarrier(ctx, path, wanted)
}

func refusalUnless(rights, wanted model.Rights, path model.Path) error {
	if path.Sub == model.Archive {
		// It shows what others have consumed, which is more than a receiver could ever see.
		wanted = model.ManageRight
	}
	if rights.Allow(wanted) {
		return nil
	}
	return model.Errorf(Unauthorized, "Unauthorized access. '%s' claim(s) are required to perform this operation. Resource: '%.300s'.",
		strings.Join(wanted.Names(), ","), path.String())
}
