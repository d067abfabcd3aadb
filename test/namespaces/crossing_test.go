//go:build namespaces

package namespaces

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"

	"raftbus/broker/sas"
	"raftbus/test/harness"
)

func TestNothingOfOneNamespaceCountsInAnother(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	alpha, beta := c.CreateNamespace("alpha", "--nodes", "n1"), c.CreateNamespace("beta", "--nodes", "n1")
	trust, ctx := c.Nodes[0].TLSConfig(), harness.Context(t)
	rootKeys := map[string]string{alpha.Host(): alpha.Key, beta.Host(): beta.Key, "localhost": c.Key}

	// Each has a queue q whose rule has the same name and key.
	shared := base64.StdEncoding.EncodeToString([]byte("0123456789abcdefghijklmnopqrstuv"))
	for host, key := range rootKeys {
		var options admin.ClientOptions
		options.Transport = caller{via: c.Nodes[1], host: host}.secured(trust).httpClient()
		sdk, err := admin.NewClientFromConnectionString("Endpoint=sb://"+host+";SharedAccessKeyName="+harness.KeyName+";SharedAccessKey="+key, &options)
		harness.Must(t, err)
		_, err = sdk.CreateQueue(ctx, "q", &admin.CreateQueueOptions{Properties: &admin.QueueProperties{AuthorizationRules: []admin.AuthorizationRule{
			{KeyName: new("same"), PrimaryKey: &shared, SecondaryKey: &shared, AccessRights: []admin.AccessRight{admin.AccessRightSend}},
		}}})
		harness.Must(t, err)
	}
	issuer := harness.NewIssuer(t)
	certificate, caFile, _ := selfSigned(t, x509.Certificate{Subject: pkix.Name{CommonName: "app"}})
	for _, args := range []string{
		"issuer create login --url " + issuer.URL, "role grant sender --issuer login --principal app",
		"issuer create mesh --client-ca-file " + caFile, "role grant sender --issuer mesh --principal app", "queue create alphas-own",
	} {
		mustSucceed(t, alpha.Run(c.Nodes[1], strings.Fields(args)...))
	}
	// The same issuer gives no right by itself.
	mustSucceed(t, beta.Run(c.Nodes[1], "issuer", "create", "login", "--url", issuer.URL))
	presenting := trust.Clone()
	presenting.Certificates, presenting.ServerName = []tls.Certificate{certificate}, alpha.Host()
	withCertificate := func(from caller) caller {
		from.tls = presenting
		return from
	}
	harness.Eventually(t, "n2 to ask for certificates", func() error {
		return withCertificate(caller{via: c.Nodes[1], host: alpha.Host()}).sendByAMQP(t, amqp.SASLTypeExternal(""), "alphas-own")
	})

	post := func(from caller, token string) string { return from.ask(http.MethodPost, "/q/messages", token) }
	for _, via := range c.Nodes {
		for host := range rootKeys {
			from := caller{via: via, host: host}
			for owner, key := range rootKeys {
				what, wantHTTP, wantAMQP := fmt.Sprintf("that of %s at %s through %s", owner, host, via.Name), "401 ", "unauthorized"
				if owner == host {
					wantHTTP, wantAMQP = "201 ", "<nil>"
				}
				sameKey := tokenFor(owner, "same", shared)
				expectText(t, "a key, "+what, from.sendByAMQP(t, amqp.SASLTypePlain(harness.KeyName, key), "q"), wantAMQP)
				expectText(t, "a signature, "+what, post(from, tokenFor(host, harness.KeyName, key)), wantHTTP)
				expectText(t, "a signature of the same key, "+what, post(from, sameKey), wantHTTP)
				forQueue := sas.Sign("sb://"+owner+"/q", "same", shared, time.Now().Add(time.Hour))
				expectText(t, "that in SASL, "+what, from.sendByAMQP(t, amqp.SASLTypePlain("$jwt", forQueue), "q"), wantAMQP)
				if owner != alpha.Host() {
					continue
				}
				expectText(t, "an issuer's token, "+what, post(from, issuer.Token("app", nil)), wantHTTP)
				expectText(t, "an issuer's token, "+what, from.sendByAMQP(t, amqp.SASLTypePlain("$jwt", issuer.Token("app", nil)), "q"), wantAMQP)
				// TLS is with alpha, which asks for the certificate. localhost picks nothing, so default needs its name.
				named := withCertificate(caller{via: via, host: host})
				if host == "localhost" {
					named.host = "default.localhost"
				}
				expectText(t, "a certificate, "+what, post(named, ""), wantHTTP)
				expectText(t, "a certificate, "+what, named.sendByAMQP(t, amqp.SASLTypeExternal(""), "q"), wantAMQP)
			}
		}
	}

	edge := c.Nodes[1]
	replayed := strings.Replace(beta.ConnectionString(edge), "SharedAccessKeyName="+harness.KeyName+";SharedAccessKey="+beta.Key,
		"SharedAccessSignature="+tokenFor(alpha.Host(), "same", shared), 1)
	sender, _ := linksOf(t, edge.ClientWith(replayed, &azservicebus.ClientOptions{CustomEndpoint: edge.Addr, RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}}), "q")
	expectText(t, "the SDK with another's signature", sender.SendMessage(ctx, &azservicebus.Message{}, nil), "does not lead to this namespace")

	// Both first messages have the sequence number 1, and the first lock of their namespace.
	_, fromAlpha := linksOf(t, alpha.Client(edge), "q")
	_, fromBeta := linksOf(t, beta.Client(edge), "q")
	alphas, betas := harness.ReceiveOne(t, fromAlpha), harness.ReceiveOne(t, fromBeta)
	inBeta, betasToken := caller{via: edge, host: beta.Host()}, tokenFor(beta.Host(), harness.KeyName, beta.Key)
	complete := func(message *azservicebus.ReceivedMessage) string {
		return inBeta.ask(http.MethodDelete, fmt.Sprintf("/q/messages/%d/%s", *message.SequenceNumber, amqp.UUID(message.LockToken)), betasToken)
	}
	expectText(t, "another's lock token", complete(alphas), "404 ")
	expectText(t, "its own lock token", complete(betas), "200 ")

	for _, path := range []string{"/$api/entities", "/$api/connections", "/$api/status", "/$api/issuers", "/$api/namespaces", "/metrics", "/health"} {
		if seen := inBeta.ask(http.MethodGet, path, betasToken); strings.Contains(seen, "alpha") || strings.Contains(seen, "mesh") {
			t.Errorf("%s of beta shows %s", path, seen)
		}
	}
	var listed struct{ Connections []struct{ Address string } }
	harness.Must(t, beta.Call(ctx, edge, http.MethodGet, "connections", nil, &listed))
	// One has failed to sign in, and may still be open.
	if count := len(listed.Connections); count < 1 || count > 2 {
		t.Errorf("beta lists %+v", listed)
	}
	c.Nodes[0].Process().WaitOutput(`audit.* namespace=beta action="sign-in failed"`)
}
