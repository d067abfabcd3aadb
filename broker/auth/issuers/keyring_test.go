package issuers

import (
	"crypto/ed25519"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"raftbus/fsm/model"
)

func keyAndToken(t *testing.T, issuer *model.Issuer) (jose.JSONWebKey, string) {
	public, private, _ := ed25519.GenerateKey(nil)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	if err != nil {
		t.Fatal(err)
	}
	claims := jwt.Claims{Issuer: issuer.URL, Subject: "app", Audience: issuer.Audiences, Expiry: jwt.NewNumericDate(time.Now().Add(24 * time.Hour))}
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{Key: public}, token
}

func TestAWithdrawnKeyStopsWorkingAndAnOutageWithdrawsNone(t *testing.T) {
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		issuer := model.Issuer{ID: 1, URL: "https://issuer.invalid", Audiences: []string{"bus"}, PrincipalClaim: "sub"}
		oldKey, oldToken := keyAndToken(t, &issuer)
		newKey, newToken := keyAndToken(t, &issuer)
		var (
			// published is nil while the issuer is down.
			published atomic.Pointer[jose.JSONWebKey]
			keyring   *Keyring
		)
		start := func() {
			keyring = NewKeyring(folder, slog.New(slog.DiscardHandler))
			keyring.fetch = func(*model.Issuer) ([]jose.JSONWebKey, error) {
				if key := published.Load(); key != nil {
					return []jose.JSONWebKey{*key}, nil
				}
				return nil, errors.New("down")
			}
			// A node that starts has yet to replay its log.
			keyring.Refresh(nil)
		}
		expectAfter := func(pause time.Duration, what, token string, want error) {
			t.Helper()
			time.Sleep(pause)
			keyring.Refresh([]model.Issuer{issuer})
			synctest.Wait()
			if _, err := keyring.Verify(t.Context(), &issuer, issuer.URL, token); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", what, err, want)
			}
		}
		start()
		published.Store(&oldKey)
		expectAfter(0, "a published key", oldToken, nil)
		published.Store(&newKey)
		expectAfter(refreshInterval-time.Second, "a withdrawn key before the refresh", oldToken, nil)
		expectAfter(time.Second, "a withdrawn key after the refresh", oldToken, errSignature)

		published.Store(nil)
		expectAfter(time.Hour, "a known key in an outage", newToken, nil)
		start()
		expectAfter(0, "a known key after a restart", newToken, nil)
		expectAfter(0, "a withdrawn key after a restart", oldToken, errSignature)
		published.Store(&oldKey)
		expectAfter(retryInterval, "a key that was withdrawn in the outage", newToken, errSignature)

		published.Store(nil)
		issuer.URL = "https://other.invalid"
		_, foreign := keyAndToken(t, &issuer)
		expectAfter(0, "another issuer with the same id", foreign, ErrNoKeys)
		keyring.Refresh(nil)
		if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
			t.Errorf("a deleted issuer leaves %v, %v", files, err)
		}
	})
}
