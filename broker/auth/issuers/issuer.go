// Package issuers finds out whom a token or a client certificate stands for. It knows nothing of roles.
//
// No error and no line of the log quotes a token, and none is kept: Entra ID's are good at Azure too.
package issuers

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"raftbus/fsm/model"
)

const (
	// ServiceBusAudience is the one that the SDKs ask for, whatever the host.
	ServiceBusAudience = "https://servicebus.azure.net"
	// serviceBusApplication stands for that audience in Entra ID's tokens of version 2.
	serviceBusApplication = "80a10ef9-8168-493d-abf9-3297c4ef6e3c"
)

// Identity is what an issuer has vouched for.
type Identity struct {
	Principal string
	Groups    []string
	Expires   time.Time
	// CA is the one that a certificate leads to, and zero for a token.
	CA Fingerprint
}

// newIdentity leaves out the groups that no role could name.
func newIdentity(principal string, groups []string, expires time.Time) Identity {
	groups = slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return model.CheckID(group) != nil })
	return Identity{Principal: principal, Groups: groups, Expires: expires}
}

var tenantID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Complete gives an issuer its defaults, and refuses one that could never vouch for anyone.
func Complete(issuer *model.Issuer) error {
	if err := issuer.Check(); err != nil {
		return err
	}
	if err := complete(issuer); err != nil {
		return model.Errorf(model.InvalidArgument, "The issuer is not valid: %v.", err)
	}
	return nil
}

func complete(issuer *model.Issuer) error {
	if issuer.ClientCA != "" {
		if issuer.URL+issuer.EntraTenant+issuer.PrincipalClaim+issuer.GroupsClaim+issuer.Keys+issuer.CA != "" || len(issuer.Audiences) > 0 {
			return errors.New("one that has a CA for clients takes no setting for tokens")
		}
		_, err := parseCertificates(issuer.ClientCA)
		return err
	}
	audiences, principalClaim := []string{ServiceBusAudience}, "sub"
	if issuer.EntraTenant = strings.ToLower(issuer.EntraTenant); issuer.EntraTenant != "" {
		if !tenantID.MatchString(issuer.EntraTenant) {
			return errors.New("the tenant must be given by its id, which is a GUID")
		}
		issuer.URL = cmp.Or(issuer.URL, "https://login.microsoftonline.com/"+issuer.EntraTenant+"/v2.0")
		audiences, principalClaim = append(audiences, serviceBusApplication), "oid"
	}
	if len(issuer.Audiences) == 0 {
		issuer.Audiences = audiences
	}
	issuer.PrincipalClaim, issuer.GroupsClaim = cmp.Or(issuer.PrincipalClaim, principalClaim), cmp.Or(issuer.GroupsClaim, "groups")
	address, err := url.Parse(issuer.URL)
	switch {
	case err != nil || address.Host == "" || address.User != nil || strings.ContainsAny(issuer.URL, "?#"):
		return errors.New("it needs a URL such as https://login.example.com/realms/shop, with no user or query")
	case address.Scheme != "https" && !isPlainLoopback(address):
		return errors.New("its URL must start with https://, unless it is on loopback")
	case slices.Contains(issuer.Audiences, ""):
		return errors.New("an audience is empty")
	case issuer.Keys != "" && issuer.CA != "":
		return errors.New("with a file of keys nothing is fetched, so it takes no CA")
	case issuer.Keys != "":
		_, err = parseKeys([]byte(issuer.Keys))
	case issuer.CA != "":
		_, err = parseCertificates(issuer.CA)
	}
	return err
}

func isPlainLoopback(address *url.URL) bool {
	ip, _ := netip.ParseAddr(address.Hostname()) // A name gives an address that is not loopback.
	return address.Scheme == "http" && (ip.IsLoopback() || address.Hostname() == "localhost")
}

// parseCertificates refuses any other block, so that a private key in the same file is never stored.
func parseCertificates(text string) (certificates []*x509.Certificate, err error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("the CA's file has a %.40q that is not a certificate", block.Type)
		}
		certificates = append(certificates, certificate)
	}
	if certificates == nil {
		return nil, errors.New("the CA's file holds no PEM certificate")
	}
	return certificates, nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
