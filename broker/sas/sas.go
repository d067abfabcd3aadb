// Package sas reads and writes Service Bus shared access signatures.
//
// It knows nothing of rules or rights.
package sas

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Prefix starts every token.
const Prefix = "SharedAccessSignature "

// MaxLength is far above any token that an SDK makes.
const MaxLength = 8 << 10

// Token is a parsed signature, not yet verified.
type Token struct {
	// Scope is the signed resource, as Scope returns it.
	Scope string
	// Host is that of the signed resource, with its port if it has one.
	Host    string
	KeyName string
	Expires time.Time

	// signed is the resource and expiry exactly as written: SDKs differ in how they encode them.
	signed    string
	signature []byte
}

// Parse reads a token. Its errors never quote the token.
func Parse(text string) (*Token, error) {
	query, isSAS := strings.CutPrefix(strings.TrimSpace(text), Prefix)
	if !isSAS {
		return nil, errors.New("it does not start with " + Prefix)
	}
	if len(text) > MaxLength {
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", MaxLength)
	}
	fields := map[string]string{}
	for field := range strings.SplitSeq(strings.TrimSpace(query), "&") {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.ToLower(name)] = value
	}
	resource, resourceErr := url.QueryUnescape(fields["sr"])
	seconds, expiryErr := strconv.ParseInt(fields["se"], 10, 64)
	signature, signatureErr := base64.StdEncoding.DecodeString(unescape(fields["sig"]))
	switch {
	case resourceErr != nil || resource == "":
		return nil, errors.New("its field sr is missing or malformed")
	case expiryErr != nil:
		return nil, errors.New("its field se is missing or malformed")
	case signatureErr != nil || len(signature) == 0:
		return nil, errors.New("its field sig is missing or malformed")
	case fields["skn"] == "":
		return nil, errors.New("its field skn is missing")
	}
	host, _ := splitResource(resource)
	const lastSecondOfYear9999 = 253402300799
	return &Token{
		// Python encodes the key name twice.
		Scope: Scope(resource), Host: host, KeyName: unescape(unescape(fields["skn"])),
		Expires: time.Unix(min(max(seconds, 0), lastSecondOfYear9999), 0).UTC(),
		signed:  fields["sr"] + "\n" + fields["se"], signature: signature,
	}, nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func mac(key, text string) []byte {
	hash := hmac.New(sha256.New, []byte(key))
	hash.Write([]byte(text))
	return hash.Sum(nil)
}

// SignedWith reports whether key made the token.
func (t *Token) SignedWith(key string) bool { return hmac.Equal(t.signature, mac(key, t.signed)) }

// Sign makes a token for a resource URL.
func Sign(resource, keyName, key string, expires time.Time) string {
	encoded, expiry := url.QueryEscape(resource), strconv.FormatInt(expires.Unix(), 10)
	signature := base64.StdEncoding.EncodeToString(mac(key, encoded+"\n"+expiry))
	return Prefix + "sr=" + encoded + "&sig=" + url.QueryEscape(signature) + "&se=" + expiry + "&skn=" + url.QueryEscape(keyName)
}

// Scope reduces a resource URL, with or without its scheme, to its lower-cased path.
// The namespace is "". A management address stands for its entity.
func Scope(resource string) string {
	_, path := splitResource(resource)
	return strings.TrimSuffix(strings.ToLower(strings.Trim(unescape(path), "/")), "/$management")
}

func splitResource(resource string) (host, path string) {
	resource, _, _ = strings.Cut(resource, "?")
	if _, afterScheme, found := strings.Cut(resource, "://"); found {
		resource = afterScheme
	}
	host, path, _ = strings.Cut(resource, "/")
	return host, path
}

// Covers reports whether path is scope or lies below it. Both are lower-cased.
func Covers(scope, path string) bool {
	rest, found := strings.CutPrefix(path, scope)
	return scope == "" || found && (rest == "" || rest[0] == '/')
}

// ScopesOver lists every scope that covers path, from the namespace down.
func ScopesOver(path string) []string {
	scopes := []string{""}
	for i := 1; i <= len(path); i++ {
		if i == len(path) || path[i] == '/' {
			scopes = append(scopes, path[:i])
		}
	}
	return scopes
}

// OperatorKeyName is the rule that whoever holds the cluster secret can sign for. No stored rule can have this name.
const OperatorKeyName = "$operator"

// OperatorKey derives that rule's key.
func OperatorKey(clusterSecret string) string {
	return base64.StdEncoding.EncodeToString(mac(clusterSecret, "raftbus operator key"))
}
