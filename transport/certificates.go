package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"raftbus/transport/textfile"
)

const reloadInterval = time.Second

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
	// checked is when the files were last read, and seen what they held.
	checked time.Time
	seen    []byte
}

// NewCertificates reads the operator's files, if given. Otherwise certificates are issued for
// names and for loopback, once SetAuthority has been called.
func NewCertificates(certFile, keyFile string, names []string, log *slog.Logger) (*Certificates, error) {
	c := &Certificates{
		certFile: certFile, keyFile: keyFile, log: log,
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
	c.authority = authority
}

// Authority returns what SetAuthority was given, or nil.
func (c *Certificates) Authority() *Authority {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authority
}

func (c *Certificates) forHandshake(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.certFile != "":
		if time.Since(c.checked) >= reloadInterval {
			// A renewal replaces the two files one after the other, so a mismatch usually passes.
			if err := c.reload(); err != nil {
				c.log.Warn("keeping the previous TLS certificate", "error", err)
			}
		}
	case c.authority == nil:
		return nil, errNoAuthority
	case c.current == nil || time.Until(c.current.Leaf.NotAfter) < leafLifetime/2 || time.Now().Before(c.current.Leaf.NotBefore):
		issued, err := c.authority.Issue(c.names)
		if err != nil {
			return nil, err
		}
		c.current = issued
	}
	return c.current, nil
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
