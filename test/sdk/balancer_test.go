//go:build sdk

package sdk_test

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"raftbus/cluster/wait"
	"raftbus/test/harness"
)

// balancer is a load balancer that gives every connection to one node, for as long as that is healthy.
type balancer struct {
	addresses []string
	healthy   []atomic.Bool
	current   atomic.Int64
}

func startBalancer(t *testing.T, listen string, addresses []string) *balancer {
	b := &balancer{addresses: addresses, healthy: make([]atomic.Bool, len(addresses))}
	for i := range addresses {
		b.healthy[i].Store(true)
		go func() {
			for probe := (http.Client{Timeout: time.Second}); wait.For(t.Context(), 200*time.Millisecond); {
				response, err := probe.Get("http://" + addresses[i] + "/health")
				if err == nil {
					_ = response.Body.Close()
				}
				b.healthy[i].Store(err == nil && response.StatusCode == http.StatusOK)
			}
		}()
	}
	listener, err := net.Listen("tcp", listen)
	harness.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(client)
		}
	}()
	return b
}

// firstHealthy looks from one node on. If none is healthy it takes that one.
func (b *balancer) firstHealthy(from int) int {
	for step := range b.addresses {
		if i := (from + step) % len(b.addresses); b.healthy[i].Load() {
			return i
		}
	}
	return from % len(b.addresses)
}

func (b *balancer) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	for range b.addresses {
		i := b.firstHealthy(int(b.current.Load()))
		node, err := net.Dial("tcp", b.addresses[i])
		if err != nil {
			b.healthy[i].Store(false)
			continue
		}
		b.current.Store(int64(i))
		var copying sync.WaitGroup
		copying.Go(func() { pass(node, client) })
		pass(client, node)
		copying.Wait()
		_ = node.Close()
		return
	}
}

// pass ends only its own direction, as HAProxy does, so that the other side can still answer a close.
func pass(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.(*net.TCPConn).CloseWrite()
}
