package harness

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come from below the range that systems give to outgoing connections, so nothing takes
// one by chance while its node restarts.
const (
	firstPort = 10000
	portPairs = 7500
)

// FreePort returns a loopback port, free for TCP and UDP, that no other test gets until this
// one ends. The claim is a listener on the port before it, which every test process respects.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		guard := firstPort + 2*rand.IntN(portPairs)
		claim, err := net.Listen("tcp", loopback(guard))
		if err != nil {
			continue
		}
		if free(net.Listen("tcp", loopback(guard+1))) && free(net.ListenPacket("udp", loopback(guard+1))) {
			t.Cleanup(func() { _ = claim.Close() })
			return guard + 1
		}
		_ = claim.Close()
	}
	t.Fatal("found no free port")
	return 0
}

// FreeAddr returns FreePort as 127.0.0.1:port.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func free(probe io.Closer, err error) bool { return err == nil && probe.Close() == nil }
