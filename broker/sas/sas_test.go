package sas

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestTokensAsEachSDKWritesThem(t *testing.T) {
	for _, test := range []struct{ sdk, resource, keyName, scope string }{
		{"Go", "amqp%3a%2f%2flocalhost%3a5672%2forders%2f%24management", "my.key", "orders"},
		{"Go administration", "https%3a%2f%2fhost%2f%24resources%2fqueues%3fapi-version%3d2024-05", "my.key", "$resources/queues"},
		{"JS", "sb%3A%2F%2Flocalhost%3A5672%2FEvents%2FSubscriptions%2FAudit", "my.key", "events/subscriptions/audit"},
		{"Python", "sb%3A%2F%2Fhost%2Fa%252Fb", "my%252Ekey", "a/b"},
		{".NET", "amqps%3a%2f%2fhost%2f", "my.key", ""},
		{"ready-made", "127.0.0.1", "my.key", ""},
	} {
		signature := url.QueryEscape(base64.StdEncoding.EncodeToString(mac("secret", test.resource+"\n1800000000")))
		token, err := Parse(Prefix + "sig=" + signature + "&se=1800000000&skn=" + test.keyName + "&sr=" + test.resource)
		if err != nil || token.Scope != test.scope || token.KeyName != "my.key" || token.Expires.Unix() != 1_800_000_000 {
			t.Fatalf("%s: parsed %+v: %v", test.sdk, token, err)
		}
		if !token.SignedWith("secret") || token.SignedWith("other") {
			t.Errorf("%s: the signature is judged wrongly", test.sdk)
		}
	}
}

func TestAScopeCoversWholeSegments(t *testing.T) {
	for path, want := range map[string]bool{"orders": true, "orders/$deadletterqueue": true, "orders2": false, "order": false, "": false} {
		if Covers("orders", path) != want || !Covers("", path) {
			t.Errorf("%q is judged wrongly", path)
		}
	}
}

func FuzzParse(f *testing.F) {
	genuine := Sign("sb://host/orders", "rule", "secret", time.Unix(1_800_000_000, 0))
	for _, text := range []string{genuine, genuine[:40], strings.Replace(genuine, "se=18", "se=19", 1), strings.Replace(genuine, "orders", "other", 1), ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := Parse(text); err == nil && token.SignedWith("secret") && (token.Scope != "orders" || token.Expires.Unix() != 1_800_000_000) {
			t.Fatalf("a changed token was accepted: %+v", token)
		}
	})
}

func TestScopesOverAgreesWithCovers(t *testing.T) {
	for _, path := range []string{"", "q", "orders/eu", "t/subscriptions/s/$deadletterqueue", "/a//b/"} {
		listed := map[string]bool{}
		for _, scope := range ScopesOver(path) {
			listed[scope] = true
		}
		for end := range len(path) + 1 {
			if scope := path[:end]; listed[scope] != Covers(scope, path) {
				t.Errorf("the scope %q of %q is listed: %t", scope, path, listed[scope])
			}
		}
	}
}
