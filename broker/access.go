package broker

import (
	"context"
	"crypto/subtle"
	"maps"
	"slices"
	"strings"
	"time"

	"raftbus/broker/sas"
	"raftbus/fsm"
)

// maxClaims allows a token for every entity of a full namespace on one connection.
const maxClaims = 20_000

// claimKey is what a credential is good for.
type claimKey struct {
	scope string
	// owner is the lower-cased queue or topic that has the rule, or "" for the namespace.
	owner string
	rule  string
}

// bytes is about what a claim takes in memory.
func (k claimKey) bytes() int64 { return int64(256 + len(k.scope) + len(k.owner) + len(k.rule)) }

// claim is a credential that was verified. Its rights are always read from the rule as it is now.
type claim struct {
	key     string
	expires time.Time
	// forRequest marks a token that counts, beyond its scope, for the path of the request that it came with.
	forRequest bool
}

var neverExpires = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

func (b *Broker) keysOf(m *fsm.Machine, owner, name string) ([]string, fsm.Rights) {
	if name == sas.OperatorKeyName && owner == "" {
		return b.operatorKeys, fsm.AllRights
	}
	rules := m.Namespace().AccessRules
	if owner != "" {
		rules = m.AccessRules(owner)
	}
	if at := fsm.FindAccessRule(rules, name); at >= 0 {
		return []string{rules[at].PrimaryKey, rules[at].SecondaryKey}, rules[at].Rights
	}
	return nil, 0
}

// findKey looks for a key that fits among the owners' rules of that name. A key that is not
// found may be one that this node has yet to apply, so it looks again once the node is up to date.
func (b *Broker) findKey(ctx context.Context, owners []string, name string, fits func(key string) bool) (owner, key string, err error) {
	look := func(m *fsm.Machine) {
		for _, owner = range owners {
			keys, _ := b.keysOf(m, owner, name)
			if at := slices.IndexFunc(keys, fits); at >= 0 {
				key = keys[at]
				return
			}
		}
	}
	if b.group.View(look); key == "" {
		if err = b.rechecks.await(ctx); err == nil {
			b.group.View(look)
		}
	}
	return owner, key, err
}

// ownersOf lists the namespace and each entity name that the path could start with.
func ownersOf(path string) []string {
	const longestName = 260
	return slices.DeleteFunc(sas.ScopesOver(path[:min(len(path), longestName+1)]), func(name string) bool { return len(name) > longestName })
}

func (c *Client) refuseSignIn(rule, format string, arguments ...any) error {
	err := fsm.Errorf(Unauthorized, format, arguments...)
	c.broker.failedSignIns.record(rule, c.peer.Address, format, err.Text)
	return err
}

// verify checks a token that is presented for a lower-cased path.
func (c *Client) verify(ctx context.Context, path, text string) (claimKey, claim, error) {
	if text == "" {
		return claimKey{}, claim{}, c.refuseSignIn("", "MissingToken: The claim is empty or token is invalid. Present a shared access signature.")
	}
	if !strings.HasPrefix(strings.TrimSpace(text), sas.Prefix) {
		return claimKey{}, claim{}, c.refuseSignIn("", "InvalidToken: Only shared access signatures are accepted, not Microsoft Entra ID tokens. "+
			"Use a connection string with SharedAccessKeyName and SharedAccessKey, or a named key credential.")
	}
	token, err := sas.Parse(text)
	if err != nil {
		return claimKey{}, claim{}, c.refuseSignIn("", "MalformedToken: The claim is empty or token is invalid: %v.", err)
	}
	owner, key, err := c.broker.findKey(ctx, ownersOf(path), token.KeyName, token.SignedWith)
	switch {
	case err != nil:
	case key == "":
		err = c.refuseSignIn(token.KeyName, "InvalidSignature: The token has an invalid signature: claim is empty or token is invalid. Check the key and its name.")
	case !token.Expires.After(time.Now()):
		err = c.refuseSignIn(token.KeyName, "ExpiredToken: The token is expired. Expiration time: '%s'.", token.Expires.Format("2006-01-02 15:04:05Z"))
	case !sas.Covers(token.Scope, path):
		err = c.refuseSignIn(token.KeyName, "InvalidAudience: The token was signed for %.300q, which does not cover %.300q.", token.Scope, path)
	}
	// Copies do not keep the whole token and its audience in memory.
	return claimKey{strings.Clone(token.Scope), strings.Clone(owner), strings.Clone(token.KeyName)}, claim{key: key, expires: token.Expires}, err
}

// PutToken adds a token's rights to the client. audience is the URL of the resource that
// it is presented for. A new token for the same resource keeps links open past the old one's expiry.
func (c *Client) PutToken(ctx context.Context, audience, token string) error {
	key, verified, err := c.verify(ctx, sas.Scope(audience), token)
	if err != nil {
		return err
	}
	return c.addClaim(key, verified)
}

// AuthenticateRequest is PutToken for a client that serves one HTTP request, whose decoded
// path the token must cover. SDKs sign for the whole URL, which may be longer than the entity's
// path, so the token then counts for whatever the request does: the request must act only on what its path names.
func (c *Client) AuthenticateRequest(ctx context.Context, requestPath, token string) error {
	key, verified, err := c.verify(ctx, strings.ToLower(strings.Trim(requestPath, "/")), token)
	if err != nil {
		return err
	}
	verified.forRequest = true
	return c.addClaim(key, verified)
}

// SignIn adds the rights of a rule, given its key. An entity's rule is named as "entity/rule".
func (c *Client) SignIn(ctx context.Context, rule, key string) error {
	owner, name := "", rule
	if slash := strings.LastIndexByte(rule, '/'); slash > 0 {
		owner, name = strings.ToLower(rule[:slash]), rule[slash+1:]
	}
	_, found, err := c.broker.findKey(ctx, []string{owner}, name, func(stored string) bool {
		return subtle.ConstantTimeCompare([]byte(stored), []byte(key)) == 1
	})
	if err != nil {
		return err
	}
	if found == "" {
		return c.refuseSignIn(rule, "The rule name or key is wrong.")
	}
	return c.addClaim(claimKey{owner: owner, rule: name}, claim{key: found, expires: neverExpires})
}

func (c *Client) addClaim(key claimKey, added claim) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, renews := c.claims[key]
	if !renews && len(c.claims) >= maxClaims {
		return fsm.Errorf(fsm.QuotaExceeded, "A connection can hold at most %d tokens.", maxClaims)
	}
	// A closed client has given its share back, and is about to go.
	if !renews && !c.closed && !c.claimShare.Take(key.bytes()) {
		return fsm.Errorf(fsm.QuotaExceeded, "This node has no memory for another token of a connection that holds %d. Present one for the whole namespace.", len(c.claims))
	}
	if old.key == added.key && old.expires.After(added.expires) {
		return nil
	}
	added.forRequest = added.forRequest || old.forRequest
	c.claims[key] = added
	if !renews || added.forRequest != old.forRequest {
		c.indexClaim(key, added)
	}
	c.reviewAt(added.expires)
	return nil
}

// indexClaim files a claim where rights will look for it. The caller holds c.mu.
func (c *Client) indexClaim(key claimKey, held claim) {
	scope := key.scope
	if held.forRequest {
		scope = ""
	}
	c.claimsByScope[scope] = append(c.claimsByScope[scope], key)
}

// reviewAt makes sure of a review no later than moment. The caller holds c.mu.
func (c *Client) reviewAt(moment time.Time) {
	if c.closed || !c.expiryAt.IsZero() && !moment.Before(c.expiryAt) {
		return
	}
	if c.expiry != nil {
		c.expiry.Stop()
	}
	c.expiryAt, c.expiry = moment, time.AfterFunc(time.Until(moment), c.dropExpiredClaims)
}

func (c *Client) dropExpiredClaims() {
	c.mu.Lock()
	now, before := time.Now(), len(c.claims)
	maps.DeleteFunc(c.claims, func(key claimKey, held claim) bool {
		expired := !held.expires.After(now)
		if expired && !c.closed {
			c.claimShare.Give(key.bytes())
		}
		return expired
	})
	dropped := len(c.claims) < before
	c.expiryAt = time.Time{}
	clear(c.claimsByScope)
	for key, held := range c.claims {
		c.indexClaim(key, held)
		c.reviewAt(held.expires)
	}
	c.mu.Unlock()
	if dropped {
		c.reviewLinks()
	}
}

// Authenticated reports whether the client holds any credential.
func (c *Client) Authenticated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.claims) > 0
}

// Rights is what the client may do on a path, by this node's own state. The empty path is the namespace.
func (c *Client) Rights(path fsm.Path) fsm.Rights { return c.rights(path, true) }

// rights takes requested to mean that the path is the one that a request names.
func (c *Client) rights(path fsm.Path, requested bool) (rights fsm.Rights) {
	resource, name, now := strings.ToLower(path.String()), strings.ToLower(path.Name), time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	var candidates []claimKey
	for _, scope := range sas.ScopesOver(resource[:min(len(resource), sas.MaxLength)]) {
		candidates = append(candidates, c.claimsByScope[scope]...)
	}
	c.broker.group.View(func(m *fsm.Machine) {
		for _, key := range candidates {
			held := c.claims[key]
			if covered := requested && held.forRequest || sas.Covers(key.scope, resource); covered && (key.owner == "" || key.owner == name) && held.expires.After(now) {
				if keys, granted := c.broker.keysOf(m, key.owner, key.rule); slices.Contains(keys, held.key) {
					rights |= granted
				}
			}
		}
	})
	if rights&fsm.ManageRight != 0 {
		return fsm.AllRights
	}
	return rights
}

// Authorize refuses a client that has none of the wanted rights on a path. It reads this
// node's own state and needs no quorum. Every other method of Client checks for itself.
func (c *Client) Authorize(path fsm.Path, wanted fsm.Rights) error {
	return c.authorize(path, wanted, true)
}

func (c *Client) authorize(path fsm.Path, wanted fsm.Rights, requested bool) error {
	if c.rights(path, requested).Allow(wanted) {
		return nil
	}
	return fsm.Errorf(Unauthorized, "Unauthorized access. '%s' claim(s) are required to perform this operation. Resource: '%.300s'.",
		strings.Join(wanted.Names(), ","), path.String())
}

func (c *Client) ruleNames() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []string
	for key := range c.claims {
		names = append(names, key.rule)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}
