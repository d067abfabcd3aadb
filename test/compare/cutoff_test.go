package compare

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"testing"

	"raftbus/test/harness"
)

// BenchmarkCutOff gives each node a network namespace on one bridge, and unplugs the leader: its packets vanish.
func BenchmarkCutOff(b *testing.B) {
	const cuts = 7
	interfaces, err := net.Interfaces()
	harness.Must(b, err)
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }) {
		b.Fatal("CutOff changes the network, so it needs a new namespace of its own: start it with test/compare/run")
	}
	shell(b, `mount -t tmpfs tmpfs /run; ip link set dev lo up
		ip link add name lan address 02:00:00:00:00:01 type bridge; ip address add 10.88.0.254/24 dev lan; ip link set dev lan up`)

	c := harness.New(b, harness.Options{Flags: []string{"--log-store", *logStore, "--allow-plaintext"}})
	entities := harness.WriteFile(b, "Config.json", benchQueue)
	for i, n := range c.Nodes {
		host := fmt.Sprint("10.88.0.", i+1)
		shell(b, fmt.Sprintf(`ip netns add %[1]s; ip link add name %[1]s type veth peer name eth0 netns %[1]s; ip link set dev %[1]s master lan up
			ip -n %[1]s address add %[2]s/24 dev eth0; ip -n %[1]s link set dev eth0 up; ip -n %[1]s link set dev lo up`, n.Name, host))
		n.Addr, n.ClusterAddr, n.Wrapper = host+":5672", host+":7672", []string{"ip", "netns", "exec", n.Name}
		n.Join = []string{"--join", "10.88.0.1:7672,10.88.0.2:7672,10.88.0.3:7672", "--entities", entities}
	}
	c.StartAll()

	plug := func(bridge string) func(int) {
		return func(leader int) { shell(b, "ip link set dev "+c.Nodes[leader].Name+" "+bridge) }
	}
	var pauses []float64
	for range cuts {
		pauses = append(pauses, systemOf(b, c).pauseOver(b, plug("nomaster"), plug("master lan")))
	}
	printTable([]string{fmt.Sprintf("Median (range) of %d cuts", cuts), *logStore}, []string{"Pause with a cut-off leader, ms", spread(pauses)})
}

func shell(b *testing.B, script string) {
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", script, err, output)
	}
}
