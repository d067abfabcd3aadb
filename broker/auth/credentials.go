package auth

import (
	"context"
	"strings"

	"raftbus/broker/sas"
	"raftbus/fsm/model"
)

// Credentials are what one connection or request has presented. They are safe for concurrent use.
type Credentials struct {
	verifier *Verifier
	address  string
	claims   claimSet
}

// NewCredentials gives no right yet. address is for the audit log. onExpired is called on a goroutine
// of its own whenever tokens have expired. The caller must Close the credentials.
func (v *Verifier) NewCredentials(address string, onExpired func()) *Credentials {
	return &Credentials{verifier: v, address: address, claims: claimSet{
		memory: v.memory.NewShare(), onExpired: onExpired, claims: map[claimKey]claim{}, byScope: map[string][]claimKey{},
	}}
}

// Close gives the credentials' memory back.
func (c *Credentials) Close() { c.claims.close() }

// AddToken adds a token's rights. audience is the URL of the resource that it is
// presented for. A new token for the same resource keeps links open past the old one's expiry.
func (c *Credentials) AddToken(ctx context.Context, audience, token string) error {
	key, verified, err := c.verifier.verifyToken(ctx, c.address, sas.Scope(audience), token)
	if err != nil {
		return err
	}
	return c.claims.add(key, verified)
}

// AddRequestToken is AddToken for a client that serves one HTTP request, whose decoded
// path the token must cover. SDKs sign for the whole URL, which may be longer than the entity's
// path, so the token then counts for whatever the request does: the request must act only on what its path names.
func (c *Credentials) AddRequestToken(ctx context.Context, requestPath, token string) error {
	key, verified, err := c.verifier.verifyToken(ctx, c.address, strings.ToLower(strings.Trim(requestPath, "/")), token)
	if err != nil {
		return err
	}
	verified.forRequest = true
	return c.claims.add(key, verified)
}

// AddKey adds the rights of a rule, given its key. An entity's rule is named as "entity/rule".
func (c *Credentials) AddKey(ctx context.Context, rule, key string) error {
	claimed, verified, err := c.verifier.verifyKey(ctx, c.address, rule, key)
	if err != nil {
		return err
	}
	return c.claims.add(claimed, verified)
}

// Authenticated reports whether any credential has been verified and has not expired.
func (c *Credentials) Authenticated() bool { return !c.claims.isEmpty() }

// RuleNames lists the access rules behind the credentials, with commas between them.
func (c *Credentials) RuleNames() string { return strings.Join(c.claims.ruleNames(), ",") }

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
	barrier := c.verifier.state.Barrier
	if refusal := c.CheckLocally(path, wanted); refusal != nil {
		if !c.Authenticated() {
			return refusal
		}
		// A client that has no right to a write must not be able to cause one with each request.
		barrier = c.verifier.state.Recheck
	}
	if err := barrier(ctx); err != nil {
		return err
	}
	return c.CheckLocally(path, wanted)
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
	if rights.Allow(wanted) {
		return nil
	}
	return model.Errorf(Unauthorized, "Unauthorized access. '%s' claim(s) are required to perform this operation. Resource: '%.300s'.",
		strings.Join(wanted.Names(), ","), path.String())
}
