//go:build namespaces

package namespaces

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/broker/sas"
	"raftbus/test/harness"
)

// caller dials one node, whatever host it names. It uses TLS if it has settings for that.
type caller struct {
	via  *harness.Node
	host string
	tls  *tls.Config
}

func (c caller) secured(trust *tls.Config) caller {
	c.tls = trust.Clone()
	c.tls.ServerName = c.host
	return c
}

func (c caller) httpClient() *http.Client {
	return &http.Client{Timeout: harness.Patience, Transport: &http.Transport{
		TLSClientConfig: c.tls, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, c.via.Addr)
		},
	}}
}

// ask returns the status and the body as one text, or the error.
func (c caller) ask(method, path, token string) string {
	scheme := "http://"
	if c.tls != nil {
		scheme = "https://"
	}
	request, err := http.NewRequest(method, scheme+c.host+path, strings.NewReader(map[string]string{http.MethodPost: "hello"}[method]))
	if err != nil {
		return err.Error()
	}
	if token != "" {
		request.Header.Set("Authorization", token)
	}
	response, err := c.httpClient().Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

// await waits until GET path gives an answer that starts with want.
func (c caller) await(t *testing.T, path, want string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s%s on %s to answer %s", c.host, path, c.via.Name, want), func() error {
		if got := c.ask(http.MethodGet, path, ""); !strings.HasPrefix(got, want) {
			return fmt.Errorf("it answers %s", got)
		}
		return nil
	})
}

// sendByAMQP signs in with SASL, and names the host only in TLS and the open frame.
func (c caller) sendByAMQP(t *testing.T, mechanism amqp.SASLType, queue string) error {
	ctx, scheme := harness.Context(t), "amqp://"
	if c.tls != nil {
		scheme = "amqps://"
	}
	conn, err := amqp.Dial(ctx, scheme+c.via.Addr, &amqp.ConnOptions{SASLType: mechanism, HostName: c.host, TLSConfig: c.tls})
	if err != nil {
		return err
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		// The reason for a refusal is the connection's.
		_ = conn.Close()
		return cmp.Or(conn.Err(), err)
	}
	sender, err := session.NewSender(ctx, queue, nil)
	if err != nil {
		return err
	}
	return sender.Send(ctx, amqp.NewMessage([]byte("hello")), nil)
}

func tokenFor(host, rule, key string) string {
	return sas.Sign("sb://"+host+"/", rule, key, time.Now().Add(time.Hour))
}

func expectText(t *testing.T, what string, got any, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%s: got %.600v, want %q in it", what, fmt.Sprint(got), want)
		}
	}
}

// selfSigned returns a certificate that is its own CA, and the files of it and its key.
func selfSigned(t *testing.T, template x509.Certificate) (certificate tls.Certificate, certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	template.NotAfter, template.IsCA, template.BasicConstraintsValid = time.Now().Add(time.Hour), true, true
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key)
	harness.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	harness.Must(t, err)
	write := func(kind string, content []byte) string {
		return harness.WriteFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, write("CERTIFICATE", der), write("PRIVATE KEY", keyDER)
}
