package harness

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
)

// Node is one `raftbus serve`. It keeps its addresses and data over restarts. Changes to its
// fields take effect at the next Start.
type Node struct {
	Name string
	// Addr is for clients and ClusterAddr for the other nodes.
	Addr, ClusterAddr string
	// Dir is the data folder.
	Dir string
	// Flags and Env come after the harness's own, and so override those that take one value.
	Flags, Env []string
	// Join, if set, replaces the cluster's --join, --expect and --entities flags.
	Join []string
	// Program, if set, runs in place of Binary, as the node and for the client commands of Run.
	Program string
	// Wrapper is a command that execs the program, such as prlimit with its arguments.
	Wrapper []string

	t       testing.TB
	cluster *Cluster
	process atomic.Pointer[Process]
	paused  atomic.Bool
}

// Start starts the node and does not wait for it.
func (n *Node) Start() {
	n.t.Helper()
	if n.Running() {
		n.t.Fatalf("%s is running already", n.Name)
	}
	join := n.Join
	if join == nil {
		join = n.cluster.flags
	}
	argv := slices.Concat(n.Wrapper, []string{
		cmp.Or(n.Program, Binary(n.t)), "serve", "--supervised", "--name", n.Name, "--data", n.Dir,
		"--listen", n.Addr, "--cluster-listen", n.ClusterAddr,
	}, join, n.Flags)
	env := append([]string{"RAFTBUS_KEY=" + n.cluster.Key, "RAFTBUS_CLUSTER_SECRET=" + n.cluster.Secret}, n.Env...)
	n.paused.Store(false)
	n.process.Store(spawn(n.t, n.Name, env, argv))
}

// Process returns the latest run of the node, or nil before the first.
func (n *Node) Process() *Process { return n.process.Load() }

// Running reports whether the node's process exists, paused or not.
func (n *Node) Running() bool { return n.Process() != nil && n.Process().Running() }

// Log returns the output of the node's latest run.
func (n *Node) Log() string { return n.Process().Output() }

// Kill ends the node with SIGKILL and waits until it is gone.
func (n *Node) Kill() {
	if p := n.Process(); p != nil {
		p.Kill()
	}
}

// Stop ends the node with SIGTERM, and fails the test unless it exits with status 0.
func (n *Node) Stop() {
	n.t.Helper()
	Must(n.t, n.Process().Signal(syscall.SIGTERM))
	if code := n.Process().Result().Code; code != 0 {
		n.t.Fatalf("%s exited with status %d after SIGTERM", n.Name, code)
	}
}

// Restart kills the node if it is running, starts it and waits until it is healthy.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
	n.WaitHealthy()
}

// Pause freezes the node with SIGSTOP. Its connections stay open.
func (n *Node) Pause() {
	n.t.Helper()
	n.paused.Store(true)
	Must(n.t, n.Process().Signal(syscall.SIGSTOP))
}

// Resume undoes Pause.
func (n *Node) Resume() {
	n.t.Helper()
	Must(n.t, n.Process().Signal(syscall.SIGCONT))
	n.paused.Store(false)
}

// WaitHealthy waits until /health answers 200.
func (n *Node) WaitHealthy() {
	n.t.Helper()
	n.WaitStatus("/health", http.StatusOK)
}

// WaitReady waits until /health/ready answers 200, as it does on a replica too.
func (n *Node) WaitReady() {
	n.t.Helper()
	n.WaitStatus("/health/ready", http.StatusOK)
}

// WaitStatus waits until GET path answers with the HTTP status want.
func (n *Node) WaitStatus(path string, want int) {
	n.t.Helper()
	Eventually(n.t, fmt.Sprintf("%s on %s to answer %d", path, n.Name, want), func() error {
		if !n.Running() {
			n.t.Fatalf("%s is not running", n.Name)
		}
		status, body, err := n.Get(path)
		if err == nil && status != want {
			return fmt.Errorf("status %d: %s", status, body)
		}
		return err
	})
}
