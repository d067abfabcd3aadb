package issuers

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"raftbus/fsm/model"
)

// maxChain bounds what a stranger can make a node verify.
const maxChain = 8

// ClientCAs are the certificates of all issuers that vouch for clients' certificates, or nil if none does.
func ClientCAs(issuers []model.Issuer) *x509.CertPool {
	var all []*x509.Certificate
	for i := range issuers {
		certificates, _ := parseCertificates(issuers[i].ClientCA) // An issuer of tokens has none.
		all = append(all, certificates...)
	}
	if all == nil {
		return nil
	}
	return poolOf(all)
}

// VerifyCertificate finds the first issuer that has signed a chain. TLS must have shown that the client has the key of its first
// certificate. The principal is that certificate's URI, as in SPIFFE, or else its common name. Its organizations are the groups.
func VerifyCertificate(issuers []model.Issuer, chain []*x509.Certificate) (*model.Issuer, Identity, error) {
	if len(chain) == 0 || len(chain) > maxChain {
		return nil, Identity{}, fmt.Errorf("the client must present 1 to %d certificates", maxChain)
	}
	leaf, refusal := chain[0], errors.New("no issuer of this namespace has signed it")
	for i := range issuers {
		roots, err := parseCertificates(issuers[i].ClientCA)
		if err != nil {
			continue
		}
		paths, err := leaf.Verify(x509.VerifyOptions{Roots: poolOf(roots), Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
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
		return &issuers[i], newIdentity(principal, leaf.Subject.Organization, firstToExpire.NotAfter), nil
	}
	return nil, Identity{}, refusal
}
