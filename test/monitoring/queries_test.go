//go:build monitoring

package monitoring

import (
	"encoding/json"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

func isNumber(value float64) bool { return !math.IsNaN(value) }

func equals(want float64) func(float64) bool {
	return func(value float64) bool { return value == want }
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(filepath.Join(harness.Root(t), path))
	harness.Must(t, err)
	return string(content)
}

// dashboardQueries returns each panel's queries by its title, with the variables filled in as Grafana would.
func dashboardQueries(t *testing.T, namespace string) map[string][]string {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	harness.Must(t, json.Unmarshal([]byte(read(t, "deploy/grafana/raftbus.json")), &dashboard))
	variables := strings.NewReplacer("$job", "bus", "$namespace", namespace, "$entity", ".+", "$__rate_interval", "5m")
	queries := map[string][]string{}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[panel.Title] = append(queries[panel.Title], variables.Replace(target.Expr))
		}
	}
	return queries
}

func TestShippedQueries(t *testing.T) {
	c := harness.Start(t, harness.Options{Entities: harness.Entities(`"Queues": [{"Name": "orders"}],
		"Topics": [{"Name": "events", "Subscriptions": [{"Name": "audit"}]}, {"Name": "unread"}]`)})
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(c.Nodes[0].Metrics())
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
	// Its queue has the name of one in default, and must count in none of that one's figures.
	billing := c.CreateNamespace("billing")
	billing.CreateQueue(c.Nodes[0], "orders")
	if sent := billing.Run(c.Nodes[0], "send", "orders", "--body", "x"); sent.Code != 0 {
		t.Fatal(sent.Stderr)
	}
	p := startPrometheus(t, c)
	p.wait(`count(raftbus_entity_unmatched_total{entity="unread"})`, equals(3))

	ctx, session := harness.Context(t), c.Nodes[0].Session()
	for entity, count := range map[string]int{"orders": 7, "events": 3, "unread": 1} {
		sender, err := session.NewSender(ctx, entity, nil)
		harness.Must(t, err)
		for range count {
			harness.Must(t, sender.Send(ctx, amqp.NewMessage([]byte("x")), nil))
		}
	}
	receiver, err := session.NewReceiver(ctx, "orders", &amqp.ReceiverOptions{Credit: -1})
	harness.Must(t, err)
	harness.Must(t, receiver.IssueCredit(2))
	for range 2 {
		order, err := receiver.Receive(ctx, nil)
		harness.Must(t, err)
		harness.Must(t, receiver.RejectMessage(ctx, order, &amqp.Error{Condition: "com.microsoft:dead-letter"}))
	}

	panels := dashboardQueries(t, "default|")
	for _, queries := range panels {
		for _, query := range queries {
			p.wait(query, isNumber)
		}
	}
	// Three nodes report each message, and the dashboard counts it once.
	p.wait(`sum(raftbus_entity_messages{state="ready", bus_namespace=""})`, equals(3*8))
	p.wait(panels["Ready messages"][0], equals(8))
	p.wait(panels["Dead letters"][0], equals(2))
	p.wait(panels["Nodes ready"][0], equals(3))
	ofBilling := dashboardQueries(t, "billing")
	p.wait(ofBilling["Ready messages"][0], equals(1))
	p.wait(ofBilling["Dead letters"][0], equals(0))
	p.wait(ofBilling["Nodes ready"][0], equals(3))
	choices := regexp.MustCompile(`"query_result\((.*)\)", "regex"`).FindStringSubmatch(read(t, "deploy/grafana/raftbus.json"))[1]
	p.wait("count(count by (choice) ("+strings.NewReplacer(`\"`, `"`, "$job", "bus").Replace(choices)+"))", equals(2))

	p.wait(`count(ALERTS{alertname="RaftbusUnmatchedMessages", alertstate="firing", entity="unread"})`, equals(1))
	p.wait(`ALERTS{alertname="RaftbusDeadLettersWaiting", entity="orders"}`, equals(1))

	c.Leader().Kill()
	p.wait(`ALERTS{alertname="RaftbusVoterDown"}`, equals(1))
	p.wait(panels["Ready messages"][0], equals(8))
	c.KillAll()
	p.wait(`ALERTS{alertname="RaftbusNoQuorum"}`, equals(1))
}

func TestAlertsInAClusterWithRegions(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Entities(`"Queues": [{"Name": "orders"}], "Topics": [{"Name": "events"}]`),
		Flags: []string{"--region", "east"}})
	primary, replica := c.Nodes[0], c.AddNode("--region", "west", "--replica")
	c.StartAll()
	c.CreateNamespace("billing")
	p := startPrometheus(t, c)

	// The unit tests invent their series, so they cannot tell whether a node has them.
	for _, name := range regexp.MustCompile(`raftbus_[a-z_]+`).FindAllString(read(t, "deploy/prometheus/alerts.yml"), -1) {
		p.wait(name+" or "+name+"_count", isNumber)
	}

	replica.Kill()
	harness.Must(t, primary.Call(harness.Context(t), http.MethodPut, "geo/max-lag", api.MaxLag{MaxLag: "1s"}, nil))
	p.wait(`ALERTS{alertname="RaftbusRegionLagging", region="west"}`, equals(1))
}
