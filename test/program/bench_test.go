package program

import (
	"os"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/cmd/raftbus/bench"
	"raftbus/test/harness"
)

const benchIsRunning = `[1-9]\d* acknowledged`

func queueNames(t *testing.T, node *harness.Node) (names []string) {
	page, err := node.Admin().NewListQueuesPager(nil).NextPage(harness.Context(t))
	harness.Must(t, err)
	for _, queue := range page.Queues {
		names = append(names, queue.QueueName)
	}
	return names
}

func TestBenchLosesNothingWhenTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: harness.Queues("orders")})
	leader, survivor := c.Leader(), c.Followers()[0]
	run := leader.Spawn("bench", "--json", "--count", "8000", "--rate", "2000", "--lock-duration", "5s", "--node", strings.Join(c.Addrs(), ","))
	run.WaitOutput(benchIsRunning)
	leader.Kill()

	result := run.Result()
	expect(t, result, 0)
	report := decode[bench.Result](t, result.Stdout)
	// At most two senders were on the leader, each with a full window and the send that found the link dead.
	if report.Lost != 0 || report.Refused != 0 || report.Reconnects == 0 || report.Received < report.Acknowledged ||
		report.Acknowledged+report.Unconfirmed != 8000 || report.Unconfirmed > 2*(256+1) || report.LongestPause <= 0 {
		t.Errorf("report: %s", result.Stdout)
	}
	if names := queueNames(t, survivor); len(names) != 1 {
		t.Errorf("bench left its queue behind: %v", names)
	}
}

func TestBenchExitsWithOneWhenMessagesGoMissing(t *testing.T) {
	t.Parallel()
	const taken = 7
	_, node := loneNode(t)
	run := node.Spawn("bench", "--json", "--address", "orders", "--count", "1500", "--rate", "300", "--receivers", "1", "--lock-duration", "1s")
	run.WaitOutput(benchIsRunning)

	// To bench, a message that another receiver takes is one that the broker has lost.
	ctx := harness.Context(t)
	other, err := node.Session().NewReceiver(ctx, "orders", &amqp.ReceiverOptions{Credit: -1, RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr()})
	harness.Must(t, err)
	harness.Must(t, other.IssueCredit(taken))
	for range taken {
		_, err := other.Receive(ctx, nil)
		harness.Must(t, err)
	}

	result := run.Result()
	expect(t, result, 1, "7 acknowledged messages were lost")
	if report := decode[bench.Result](t, result.Stdout); report.Lost != taken || report.Received != 1500-taken {
		t.Errorf("report: %s", result.Stdout)
	}
}

func TestBenchLeavesOtherMessagesAlone(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	sdk := node.Client()
	mustBeUntouched := func(body string) {
		t.Helper()
		if count := receive(t, sdk, body).DeliveryCount; count != 1 {
			t.Errorf("the message %q is on delivery %d", body, count)
		}
	}
	harness.Must(t, send(t, sdk, "there before"))
	expect(t, node.Run("bench", "--count", "500"), 0, "Acknowledged      500", "Received          500", "Lost              0")
	expect(t, node.Run("bench", "--address", "orders", "--count", "500", "--rate", "1"), 1, "not bench's own")
	mustBeUntouched("there before")

	run := node.Spawn("bench", "--address", "orders", "--duration", "1h", "--rate", "100", "--adopt")
	run.WaitOutput(benchIsRunning)
	harness.Must(t, send(t, sdk, "came during the run"))
	expect(t, run.Result(), 1, "not bench's own")
	mustBeUntouched("came during the run")
}

func TestBenchFillsAndDrainsAQueueOfAnyBroker(t *testing.T) {
	t.Parallel()
	c, node := loneNode(t)
	env := []string{"RAFTBUS_BENCH_USER=" + harness.KeyName, "RAFTBUS_BENCH_PASSWORD=" + c.Key}
	run := func(flags ...string) harness.Result {
		return harness.Run(t, env, append([]string{"bench", "--json", "--node", node.Addr, "--address", "orders"}, flags...)...)
	}
	expect(t, run("--receivers", "0", "--count", "300"), 0, `"acknowledged": 300`)
	expect(t, run("--count", "100", "--rate", "1"), 1, "--adopt")
	result := run("--count", "100", "--in-flight", "1", "--receivers", "1", "--adopt")
	expect(t, result, 0, `"received": 100`)
	if report := decode[bench.Result](t, result.Stdout); report.Adopted < 300 {
		t.Errorf("report: %s", result.Stdout)
	}
	expect(t, run("--size", "2000000", "--count", "1"), 1, "--size")
	expect(t, run("--address", "missing"), 1, "could not be found")
}

func TestBenchCleansUpWhenItIsStopped(t *testing.T) {
	t.Parallel()
	_, node := loneNode(t)
	interrupted := node.Spawn("bench", "--duration", "1h", "--rate", "100")
	interrupted.WaitOutput(benchIsRunning)
	harness.Must(t, interrupted.Signal(os.Interrupt))
	mustContain(t, interrupted.Result().Stdout, "Lost              0")
	if names := queueNames(t, node); len(names) != 1 {
		t.Fatalf("an interrupted run left its queue behind: %v", names)
	}

	killed := node.Spawn("bench", "--duration", "1h", "--rate", "100")
	killed.WaitOutput(benchIsRunning)
	killed.Kill()
	names := queueNames(t, node)
	left, err := node.Admin().GetQueue(harness.Context(t), names[len(names)-1], nil)
	harness.Must(t, err)
	if !strings.HasPrefix(left.QueueName, "raftbus-bench-") || *left.AutoDeleteOnIdle != "PT5M" {
		t.Errorf("the killed run's queue %s is deleted after %s", left.QueueName, *left.AutoDeleteOnIdle)
	}
}
