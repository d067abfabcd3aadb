package issuers

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"raftbus/fsm/model"
)

// maxChain bounds what a stranger can make a node verify.
const maxChain = 8

// maxNamedBytes bounds the names of the CAs that TLS sends to each client. Java gives up on a message of 32 KiB, and the protocol ends at 64.
const maxNamedBytes = 16 << 10

// Fingerprint is the hash of a CA's certificate.
type Fingerprint [sha256.Size]byte

// Authorities has the issuers' CAs for clients. Every TLS handshake needs them, so they are parsed
// only when they change. Its zero value is ready, and it is safe for concurrent use.
type Authorities struct{ latest atomic.Pointer[parsedCAs] }

type parsedCAs struct {
	from []model.Issuer
	// roots and trusted go by the issuer's id.
	roots   map[uint64]*x509.CertPool
	trusted map[uint64]map[Fingerprint]bool
	named   *x509.CertPool
}

func (a *Authorities) of(issuers []model.Issuer) *parsedCAs {
	same := func(a, b model.Issuer) bool { return a.ID == b.ID && a.ClientCA == b.ClientCA }
	if known := a.latest.Load(); known != nil && slices.EqualFunc(known.from, issuers, same) {
		return known
	}
	parsed := &parsedCAs{from: issuers, roots: map[uint64]*x509.CertPool{}, trusted: map[uint64]map[Fingerprint]bool{}}
	var all []*x509.Certificate
	nameBytes := 0
	for _, issuer := range issuers {
		certificates, err := parseCertificates(issuer.ClientCA)
		if err != nil {
			continue // An issuer of tokens has none.
		}
		parsed.roots[issuer.ID], parsed.trusted[issuer.ID] = poolOf(certificates), map[Fingerprint]bool{}
		for _, certificate := range certificates {
			parsed.trusted[issuer.ID][sha256.Sum256(certificate.Raw)] = true
			nameBytes += 2 + len(certificate.RawSubject)
		}
		all = append(all, certificates...)
	}
	if nameBytes > maxNamedBytes {
		parsed.named = x509.NewCertPool()
	} else if all != nil {
		parsed.named = poolOf(all)
	}
	a.latest.Store(parsed)
	return parsed
}

// Named are the CAs that TLS names when it asks for a certificate, or nil if no issuer takes
// certificates. If there are too many to name it is empty, which asks for a certificate of any CA.
func (a *Authorities) Named(issuers []model.Issuer) *x509.CertPool { return a.of(issuers).named }

// Trusts reports whether the issuer with that id still has a CA.
func (a *Authorities) Trusts(issuers []model.Issuer, issuerID uint64, ca Fingerprint) bool {
	return a.of(issuers).trusted[issuerID][ca]
}

// Verify finds the first issuer that has signed a chain. TLS must have shown that the client has the key of its first
// certificate. The principal is that certificate's URI, as in SPIFFE, or else its common name. Its organizations are the groups.
func (a *Authorities) Verify(issuers []model.Issuer, chain []*x509.Certificate) (*model.Issuer, Identity, error) {
	if len(chain) == 0 || len(chain) > maxChain {
		return nil, Identity{}, fmt.Errorf("the client must present 1 to %d certificates", maxChain)
	}
	leaf, refusal := chain[0], errors.New("no issuer of this namespace has signed it")
	parsed := a.of(issuers)
	for i := range issuers {
		roots := parsed.roots[issuers[i].ID]
		if roots == nil {
			continue
		}
		paths, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		if _, invalid := errors.AsType[x509.CertificateInvalidError](err); invalid {
			refusal = err
		}
		if err != nil {
			continue
		}
		principal := leaf.Subject.CommonName
		if len(leaf.URIs) > 0 {
			principal = leaf.URIs[0].String()
		}
		if len(leaf.URIs) > 1 || model.CheckID(principal) != nil {
			return nil, Identity{}, errors.New("it needs one URI, or none and a common name")
		}
		firstToExpire := slices.MinFunc(paths[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		identity := newIdentity(principal, leaf.Subject.Organization, firstToExpire.NotAfter)
		identity.CA = sha256.Sum256(paths[0][len(paths[0])-1].Raw)
		return &issuers[i], identity, nil
	}
	return nil, Identity{}, refusal
}
