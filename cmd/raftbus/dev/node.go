package dev

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"raftbus/cluster/wait"
	"raftbus/cmd/raftbus/child"
	"raftbus/cmd/raftbus/client"
)

const (
	// restartDelay leaves time to see a failover. It doubles for a node that keeps dying.
	restartDelay    = time.Second
	maxRestartDelay = 30 * time.Second
	drainTimeout    = 2 * time.Second
	stopLimit       = 10 * time.Second
	probeTimeout    = 2 * time.Second
)

// node is one child process, over all its restarts.
type node struct {
	name, addr, clusterAddr string
	dir, logFile            string
	client                  *client.Client
	// region is empty without --geo.
	region string

	pid atomic.Int64
	// A healthy node serves clients. A replica is only ready.
	healthy, ready atomic.Bool
	// recoveries counts the times that the node has turned ready.
	recoveries atomic.Int64
}

func newNode(dir, secret string, index int, ports nodePorts) (*node, error) {
	name := "n" + strconv.Itoa(index+1)
	n := &node{
		name: name, addr: loopback(ports.Client), clusterAddr: loopback(ports.Cluster),
		dir: filepath.Join(dir, name), logFile: filepath.Join(dir, name+".log"),
	}
	var err error
	// The root key may have been replaced, or turned off.
	if n.client, err = client.New(client.Config{Node: n.addr}.AsOperator(secret)); err != nil {
		return nil, err
	}
	return n, os.WriteFile(n.logFile, nil, 0o600)
}

// supervise keeps a node running until ctx ends. It gives up only on one that has never worked.
func (c *cluster) supervise(ctx context.Context, n *node) error {
	delay := restartDelay
	for restarted := false; ; restarted = true {
		recoveries := n.recoveries.Load()
		err := c.runOnce(ctx, n, restarted)
		switch {
		case ctx.Err() != nil:
			return nil
		case n.recoveries.Load() == 0:
			return fmt.Errorf("%s did not start (%v):\n%s", n.name, err, n.lastWords())
		case n.recoveries.Load() > recoveries || wasKilled(err):
			delay = restartDelay
		default:
			delay = min(2*delay, maxRestartDelay)
		}
		c.event("%s (pid %d) ended: %v; restarting it in %s", n.name, n.pid.Load(), err, delay)
		if !wait.For(ctx, delay) {
			return nil
		}
	}
}

// wasKilled is false after a crash, which ends with SIGABRT.
func wasKilled(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return false
	}
	status := exit.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() != syscall.SIGABRT
}

// runOnce returns how the process ended.
func (c *cluster) runOnce(ctx context.Context, n *node, restarted bool) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(n.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, "serve", "--supervised", "--finalize-upgrade", "--name", n.name, "--data", n.dir,
		"--listen", n.addr, "--cluster-listen", n.clusterAddr, "--join", strings.Join(c.join, ","),
		"--expect", strconv.Itoa(c.Nodes), "--entities", c.Entities, "--drain-timeout", drainTimeout.String(),
		"--memory-limit", c.MemoryLimit.String())
	cmd.Args = append(cmd.Args, n.regionFlags()...)
	// Settings meant for another cluster must not reach these nodes.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "RAFTBUS_") })
	cmd.Env = append(cmd.Env, "RAFTBUS_KEY="+client.DevKey, "RAFTBUS_CLUSTER_SECRET="+c.secret)
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	n.pid.Store(int64(process.Pid()))
	if restarted {
		c.event("%s restarted (pid %d)", n.name, process.Pid())
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
		process.Dismiss()
		defer time.AfterFunc(stopLimit, process.Kill).Stop()
	}
	err = process.Wait()
	n.healthy.Store(false)
	n.ready.Store(false)
	if err == nil {
		return errors.New("shut down")
	}
	return err
}

// logLines returns nothing if the log cannot be read, since it only ever adds detail.
func (n *node) logLines() []string {
	text, _ := os.ReadFile(n.logFile)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// lastWords returns the error that the node ended with, or else the end of its log.
func (n *node) lastWords() string {
	lines := slices.DeleteFunc(n.logLines(), func(line string) bool { return strings.HasPrefix(line, "See 'raftbus") })
	start := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "raftbus: ") })
	if start < 0 {
		start = max(0, len(lines)-20)
	}
	return strings.TrimPrefix(strings.Join(lines[start:], "\n"), "raftbus: ")
}

func (n *node) watchHealth(ctx context.Context) {
	for {
		healthy := n.probe(ctx, "/health")
		n.healthy.Store(healthy)
		ready := healthy || n.region != "" && n.probe(ctx, "/health/ready")
		if wasReady := n.ready.Swap(ready); ready && !wasReady {
			n.recoveries.Add(1)
		}
		pause := runningPoll
		if n.recoveries.Load() == 0 {
			pause = startupPoll
		}
		if !wait.For(ctx, pause) {
			return
		}
	}
}

func (n *node) probe(ctx context.Context, path string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, n.client.URL(path), nil)
	if err != nil {
		return false
	}
	response, err := n.client.HTTP.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
