package transport

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

const (
	authorityLifetime = 30 * 365 * 24 * time.Hour
	leafLifetime      = 90 * 24 * time.Hour
	// clockAllowance makes a new certificate valid for clients whose clocks are behind.
	clockAllowance = 24 * time.Hour
)

// Authority is a cluster's own certificate authority.
type Authority struct {
	pair   tls.Certificate
	stored []byte
}

// GenerateAuthority makes an authority, in the form that ParseAuthority reads. It holds the
// private key.
func GenerateAuthority() ([]byte, error) {
	pair, err := sign(&x509.Certificate{
		// Trust stores look authorities up by name, so two clusters must not share one.
		Subject:               pkix.Name{Organization: []string{"raftbus"}, CommonName: "raftbus CA " + rand.Text()[:8]},
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}, authorityLifetime, nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	return append((&Authority{pair: *pair}).CertificatePEM(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), nil
}

// ParseAuthority reads what GenerateAuthority made.
func ParseAuthority(stored []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(stored, stored)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's certificate authority: %w", err)
	}
	return &Authority{pair, stored}, nil
}

// Stored returns what ParseAuthority was given, with the private key.
func (a *Authority) Stored() []byte { return a.stored }

// CertificatePEM returns the public certificate that clients trust.
func (a *Authority) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Leaf.Raw})
}

// Fingerprint returns the SHA-256 of the certificate, in hexadecimal.
func (a *Authority) Fingerprint() string { return Fingerprint(a.pair.Leaf.Raw) }

// Fingerprint returns the SHA-256 of a certificate in DER form, in hexadecimal.
func Fingerprint(der []byte) string { return fmt.Sprintf("%x", sha256.Sum256(der)) }

// Issue makes a server certificate for names, which are DNS names and IP addresses.
func (a *Authority) Issue(names []string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"raftbus"}, CommonName: "raftbus node"},
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return sign(template, leafLifetime, &a.pair)
}

// sign gives template a new key. With no issuer it signs itself.
func sign(template *x509.Certificate, lifetime time.Duration, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockAllowance), time.Now().Add(lifetime)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}
