//go:build monitoring

// Package monitoring checks the shipped dashboard and alerts against a real Prometheus that
// scrapes a real cluster. Run it with test/monitoring/run.
package monitoring

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"raftbus/cmd/raftbus/child"
	"raftbus/test/harness"
)

type prometheus struct {
	t       *testing.T
	address string
}

func startPrometheus(t *testing.T, c *harness.Cluster) prometheus {
	config := fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: bus
    basic_auth: {username: %s, password: %q}
    static_configs: [{targets: ["%s"]}]
`, filepath.Join(harness.Root(t), "deploy", "prometheus", "alerts.yml"), harness.KeyName, c.Key, strings.Join(c.Addrs(), `", "`))
	p := prometheus{t, harness.FreeAddr(t)}
	cmd := exec.Command("prometheus", "--config.file", harness.WriteFile(t, "prometheus.yml", config),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", p.address, "--log.level", "warn")
	cmd.Stderr = os.Stderr
	process, err := child.Start(cmd)
	harness.Must(t, err)
	t.Cleanup(func() { process.Kill() })
	return p
}

func (p prometheus) get(path string, data any) error {
	_, body, err := harness.Get("http://" + p.address + "/api/v1/" + path)
	if err != nil {
		return err
	}
	answer := struct {
		Status string
		Data   any
	}{Data: data}
	if json.Unmarshal([]byte(body), &answer) != nil || answer.Status != "success" {
		return fmt.Errorf("Prometheus answered %s", body)
	}
	return nil
}

// wait waits until the query gives at least one sample that accept takes.
func (p prometheus) wait(query string, accept func(float64) bool) {
	p.t.Helper()
	harness.Eventually(p.t, query, func() error {
		var vector struct{ Result []struct{ Value [2]any } }
		if err := p.get("query?query="+url.QueryEscape(query), &vector); err != nil {
			return err
		}
		for _, sample := range vector.Result {
			if value, err := strconv.ParseFloat(sample.Value[1].(string), 64); err == nil && accept(value) {
				return nil
			}
		}
		return fmt.Errorf("it gives %v", vector.Result)
	})
}
