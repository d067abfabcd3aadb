package harness

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Issuer is an OpenID Connect issuer on loopback. Any goroutine may use it.
type Issuer struct {
	*httptest.Server
	// Fetches counts the requests for its keys. While Down is set, it answers every request with an error.
	Fetches atomic.Int64
	Down    atomic.Bool

	t   testing.TB
	mu  sync.Mutex
	key jose.JSONWebKey
}

// Claims replace those of a token. A nil value removes one.
type Claims map[string]any

// NewIssuer starts an issuer that speaks plain HTTP.
func NewIssuer(t testing.TB) *Issuer { return startIssuer(t, httptest.NewServer) }

// NewTLSIssuer starts an issuer whose certificate is signed by its CA alone.
func NewTLSIssuer(t testing.TB) *Issuer { return startIssuer(t, httptest.NewTLSServer) }

func startIssuer(t testing.TB, start func(http.Handler) *httptest.Server) *Issuer {
	i := &Issuer{t: t}
	i.Rotate()
	i.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case i.Down.Load():
			http.Error(w, "down for the test", http.StatusBadGateway)
		case r.URL.Path == "/keys":
			i.Fetches.Add(1)
			_, _ = w.Write([]byte(i.Keys()))
		default:
			_ = json.NewEncoder(w).Encode(map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys"})
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *Issuer) check(err error) {
	if err != nil {
		i.t.Error(err)
	}
}

// Rotate withdraws the signing key, and makes another.
func (i *Issuer) Rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	i.check(err)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = jose.JSONWebKey{Key: key, KeyID: rand.Text(), Use: "sig"}
}

func (i *Issuer) current() *jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return new(i.key)
}

// Keys is the JSON Web Key Set.
func (i *Issuer) Keys() string {
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.current().Public()}})
	i.check(err)
	return string(set)
}

// CA is the PEM certificate of a NewTLSIssuer.
func (i *Issuer) CA() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw}))
}

// Token is for Service Bus and lasts an hour, unless changes say otherwise.
func (i *Issuer) Token(subject string, changes Claims) string {
	return i.sign(jose.RS256, i.current(), subject, changes)
}

// TokenWithKeyID names a key that the issuer does not have.
func (i *Issuer) TokenWithKeyID(subject, id string) string {
	key := i.current()
	key.KeyID = id
	return i.sign(jose.RS256, key, subject, nil)
}

// TokenSignedWithPublicKey uses the public key as the secret of HS256, which a careless verifier would take.
func (i *Issuer) TokenSignedWithPublicKey(subject string) string {
	key := i.current()
	public, err := x509.MarshalPKIXPublicKey(key.Public().Key)
	i.check(err)
	key.Key = pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})
	return i.sign(jose.HS256, key, subject, nil)
}

func (i *Issuer) sign(algorithm jose.SignatureAlgorithm, key *jose.JSONWebKey, subject string, changes Claims) string {
	claims := map[string]any{"iss": i.URL, "sub": subject, "aud": "https://servicebus.azure.net", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	i.check(err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	i.check(err)
	return token
}
