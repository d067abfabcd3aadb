package program

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

func TestExitStatusTellsAWrongCallFromAFailure(t *testing.T) {
	t.Parallel()
	const key = "RAFTBUS_KEY=a-key-for-this-test"
	unused := harness.FreeAddr(t)
	serve := func(flags ...string) []string {
		return append([]string{"serve", "--data", t.TempDir(), "--listen", unused}, flags...)
	}
	for _, c := range []struct {
		env  []string
		args []string
		code int
		text string
	}{
		{nil, []string{"version"}, 0, "raftbus "},
		{nil, []string{"--help"}, 0, "serve"},
		{nil, []string{"serv"}, 2, "serve"},
		{nil, []string{"status", "extra"}, 2, "extra"},
		{nil, []string{"status", "--nope"}, 2, "--nope"},
		{nil, []string{"status", "--node", unused}, 1, "cannot reach " + unused},
		{nil, []string{"health", "--node", unused}, 1, "cannot reach " + unused},
		{nil, []string{"bench", "--node", unused}, 1, "cannot reach " + unused},
		{nil, []string{"bench", "--node", unused, "--size", "3"}, 2, "--size"},
		{nil, []string{"dev", "--nodes", "0"}, 2, "--nodes"},
		{[]string{"RAFTBUS_CONNECTION_STRING=SharedAccessKey=x"}, []string{"status"}, 2, "Endpoint="},
		{[]string{key}, []string{"serve"}, 2, "--data"},
		{nil, serve(), 2, "RAFTBUS_KEY"},
		{[]string{key, "RAFTBUS_KEY_FILE=/dev/null"}, serve(), 2, "keep one"},
		{[]string{key, "RAFTBUS_EXPECT=three"}, serve(), 2, "RAFTBUS_EXPECT"},
		{[]string{key}, serve("--join", unused), 2, "RAFTBUS_CLUSTER_SECRET"},
		{[]string{key}, serve("--tier", "gold"), 2, "--tier"},
		{[]string{key}, serve("--log-format", "xml"), 2, "--log-format"},
		{[]string{key}, serve("--listen", "5672"), 2, "--listen"},
		{[]string{key}, serve("--tls-cert", "cert.pem"), 2, "--tls-key"},
		{[]string{key}, serve("--tls-name", "https://bus"), 2, "--tls-name"},
		{[]string{key}, serve("--allow-network", "10.0.0.0/33"), 2, "10.0.0.0/33"},
		{[]string{key}, serve("--entities", harness.WriteFile(t, "Config.json", "{")), 1, "Config.json"},
	} {
		expect(t, harness.Run(t, c.env, c.args...), c.code, c.text)
	}
}

func TestServeTakesItsSettingsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	const key = "a-key-from-a-file"
	first, second := harness.FreeAddr(t), harness.FreeAddr(t)
	node := harness.Spawn(t, []string{
		"RAFTBUS_DATA=" + t.TempDir(), "RAFTBUS_LISTEN=" + first + ", " + second, "RAFTBUS_LOG_FORMAT=json",
		"RAFTBUS_LOG_LEVEL=debug", "RAFTBUS_NAME=overridden",
		"RAFTBUS_KEY_FILE=" + harness.WriteFile(t, "key.txt", "\ufeff"+key+"\r\n"),
	}, "serve", "--name", "solo")
	node.WaitOutput(`"msg":"ready"`)

	for _, addr := range []string{first, second} {
		env := fmt.Sprintf("RAFTBUS_CONNECTION_STRING=Endpoint=sb://%s;SharedAccessKeyName=%s;SharedAccessKey=%s;UseDevelopmentEmulator=true",
			addr, harness.KeyName, key)
		expect(t, harness.Run(t, []string{env}, "status", "--json"), 0, `"leader": "solo"`)
	}

	harness.Must(t, node.Signal(syscall.SIGTERM))
	result := node.Result()
	expect(t, result, 0)
	for line := range strings.Lines(result.Stderr) {
		decode[map[string]any](t, line)
		if strings.Contains(line, key) {
			t.Errorf("the key is in the log: %s", line)
		}
	}
}

func TestStatusAndHealthFollowTheQuorum(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Entities: harness.Queues("orders")})
	first := c.Nodes[0]
	first.Start()
	first.WaitStatus("/health/live", http.StatusOK)
	first.WaitStatus("/health/ready", http.StatusServiceUnavailable)
	expect(t, first.Run("health"), 1, "not healthy")
	expect(t, first.Run("health", "--live"), 0, "healthy")

	c.StartAll()
	expect(t, first.Run("health"), 0, "healthy")
	harness.Eventually(t, "three healthy nodes, one of them the leader", func() error {
		status := decode[api.Status](t, first.Run("status", "--json").Stdout)
		roles := map[string]int{}
		for _, n := range status.Nodes {
			if n.Healthy && n.AppliedIndex > 0 && (n.Role == "leader") == (n.Name == status.Leader) {
				roles[n.Role]++
			}
		}
		if status.ClusterID == "" || roles["leader"] != 1 || roles["follower"] != 2 {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	expect(t, first.Run("status", "--node", c.Nodes[1].Addr), 0, "As seen by  n2", "n3")
	wrongKey := "RAFTBUS_CONNECTION_STRING=" + first.ConnectionStringFor(harness.KeyName, "wrong")
	expect(t, harness.Run(t, []string{wrongKey}, "status"), 1)

	// A planned stop of the leader costs no message, and its clients are told.
	leader, survivors := c.Leader(), c.Followers()
	harness.Must(t, send(t, leader.Client(), "before the stop"))
	leader.Stop()
	receive(t, survivors[0].Client(), "before the stop")

	survivors[1].Kill()
	survivors[0].WaitStatus("/health", http.StatusServiceUnavailable)
	expect(t, survivors[0].Run("status"), 0, "unreachable", "Problem")
	expect(t, survivors[0].Run("health", "--live"), 0)
	survivors[0].Stop()
}

func TestMetricsNeedAKeyExceptOnTheirOwnAddress(t *testing.T) {
	t.Parallel()
	open := harness.FreeAddr(t)
	c, node := loneNode(t, "--metrics-listen", open)
	mustContain(t, node.Metrics(), "raftbus_build_info", `"orders"`)

	for _, credentials := range []string{"", harness.KeyName + ":wrong@", "nobody:" + c.Key + "@"} {
		if status, body, err := harness.Get("http://" + credentials + node.Addr + "/metrics"); status != http.StatusUnauthorized {
			t.Errorf("credentials %q: status %d, error %v: %.100s", credentials, status, err, body)
		}
	}
	_, body, err := harness.Get("http://" + open + "/metrics")
	harness.Must(t, err)
	mustContain(t, body, "raftbus_build_info")
	for line := range strings.Lines(body) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "raftbus_") || strings.Contains(line, c.Key) {
			t.Errorf("unexpected series: %s", line)
		}
	}
	if status, _, _ := harness.Get("http://" + open + "/$api/ca"); status != http.StatusNotFound {
		t.Errorf("the metrics address serves the API: status %d", status)
	}
}

func TestAnEntityMayBeCalledHealthOrMetrics(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("health", "metrics")}).Nodes[0]
	for _, name := range []string{"health", "metrics"} {
		queue, err := node.Admin().GetQueue(harness.Context(t), name, nil)
		if err != nil || queue == nil || queue.QueueName != name {
			t.Errorf("queue %s: %+v, error %v", name, queue, err)
		}
	}
}
