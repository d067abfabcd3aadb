package commands

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

// terminalWith returns a new pseudo-terminal on which a line has been typed.
func terminalWith(t *testing.T, line string) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = keyboard.Close() })
	harness.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	harness.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	_, err = fmt.Fprintln(keyboard, line)
	harness.Must(t, err)
	return terminal
}

func TestAnUpdateAsksOnATerminalBeforeItCanLoseMessages(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("q")}).Nodes[0]
	s := shellOf(t, node)
	lifetime := func() any { return decoded[api.Entity](s, "queue show q").Settings["DefaultMessageTimeToLive"] }
	decline := func(line, want string) {
		t.Helper()
		command := exec.CommandContext(harness.Context(t), harness.Binary(t), strings.Fields(line)...)
		command.Env, command.Stdin = s.env, terminalWith(t, "n")
		if output, _ := command.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Fatalf("%s: want %q, got:\n%s", line, want, output)
		}
	}
	s.ok("send q kept")
	s.ok("queue update q --ttl 3h")
	equal(s, "after a script's update", lifetime(), "PT3H")

	decline("queue update q --ttl 1h", "expire sooner\n    it holds 1 message now")
	equal(s, "after a no", lifetime(), "PT3H")
	decline("queue update q --ttl 1h --lock-duration 2h", "LockDuration")
	decline("queue update q --ttl 4h", "Updated")
	decline("queue update q --ttl 2h --yes", "Updated")

	changed := interruption{terminal: terminalWith(t, "y"), before: func() { s.ok("queue update q --ttl 5h") }}
	s.agree(node, changed, 1, "queue update q --ttl 1h", "has changed since")
	s.agree(node, interruption{terminal: terminalWith(t, "y")}, 0, "queue update q --ttl 1h", "although it can lose messages", "Updated")
	equal(s, "after a yes", lifetime(), "PT1H")

	// A parameter that was meant to hold a request back must not be ignored.
	for _, line := range []string{"PATCH entity", "POST settle", "DELETE rule", "DELETE key", "POST remove-node", "POST finalize-upgrade"} {
		method, endpoint, _ := strings.Cut(line, " ")
		if err := node.Call(harness.Context(t), method, endpoint+"?path=q&dryRun=true", struct{}{}, nil); err == nil || !strings.Contains(err.Error(), "no parameter") {
			t.Errorf("%s with dryRun: %v", line, err)
		}
	}
}
