package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"raftbus/transport/textfile"
)

const (
	reloadInterval = time.Second
	// localName gets a certificate from the cluster's authority even on a node that has the operator's.
	localName = "own-node.raftbus.invalid"
)

var errNoAuthority = errors.New("this node has no certificate until its cluster has formed")

// Certificates supplies a node's TLS certificate: the operator's, reloaded when its files
// change, or else one that the cluster's authority issues and renews.
type Certificates struct {
	certFile, keyFile string
	names             []string
	log               *slog.Logger

	mu        sync.Mutex
	current   *tls.Certificate
	authority *Authority
	// local is the certificate for localName.
	local *tls.Certificate
	// namespaces has a certificate for each, so that none shows another's names.
	namespaces map[string]*tls.Certificate
	// checked is when the files were last read, and seen what they held.
	checked time.Time
	seen    []byte
}

// NewCertificates reads the operator's files, if given. Otherwise certificates are issued for
// names and for loopback, once SetAuthority has been called.
func NewCertificates(certFile, keyFile string, names []string, log *slog.Logger) (*Certificates, error) {
	c := &Certificates{
		certFile: certFile, keyFile: keyFile, log: log, namespaces: map[string]*tls.Certificate{},
		names: slices.Concat(names, []string{"localhost", "127.0.0.1", "::1"}),
	}
	if certFile == "" {
		return c, nil
	}
	return c, c.reload()
}

// SetAuthority supplies the cluster's authority.
func (c *Certificates) SetAuthority(authority *Authority) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.authority != nil && c.authority.Fingerprint() != authority.Fingerprint() {
		c.local = nil
		if c.certFile == "" {
			c.current = nil
		}
		clear(c.namespaces)
	}
	c.authority = authority
}

// NamesOf returns the names by which clients are expected to reach a namespace: its
// own hosts, and its name in front of each of this node's, or in place of a wildcard.
func (c *Certificates) NamesOf(namespace string, hosts []string) []string {
	names := slices.Clone(hosts)
	for _, name := range c.names {
		if net.ParseIP(name) == nil {
			names = append(names, strings.ToLower(namespace+"."+strings.TrimPrefix(name, "*.")))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Uncovered returns the hosts of a namespace that the operator's certificate, if there is one, does not cover.
// For a namespace with no hosts any name that starts with its own will do.
func (c *Certificates) Uncovered(namespace string, hosts []string) []string {
	if c.certFile == "" {
		return nil
	}
	certificate, _ := c.forHandshake("", "", nil) // The operator's is always there.
	if len(hosts) > 0 {
		return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return covers(certificate, host) })
	}
	for _, name := range certificate.Leaf.DNSNames {
		if first, _, _ := strings.Cut(name, "."); first == "*" || strings.EqualFold(first, namespace) {
			return nil
		}
	}
	return c.NamesOf(namespace, nil)
}

func covers(certificate *tls.Certificate, host string) bool {
	return certificate.Leaf.VerifyHostname(host) == nil
}

// Authority returns what SetAuthority was given, or nil.
func (c *Certificates) Authority() *Authority {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authority
}

// NameFromAuthority returns a server name for which clients that trust only the cluster's authority can verify this node.
func (c *Certificates) NameFromAuthority() string {
	if c.certFile != "" {
		return localName
	}
	return "localhost"
}

func (c *Certificates) forHandshake(serverName, namespace string, hosts []string) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case serverName == localName:
		return c.keepIssued(&c.local, []string{localName})
	case c.certFile == "":
		own, err := c.keepIssued(&c.current, c.names)
		if err == nil && namespace != "" && !covers(own, HostName(serverName)) {
			return c.forNamespace(namespace, c.NamesOf(namespace, hosts))
		}
		return own, err
	case time.Since(c.checked) >= reloadInterval:
		// A renewal replaces the two files one after the other, so a mismatch usually passes.
		if err := c.reload(); err != nil {
			c.log.Warn("keeping the previous TLS certificate", "error", err)
		}
	}
	return c.current, nil
}

func (c *Certificates) forNamespace(namespace string, names []string) (*tls.Certificate, error) {
	// Those of deleted namespaces must not pile up.
	const mostKept = 4096
	if len(c.namespaces) > mostKept {
		clear(c.namespaces)
	}
	last := c.namespaces[namespace]
	if last != nil && !slices.Equal(last.Leaf.DNSNames, names) {
		last = nil
	}
	issued, err := c.keepIssued(&last, names)
	c.namespaces[namespace] = last
	return issued, err
}

// keepIssued returns the certificate in slot, after the authority has issued or renewed it if that is due.
func (c *Certificates) keepIssued(slot **tls.Certificate, names []string) (*tls.Certificate, error) {
	if c.authority == nil {
		return nil, errNoAuthority
	}
	if last := *slot; last == nil || time.Until(last.Leaf.NotAfter) < leafLifetime/2 || time.Now().Before(last.Leaf.NotBefore) {
		issued, err := c.authority.Issue(names)
		if err != nil {
			return nil, err
		}
		*slot = issued
	}
	return *slot, nil
}

// reload compares contents, since a swapped symbolic link need not change any time stamp.
func (c *Certificates) reload() error {
	c.checked = time.Now()
	certPEM, certErr := textfile.Read(c.certFile)
	keyPEM, keyErr := textfile.Read(c.keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return fmt.Errorf("reading the TLS certificate: %w", err)
	}
	content := slices.Concat(certPEM, keyPEM)
	if c.current != nil && bytes.Equal(content, c.seen) {
		return nil
	}
	c.seen = content
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("--tls-cert %s with --tls-key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current = &pair
	c.log.Info("loaded the TLS certificate", "file", c.certFile, "expires", pair.Leaf.NotAfter)
	return nil
}
