package issuers

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"

	"raftbus/fsm/model"
)

const (
	// refreshInterval is how long a key that its issuer has withdrawn can still be taken.
	refreshInterval = 5 * time.Minute
	retryInterval   = 15 * time.Second
	// Anyone can present a token that no known key fits. Those cause a fetch each demandInterval, after a first burst.
	demandInterval, demandBurst = 5 * time.Second, 3
	fetchTimeout                = 10 * time.Second

	maxDocumentBytes = 1 << 20
	maxKeys          = 100
	leastRSABits     = 2048
)

// parseKeys reads a JSON Web Key Set. It passes over keys for other uses, as the standard asks.
func parseKeys(document []byte) (keys []jose.JSONWebKey, err error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(document, &set) != nil || len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("the keys are not a JSON Web Key Set of at most %d", maxKeys)
	}
	for _, encoded := range set.Keys {
		// A file of keys is stored as it is, so this goes for keys that are passed over too.
		var private struct{ D, K any }
		if json.Unmarshal(encoded, &private) == nil && (private.D != nil || private.K != nil) {
			return nil, errors.New("the key set holds a private key or a secret")
		}
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) != nil || !key.IsPublic() {
			continue
		}
		if modulus, isRSA := key.Key.(*rsa.PublicKey); (key.Use == "" || key.Use == "sig") && (!isRSA || modulus.N.BitLen() >= leastRSABits) {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return nil, fmt.Errorf("the key set has no key for signatures: RSA of %d bits or more, ECDSA or Ed25519", leastRSABits)
	}
	return keys, nil
}

// keySet has one issuer's public keys, and keeps them while the issuer cannot be reached. The library's
// own set would fetch again for each token that no key fits, and would never notice a withdrawn key.
type keySet struct {
	issuer model.Issuer
	ring   *Keyring
	demand *rate.Limiter

	mu      sync.Mutex
	keys    []jose.JSONWebKey
	problem error
	// fetching is nil, or closes when the fetch that is under way has ended.
	fetching chan struct{}
	due      time.Time
}

func newKeySet(issuer *model.Issuer, ring *Keyring) *keySet {
	s := &keySet{issuer: *issuer, ring: ring, demand: rate.NewLimiter(rate.Every(demandInterval), demandBurst)}
	if issuer.Keys != "" {
		s.keys, s.problem = parseKeys([]byte(issuer.Keys))
	} else {
		s.keys = ring.folder.load(issuer)
	}
	return s
}

func (s *keySet) isFor(issuer *model.Issuer) bool {
	return s.issuer.URL == issuer.URL && s.issuer.Keys == issuer.Keys && s.issuer.CA == issuer.CA
}

func (s *keySet) known() ([]jose.JSONWebKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys, s.problem
}

// VerifySignature implements oidc.KeySet.
func (s *keySet) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, err
	}
	if payload, err := s.verify(signed); err == nil {
		return payload, nil
	}
	s.await(ctx, s.fetchIf(s.demand.Allow))
	return s.verify(signed)
}

func (s *keySet) verify(signed *jose.JSONWebSignature) ([]byte, error) {
	keys, _ := s.known()
	header := signed.Signatures[0].Header
	for i := range keys {
		key := &keys[i]
		if header.KeyID != "" && key.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key); err == nil {
			return payload, nil
		}
	}
	return nil, errSignature
}

func (s *keySet) await(ctx context.Context, fetching <-chan struct{}) {
	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
		}
	}
}

func (s *keySet) fetchIfDue() <-chan struct{} {
	return s.fetchIf(func() bool { return !time.Now().Before(s.due) })
}

// fetchIf starts a fetch if none is under way and wanted, which runs under the lock, agrees. It returns s.fetching.
func (s *keySet) fetchIf(wanted func() bool) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.issuer.Keys == "" && s.fetching == nil && wanted() {
		s.fetching = make(chan struct{})
		go s.fetch()
	}
	return s.fetching
}

func (s *keySet) fetch() {
	keys, err := s.ring.fetch(&s.issuer)
	if err == nil {
		s.ring.folder.save(&s.issuer, keys)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		if s.problem != nil {
			s.ring.log.Info("fetched an issuer's keys again", "issuer", s.issuer.Name)
		}
		s.keys, s.problem, s.due = keys, nil, time.Now().Add(refreshInterval)
	} else {
		// The library quotes the whole answer of a server that refuses.
		err = fmt.Errorf("%.400s", err.Error())
		if s.problem == nil {
			s.ring.log.Warn("cannot fetch an issuer's keys", "issuer", s.issuer.Name, "known_keys", len(s.keys), "error", err)
		}
		s.problem, s.due = err, time.Now().Add(retryInterval)
	}
	close(s.fetching)
	s.fetching = nil
}

func fetchKeys(issuer *model.Issuer) ([]jose.JSONWebKey, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	defer transport.CloseIdleConnections()
	if issuer.CA != "" {
		certificates, err := parseCertificates(issuer.CA)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: poolOf(certificates), MinVersion: tls.VersionTLS12}
	}
	client := &http.Client{Transport: guardedTransport{transport, !strings.HasPrefix(issuer.URL, "https:")}}
	ctx, cancel := context.WithTimeout(oidc.ClientContext(context.Background(), client), fetchTimeout)
	defer cancel()
	provider, err := oidc.NewProvider(ctx, issuer.URL)
	if err != nil {
		return nil, err
	}
	var discovered struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovered); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, discovered.KeysURL, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers with status %d", discovered.KeysURL, response.StatusCode)
	}
	document, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return parseKeys(document)
}

// guardedTransport bounds each answer, and keeps a redirect or a jwks_uri from leading to keys that travel unprotected.
type guardedTransport struct {
	next          http.RoundTripper
	plainLoopback bool
}

func (g guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && (!g.plainLoopback || !isPlainLoopback(request.URL)) {
		return nil, errors.New("keys are fetched only over HTTPS")
	}
	response, err := g.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
	}
	return response, err
}
