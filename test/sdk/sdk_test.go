//go:build sdk

// Package sdk_test gives the suite of each official SDK a three-node cluster, and kills the leader
// when the suite asks. Start it with ./run, which installs the SDKs and makes the network namespace.
package sdk_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"raftbus/cmd/raftbus/child"
	"raftbus/test/harness"
)

func TestJS(t *testing.T) {
	s := start(t, "js")
	s.env = append(s.env, "NODE_EXTRA_CA_CERTS="+s.caFile)
	// From its own folder the example would not find node_modules.
	source, err := os.ReadFile(s.example("js/example.mjs"))
	harness.Must(t, err)
	s.runExample("node", "--input-type=module", "--eval", string(source))
	s.testDefaultCredential("node", "credential.js")
	s.run("node", "--test", "--test-concurrency=1", "--test-reporter=spec")
}

func TestPython(t *testing.T) {
	s := start(t, "python")
	s.runExample(".venv/bin/python", s.example("python/example.py"))
	s.testDefaultCredential(".venv/bin/python", "credential.py")
	s.run(".venv/bin/python", "-m", "pytest", "--verbose", "--tb=short")
}

func TestJava(t *testing.T) {
	s := start(t, "java")
	java := s.java()
	s.runExample(append(java, s.example("java/Example.java"))...)
	if os.Getenv("RAFTBUS_TEST_ONLY") == "" {
		s.testDefaultCredential(append(java, "Credential")...)
	}
	s.runJUnit(java)
}

func TestJMS(t *testing.T) {
	if only := os.Getenv("RAFTBUS_TEST_ONLY"); only == "" || only == "dev" {
		// It comes first, since the suite's cluster takes port 5671.
		t.Run("dev", testJMSWithWhatDevPrints)
		if only == "dev" {
			return
		}
	}
	s := start(t, "jms")
	s.runJUnit(s.java())
}

func testJMSWithWhatDevPrints(t *testing.T) {
	dev := harness.Spawn(t, nil, "dev", "--nodes", "1", "--data", filepath.Join(t.TempDir(), "a folder"))
	printed := dev.WaitOutput(`(Endpoint=\S+)\n +(keytool .*)\n +(java .*) \.\.\.\n`)
	s := &suite{t: t, dir: "jms", env: append(os.Environ(), "RAFTBUS_CONNECTION_STRING="+printed[1])}
	script := printed[2] + " && exec " + printed[3] + ` -XX:TieredStopAtLevel=1 -cp 'target/classes:target/lib/*' "$0"`
	if output := s.run("sh", "-c", script, s.example("jms/Example.java")); !strings.Contains(output, "received: hello") {
		t.Error("the example did not print the message that it sent")
	}
}

// java is the command for a JVM that trusts the cluster.
func (s *suite) java() []string {
	store := filepath.Join(s.t.TempDir(), "raftbus.p12")
	s.run("keytool", "-importcert", "-noprompt", "-alias", "raftbus", "-file", s.caFile, "-keystore", store, "-storepass", "changeit")
	return []string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
		"-Djavax.net.ssl.trustStore=" + store, "-Djavax.net.ssl.trustStorePassword=changeit",
		"-cp", "target/classes:target/lib/*",
	}
}

func (s *suite) runJUnit(java []string) {
	selection := "--scan-classpath=target/classes"
	if only := os.Getenv("RAFTBUS_TEST_ONLY"); strings.Contains(only, "#") {
		selection = "--select-method=" + only
	} else if only != "" {
		selection = "--select-class=" + only
	}
	s.run(append(java, "org.junit.platform.console.ConsoleLauncher", "execute", selection,
		"--fail-if-no-tests", "--disable-banner", "--disable-ansi-colors", "--details-theme=ascii",
		"--config=junit.jupiter.execution.timeout.default=3m",
		"--config=junit.jupiter.execution.parallel.enabled=true",
		"--config=junit.jupiter.execution.parallel.mode.default=concurrent",
		"--config=junit.jupiter.execution.parallel.config.strategy=fixed",
		"--config=junit.jupiter.execution.parallel.config.fixed.parallelism=6")...)
}

// suite is a cluster and the folder of the tests that use it.
type suite struct {
	t           *testing.T
	cluster     *harness.Cluster
	dir, caFile string
	env         []string
	// issuer is nil until a token is needed.
	issuer *harness.Issuer
	// errands carries work to the test's own goroutine, where the harness must be called.
	errands chan func()
}

func start(t *testing.T, dir string) *suite {
	cluster := harness.New(t, harness.Options{Entities: harness.Queues("orders")})
	front := cluster.Nodes[0]
	front.Flags = append(front.Flags, "--listen", "127.0.0.1:443", "--listen", "127.0.0.1:5671")
	cluster.StartAll()
	s := &suite{t: t, cluster: cluster, dir: dir, caFile: harness.WriteFile(t, "ca.pem", front.CA()), errands: make(chan func())}

	control := http.NewServeMux()
	control.Handle("POST /follower", s.errand(func() string { return cluster.Followers()[0].ConnectionString() }))
	control.Handle("POST /leader", s.errand(func() string { return cluster.Leader().ConnectionString() }))
	control.Handle("POST /token", s.errand(func() string { return s.token(time.Hour) }))
	control.Handle("POST /brief-token", s.errand(func() string { return s.token(8 * time.Second) }))
	control.Handle("POST /kill-leader", s.errand(s.killLeader))
	control.Handle("POST /front-follows", s.errand(func() string {
		for cluster.Leader() == front {
			s.killLeader()
		}
		return ""
	}))
	control.Handle("POST /kill-front", s.errand(func() string {
		front.Kill()
		front.Restart()
		return ""
	}))
	control.Handle("POST /namespace", s.errand(func() string {
		billing := cluster.CreateNamespace("billing", "--nodes", "n3")
		billing.CreateQueue(front, "invoices")
		return billing.Key
	}))
	control.Handle("POST /slow-cluster", s.errand(func() string {
		return harness.StartApart(t, 80*time.Millisecond, harness.Queues("orders")).Followers()[0].ConnectionString()
	}))
	server := httptest.NewServer(control)
	t.Cleanup(server.Close)

	s.env = append(os.Environ(),
		"RAFTBUS_CONNECTION_STRING="+cluster.Followers()[0].ConnectionString(),
		"RAFTBUS_NODES="+cluster.Nodes[0].Addr+","+cluster.Nodes[1].Addr+","+cluster.Nodes[2].Addr,
		"RAFTBUS_CA_FILE="+s.caFile,
		"RAFTBUS_TEST_KEY="+cluster.Key,
		"RAFTBUS_TEST_CONTROL="+server.URL,
	)
	return s
}

// killLeader returns once another node leads and the old leader has rejoined.
func (s *suite) killLeader() string {
	old := s.cluster.Leader()
	old.Kill()
	next := s.cluster.Leader()
	old.Restart()
	return next.Name
}

func (s *suite) errand(work func() string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer, ended := make(chan string, 1), s.t.Context().Done()
		select {
		case s.errands <- func() { answer <- work() }:
		case <-ended:
		}
		select {
		case text := <-answer:
			fmt.Fprint(w, text)
		case <-ended:
			http.Error(w, "the cluster has failed", http.StatusInternalServerError)
		}
	})
}

// run runs a command in the suite's folder, does its errands meanwhile, and returns its output.
func (s *suite) run(argv ...string) string {
	s.t.Helper()
	var output strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.dir, s.env
	cmd.Stdout = io.MultiWriter(&output, os.Stdout)
	cmd.Stderr = cmd.Stdout
	process, err := child.Start(cmd)
	harness.Must(s.t, err)
	defer process.Kill()
	for {
		select {
		case work := <-s.errands:
			work()
		case <-process.Done():
			if err := process.Wait(); err != nil {
				s.t.Fatalf("%s: %v", argv[0], err)
			}
			return output.String()
		}
	}
}

func (s *suite) example(name string) string {
	return filepath.Join(harness.Root(s.t), "docs", "examples", name)
}

func (s *suite) runExample(argv ...string) {
	s.t.Helper()
	if output := s.run(argv...); !strings.Contains(output, "received: hello") {
		s.t.Error("the example did not print the message that it sent")
	}
	queue, err := s.cluster.Nodes[0].Admin().GetQueueRuntimeProperties(harness.Context(s.t), "orders", nil)
	harness.Must(s.t, err)
	if queue.TotalMessageCount != 0 {
		s.t.Errorf("the example left %d messages in its queue", queue.TotalMessageCount)
	}
}
