package compare

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// system is a running three-node cluster with one replicated queue. It ends with its benchmark.
type system struct {
	addresses []string
	pids      []int
	// leader finds the position of the node that leads the queue.
	leader func() int
	// load starts the load generator on some of the nodes, with flags of `raftbus bench`.
	load func(nodes []string, flags ...string) *harness.Process
}

type contender struct {
	name  string
	start func(*testing.B) system
}

var contenders = []contender{
	{"raftbus", func(b *testing.B) system { return systemOf(b, startCluster(b, benchQueue)) }},
	{"RabbitMQ", startRabbitMQ},
	{"NATS", startNATS},
}

// benchQueue is large enough for any backlog here.
var benchQueue = harness.Entities(`"Queues": [{"Name": "bench", "Properties": {"MaxSizeInMegabytes": 81920}}]`)

func amqpLoad(b *testing.B, user, password, address string) func([]string, ...string) *harness.Process {
	return func(nodes []string, flags ...string) *harness.Process {
		env := []string{"RAFTBUS_BENCH_USER=" + user, "RAFTBUS_BENCH_PASSWORD=" + password}
		return harness.Spawn(b, env, append([]string{"bench", "--json", "--adopt", "--address", address, "--node", strings.Join(nodes, ",")}, flags...)...)
	}
}

func systemOf(b *testing.B, c *harness.Cluster) system {
	return system{
		addresses: c.Addrs(), pids: pidsOf(c), load: amqpLoad(b, harness.KeyName, c.Key, "bench"),
		leader: func() int { return slices.Index(c.Nodes, c.Leader()) },
	}
}

func startRabbitMQ(b *testing.B) system {
	folder := b.TempDir()
	control := func(action string) map[string]string {
		output, err := exec.Command("./rabbitmq-cluster", action, folder).CombinedOutput()
		if err != nil {
			b.Fatalf("rabbitmq-cluster %s: %v\n%s", action, err, output)
		}
		values := map[string]string{}
		for line := range strings.Lines(string(output)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			values[name] = value
		}
		return values
	}
	started := control("start")
	b.Cleanup(func() { control("stop") })
	s := system{addresses: strings.Split(started["addrs"], ","), load: amqpLoad(b, started["user"], started["password"], started["target"])}
	for pid := range strings.SplitSeq(started["pids"], ",") {
		number, _ := strconv.Atoi(pid)
		s.pids = append(s.pids, number)
	}
	s.leader = func() int { return slices.Index(s.addresses, control("leader")["addr"]) }
	return s
}

const natsConfig = `server_name: "%d"
listen: %s
jetstream { store_dir: %q, sync_interval: always, max_file_store: 20GB }
cluster { name: bench, listen: %s, routes: [nats://%s] }
`

func startNATS(b *testing.B) (s system) {
	tools := os.Getenv("NATS_PREFIX")
	routes := []string{harness.FreeAddr(b), harness.FreeAddr(b), harness.FreeAddr(b)}
	for i, route := range routes {
		s.addresses = append(s.addresses, harness.FreeAddr(b))
		config := harness.WriteFile(b, "nats.conf", fmt.Sprintf(natsConfig, i, s.addresses[i], b.TempDir(), route, strings.Join(routes, ", nats://")))
		s.pids = append(s.pids, harness.SpawnProgram(b, filepath.Join(tools, "nats-server"), "--config", config).Pid())
	}
	s.load = func(nodes []string, flags ...string) *harness.Process {
		return harness.SpawnProgram(b, filepath.Join(tools, "natsload"), append([]string{"--node", strings.Join(nodes, ",")}, flags...)...)
	}
	s.leader = func() (position int) {
		harness.Eventually(b, "the stream has a leader", func() (err error) {
			answer := s.load(s.addresses, "--leader").Result()
			if position, err = strconv.Atoi(strings.TrimSpace(answer.Stdout)); err != nil {
				return fmt.Errorf("%s", answer.Stderr)
			}
			return nil
		})
		return position
	}
	s.leader()
	return s
}
