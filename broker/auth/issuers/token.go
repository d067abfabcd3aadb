package issuers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"raftbus/fsm/model"
)

// MaxTokenBytes has room for the 200 groups that Entra ID puts into a token at most.
const MaxTokenBytes = 32 << 10

// algorithms all have public keys. With a shared secret among them, a public key could be used to sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

var (
	// ErrNoKeys means that a token may well be good.
	ErrNoKeys = errors.New("this node has not been able to fetch the keys of the token's issuer")

	errMalformed = errors.New("it is neither a shared access signature nor a JSON Web Token that is signed with RSA, ECDSA or Ed25519")
	errSignature = errors.New("no key of its issuer fits its signature")
	errNoAnswer  = errors.New("the issuer has not answered yet")
)

// ClaimedIssuer is the URL that a token names. Nothing about it is verified.
func ClaimedIssuer(token string) (string, error) {
	if len(token) > MaxTokenBytes {
		return "", fmt.Errorf("it is longer than the limit of %d bytes", MaxTokenBytes)
	}
	var claims struct {
		Issuer string `json:"iss"`
	}
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return "", errMalformed
	}
	return claims.Issuer, nil
}

// Find returns the issuer whose tokens name that URL, or nil.
func Find(issuers []model.Issuer, claimed string) *model.Issuer {
	for i := range issuers {
		if issuers[i].GoesBy(claimed) {
			return &issuers[i]
		}
	}
	return nil
}

// signatureCheck remembers why a signature was refused, which the library passes on only as text.
type signatureCheck struct {
	keys *keySet
	err  error
}

func (c *signatureCheck) VerifySignature(ctx context.Context, token string) (payload []byte, err error) {
	payload, c.err = c.keys.VerifySignature(ctx, token)
	return payload, c.err
}

// Verify checks a token whose claimed URL has led Find to the issuer. Its errors complete "The token is refused:".
func (k *Keyring) Verify(ctx context.Context, issuer *model.Issuer, claimed, token string) (Identity, error) {
	// The library compares only one audience.
	config := &oidc.Config{SkipClientIDCheck: true}
	for _, algorithm := range algorithms {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	signature := &signatureCheck{keys: k.setOf(issuer)}
	verified, err := oidc.NewVerifier(claimed, signature, config).Verify(ctx, token)
	if expired, is := errors.AsType[*oidc.TokenExpiredError](err); is {
		return Identity{}, fmt.Errorf("it expired at %s", expired.Expiry.UTC().Format("2006-01-02 15:04:05Z"))
	}
	if signature.err != nil {
		if keys, _ := signature.keys.known(); keys == nil {
			return Identity{}, ErrNoKeys
		}
		return Identity{}, errSignature
	}
	var claims map[string]any
	if err != nil || verified.Claims(&claims) != nil {
		return Identity{}, errors.New("it is not valid yet, or a claim has the wrong type")
	}
	return identityIn(claims, verified, issuer)
}

func identityIn(claims map[string]any, verified *oidc.IDToken, issuer *model.Issuer) (Identity, error) {
	// SDKs differ in whether they ask for the audience with a final slash.
	accepted := func(audience string) bool {
		return slices.ContainsFunc(issuer.Audiences, func(own string) bool { return strings.TrimSuffix(own, "/") == strings.TrimSuffix(audience, "/") })
	}
	principal, _ := claims[issuer.PrincipalClaim].(string)
	tenant, _ := claims["tid"].(string)
	switch {
	case !slices.ContainsFunc(verified.Audience, accepted):
		return Identity{}, fmt.Errorf("its audience is %.200q, not %s", strings.Join(verified.Audience, ", "), strings.Join(issuer.Audiences, " or "))
	case issuer.EntraTenant != "" && tenant != issuer.EntraTenant:
		return Identity{}, errors.New("it is from another tenant")
	case model.CheckID(principal) != nil:
		return Identity{}, fmt.Errorf("its claim %q names no principal", issuer.PrincipalClaim)
	}
	groups := textsIn(claims[issuer.GroupsClaim])
	if issuer.EntraTenant != "" {
		principal = strings.ToLower(principal)
		for i := range groups {
			groups[i] = strings.ToLower(groups[i])
		}
	}
	return newIdentity(principal, groups, verified.Expiry), nil
}

// textsIn reads a claim that is a text or a list of them.
func textsIn(claim any) (texts []string) {
	items, isList := claim.([]any)
	if !isList {
		items = []any{claim}
	}
	for _, item := range items {
		if text, isText := item.(string); isText {
			texts = append(texts, text)
		}
	}
	return texts
}
