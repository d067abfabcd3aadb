//go:build sdk

package sdk_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"raftbus/test/harness"
)

const goProgram = "target/credential"

// TestGo is only about signing in, since the rest of test/ uses the Go SDK. It begins with what `dev` prints.
func TestGo(t *testing.T) {
	dir := t.TempDir()
	dev := harness.Spawn(t, nil, "dev", "--identity", "--nodes", "1", "--data", dir)
	dev.WaitOutput("Ctrl-C")
	var printed []string
	for _, match := range regexp.MustCompile(`(?m)^export (\S+)$`).FindAllStringSubmatch(dev.Output(), -1) {
		printed = append(printed, match[1])
	}
	laptop := suite{t: t, dir: "go", caFile: filepath.Join(dir, "ca.pem"), env: os.Environ()}
	laptop.runWithCredential(printed, goProgram)
	harness.Must(t, dev.Signal(os.Interrupt))
	dev.Result()

	start(t, "go").testDefaultCredential(goProgram)
}

// token is that of a pod which owns the prefix pod-. Its issuer runs on loopback.
func (s *suite) token(life time.Duration) string {
	const principal = "system:serviceaccount:shop:billing"
	if s.issuer == nil {
		s.issuer = harness.NewIssuer(s.t)
		for _, args := range []string{"issuer create cluster --url " + s.issuer.URL, "role grant owner --issuer cluster --scope pod-* --principal " + principal} {
			if result := s.cluster.Nodes[0].Run(strings.Fields(args)...); result.Code != 0 {
				s.t.Fatal(result.Stderr)
			}
		}
	}
	return s.issuer.Token(principal, harness.Claims{"exp": time.Now().Add(life).Unix()})
}

// testDefaultCredential runs a program that knows only the host name, once with a pod's token file and once with a key as its secret.
func (s *suite) testDefaultCredential(argv ...string) {
	s.t.Helper()
	authority := []string{"AZURE_AUTHORITY_HOST=https://localhost", "AZURE_TENANT_ID=adfs"}
	s.runWithCredential(append(authority, "AZURE_TOKEN_CREDENTIALS=WorkloadIdentityCredential", "AZURE_CLIENT_ID=billing",
		"AZURE_FEDERATED_TOKEN_FILE="+harness.WriteFile(s.t, "token", s.token(time.Hour)+"\n")), argv...)
	if !strings.Contains(s.cluster.Nodes[0].Log(), "action=delete target=pod-orders principal=cluster:system:serviceaccount:shop:billing") {
		s.t.Error("the audit log does not name the pod")
	}
	s.runWithCredential(append(authority, "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential", "AZURE_CLIENT_ID="+harness.KeyName,
		"AZURE_CLIENT_SECRET="+s.cluster.Key), argv...)
}

// runWithCredential makes sure that no identity library can try a metadata address or Azure.
func (s *suite) runWithCredential(variables []string, argv ...string) {
	s.t.Helper()
	interfaces, err := net.Interfaces()
	harness.Must(s.t, err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }) {
		s.t.Fatal("this needs a network namespace with loopback alone: start it with ./run")
	}
	if !slices.ContainsFunc(variables, func(variable string) bool { return strings.HasPrefix(variable, "AZURE_TOKEN_CREDENTIALS=") }) {
		s.t.Fatalf("AZURE_TOKEN_CREDENTIALS is not among %q", variables)
	}
	own := *s
	own.env = slices.DeleteFunc(slices.Clone(s.env), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "AZURE_") || strings.HasSuffix(name, "_PROXY")
	})
	own.env = slices.Concat(own.env, variables, []string{"SSL_CERT_FILE=" + s.caFile, "REQUESTS_CA_BUNDLE=" + s.caFile})
	if output := own.run(argv...); !strings.Contains(output, "received: hello") {
		s.t.Error("the program did not print the message that it sent")
	}
}
