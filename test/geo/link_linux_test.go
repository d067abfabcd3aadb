package geo

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"raftbus/test/harness"
)

// relay passes each connection to a new port on to the address that route picks, and returns that port's address.
func relay(t *testing.T, route func(caller net.Conn) string) string {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			go func() {
				defer caller.Close()
				called, err := net.Dial("tcp", route(caller))
				if err != nil {
					return
				}
				defer called.Close()
				go func() {
					_, _ = io.Copy(called, caller)
					_ = called.(*net.TCPConn).CloseWrite()
				}()
				_, _ = io.Copy(caller, called)
			}()
		}
	}()
	return listener.Addr().String()
}

// socketOf names the far end of a loopback connection as its process's file table does.
func socketOf(conn net.Conn) string {
	far, near := fmt.Sprintf(":%04X", conn.RemoteAddr().(*net.TCPAddr).Port), fmt.Sprintf(":%04X", conn.LocalAddr().(*net.TCPAddr).Port)
	// The table is not read in one step, and may skip a line while it changes.
	for range 3 {
		table, _ := os.ReadFile("/proc/net/tcp")
		for line := range strings.Lines(string(table)) {
			if !strings.Contains(line, far) {
				continue
			}
			if fields := strings.Fields(line); strings.HasSuffix(fields[1], far) && strings.HasSuffix(fields[2], near) && fields[9] != "0" {
				return "socket:[" + fields[9] + "]"
			}
		}
	}
	return ""
}

// callerOf is nil if the caller has hung up.
func callerOf(conn net.Conn, nodes []*harness.Node) *harness.Node {
	socket := socketOf(conn)
	for _, n := range nodes {
		if socket == "" || !n.Running() {
			continue
		}
		folder := fmt.Sprintf("/proc/%d/fd", n.Process().Pid())
		files, _ := os.ReadDir(folder)
		for _, file := range slices.Backward(files) {
			if target, _ := os.Readlink(filepath.Join(folder, file.Name())); target == socket {
				return n
			}
		}
	}
	return nil
}

// balance stands in for a load balancer: it leads each connection to the next node whose /health answers 200.
func balance(t *testing.T, nodes []*harness.Node) string {
	var mutex sync.Mutex
	turn, probe := 0, http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Second}
	return relay(t, func(net.Conn) string {
		mutex.Lock()
		defer mutex.Unlock()
		for range nodes {
			turn = (turn + 1) % len(nodes)
			if response, err := probe.Head("http://" + nodes[turn].Addr + "/health"); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
				return nodes[turn].Addr
			}
		}
		return ""
	})
}
