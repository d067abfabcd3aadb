package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

// certify signs a template, which lasts an hour unless it says otherwise. With no signer it makes a CA.
func certify(t *testing.T, template x509.Certificate, signer *tls.Certificate) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(time.Hour)
	}
	if signer == nil {
		template.IsCA, template.BasicConstraintsValid, signer = true, true, &tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, signer.Leaf, key.Public(), signer.PrivateKey)
	harness.Must(t, err)
	leaf, err := x509.ParseCertificate(der)
	harness.Must(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func fileOf(t *testing.T, certificates ...*tls.Certificate) string {
	var text []byte
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})...)
	}
	return harness.WriteFile(t, "ca.pem", string(text))
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	node, ctx := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("idle", "other")}).Nodes[0], harness.Context(t)
	named := func(name string, groups ...string) x509.Certificate {
		return x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}}
	}
	ca, impostor := certify(t, named("CA"), nil), certify(t, named("CA"), nil)
	run(t, node, "issuer", "create", "mesh", "--client-ca-file", fileOf(t, ca))
	for _, holder := range []string{"--principal=app", "--principal=spiffe://shop/billing", "--group=readers"} {
		run(t, node, "role", "grant", "receiver", "--issuer", "mesh", holder, "--scope", "idle")
	}
	trust := node.TLSConfig()
	presenting := func(certificate *tls.Certificate) *tls.Config {
		config := trust.Clone()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
		return config
	}
	listen := func(certificate *tls.Certificate, mechanism amqp.SASLType, queue string) (*amqp.Receiver, error) {
		conn, err := amqp.Dial(ctx, "amqps://"+node.Addr, &amqp.ConnOptions{SASLType: mechanism, TLSConfig: presenting(certificate)})
		if err != nil {
			return nil, errors.Join(errRefused, err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		session, err := conn.NewSession(ctx, nil)
		harness.Must(t, err)
		receiver, err := session.NewReceiver(ctx, queue, nil)
		return receiver, outcomeOfAMQP(err)
	}
	external := amqp.SASLTypeExternal("")

	spiffe, expired, ofServer := named("ignored"), named("app"), named("app")
	spiffe.URIs = []*url.URL{{Scheme: "spiffe", Host: "shop", Path: "/billing"}}
	expired.NotAfter, ofServer.ExtKeyUsage = time.Now().Add(-time.Minute), []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	app, stranger := certify(t, named("app"), ca), certify(t, named("app"), impostor)
	for name, test := range map[string]struct {
		certificate *tls.Certificate
		want        error
	}{
		"a common name": {app, nil}, "a URI": {certify(t, spiffe, ca), nil}, "a group": {certify(t, named("member", "readers"), ca), nil},
		"none": {new(tls.Certificate), errRefused}, "no role": {certify(t, named("nobody"), ca), errRefused}, "another CA": {stranger, errRefused},
		"an expired one": {certify(t, expired, ca), errRefused}, "a server's": {certify(t, ofServer, ca), errRefused},
	} {
		if _, err := listen(test.certificate, external, "idle"); !errors.Is(err, test.want) {
			t.Errorf("AMQP with %s: got %v, want %v", name, err, test.want)
		}
		client := http.Client{Transport: &http.Transport{TLSClientConfig: presenting(test.certificate), DisableKeepAlives: true}}
		response, err := client.Post("https://"+node.Addr+"/idle/messages/head?timeout=0", "", nil)
		harness.Must(t, err)
		harness.Must(t, response.Body.Close())
		if err := outcomeOfStatus(response.StatusCode, ""); !errors.Is(err, test.want) {
			t.Errorf("HTTP with %s: got %v, want %v", name, err, test.want)
		}
	}
	_, err := listen(app, external, "other")
	expectRefusal(t, "a queue outside the scope", err)
	_, err = listen(app, amqp.SASLTypeExternal("someone-else"), "idle")
	expectRefusal(t, "acting as another", err)
	key := createKey(t, node, "reader", "--rights", "listen")
	_, err = listen(stranger, amqp.SASLTypePlain(key.Name, key.PrimaryKey), "idle")
	harness.Must(t, err)

	receiver, err := listen(app, external, "idle")
	harness.Must(t, err)
	run(t, node, "role", "revoke", "receiver", "--issuer", "mesh", "--principal", "app", "--scope", "idle")
	_, err = receiver.Receive(ctx, nil)
	expectRefusal(t, "a link whose role is gone", outcomeOfAMQP(err))

	run(t, node, "role", "grant", "receiver", "--issuer", "mesh", "--principal", "app", "--scope", "other")
	receiver, err = listen(app, external, "other")
	harness.Must(t, err)
	run(t, node, "issuer", "update", "mesh", "--client-ca-file", fileOf(t, impostor, ca))
	run(t, node, "send", "other", "hello")
	_, err = receiver.Receive(ctx, nil)
	harness.Must(t, err)
	run(t, node, "issuer", "update", "mesh", "--client-ca-file", fileOf(t, impostor))
	_, err = receiver.Receive(ctx, nil)
	expectRefusal(t, "a link whose CA is gone", outcomeOfAMQP(err))
}

// TLS has room for 64 KiB of names in its request for a certificate.
func TestManyCAsLockNobodyOut(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	for issuer := range 4 {
		var authorities []*tls.Certificate
		for i := range 20 {
			authorities = append(authorities, certify(t, x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprintf("%d %0900d", issuer, i)}}, nil))
		}
		run(t, node, "issuer", "create", fmt.Sprint("mesh", issuer), "--client-ca-file", fileOf(t, authorities...))
	}
	conn, err := tls.Dial("tcp", node.Addr, node.TLSConfig())
	harness.Must(t, err)
	harness.Must(t, conn.Close())
}
