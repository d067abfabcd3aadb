package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"raftbus/test/faults/network"
)

// StartApart starts three voters with so much time between them, each way.
func StartApart(t *testing.T, delay time.Duration, entities string) *Cluster {
	cluster, link := New(t, Options{Flags: []string{"--election-timeout", "600ms"}}), network.New()
	t.Cleanup(link.Close)
	var join []string
	for _, n := range cluster.Nodes {
		port, err := link.Port("peers", n.Name, n.ClusterAddr)
		Must(t, err)
		join = append(join, fmt.Sprint("127.0.0.1:", port))
		n.Flags = append(n.Flags, "--cluster-advertise", join[len(join)-1])
	}
	for _, n := range cluster.Nodes {
		n.Join = []string{"--join", strings.Join(join, ","), "--expect", "3", "--entities", WriteFile(t, "Config.json", entities)}
	}
	cluster.StartAll()
	for _, n := range cluster.Nodes {
		link.Delay("peers", n.Name, delay)
		link.Delay(n.Name, "peers", delay)
	}
	return cluster
}
