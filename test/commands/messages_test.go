package commands

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/api"
	"raftbus/transport/jsonl"
)

func testLines(s shell, node *harness.Node) {
	ctx := harness.Context(s.T)
	s.ok("queue create original")
	s.ok("queue create copy")
	sender, err := node.Session().NewSender(ctx, "original", nil)
	harness.Must(s.T, err)
	harness.Must(s.T, sender.Send(ctx, &amqp.Message{
		Data: [][]byte{{0xff, 0, 1}}, Properties: &amqp.MessageProperties{MessageID: amqp.UUID{7}}, Annotations: amqp.Annotations{"x-own": "kept"},
		ApplicationProperties: map[string]any{"small": int8(-3), "list": []any{"a", int32(1)}, "whole": 2.0},
	}, nil))
	harness.Must(s.T, sender.Send(ctx, &amqp.Message{Value: map[string]any{"id": int64(7)}}, nil))
	saved := s.ok("peek original --jsonl")
	s.expect(0, "Sent 2 messages", "send copy --jsonl", harness.WriteFile(s.T, "saved.jsonl", saved))
	equal(s, "the copy", sent(s, decoded[[]jsonl.Message](s, "peek copy")), sent(s, decoded[[]jsonl.Message](s, "peek original")))

	for line, want := range map[string]string{
		`{"orderId":7}`: "line 3", `{"entity":"other"}`: "--from", `{"bodyAmqp":"AAEC"}`: "not the sections", `{"amqp":"wA=="}`: "malformed",
		`{"properties":{"a":{"type":"amqp","base64":"wA=="}}}`: "not one AMQP value",
	} {
		s.expect(1, want, "send copy --jsonl", harness.WriteFile(s.T, "bad.jsonl", saved+line))
	}
	equal(s, "messages after the refusals", s.counts("queue", "copy").Active, 2)

	piped := exec.CommandContext(ctx, harness.Binary(s.T), "send", "copy")
	piped.Env, piped.Stdin = s.env, strings.NewReader(`{"body":"piped"}`)
	harness.Must(s.T, piped.Run())
	equal(s, "piped", s.bodies("peek copy --from 3"), "piped")
}

func testReceiveWithoutWaiting(s shell, node *harness.Node) {
	const count = 200
	s.ok("queue create prompt")
	s.ok("send prompt --jsonl", s.lines(count, func(int) string { return "{}" }))
	for i := range count {
		var batch api.Received
		harness.Must(s.T, node.Call(harness.Context(s.T), http.MethodPost, "receive?path=prompt", api.Receive{Most: 1}, &batch))
		equal(s, fmt.Sprint("messages in answer ", i), len(batch.Messages), 1)
	}
}

func testBatchBounds(s shell, node *harness.Node) {
	s.ok("queue create bounded")
	properties := func(count int) string { return `{"properties":{` + strings.Repeat(`"":1,`, count) + `"":1}}` }
	for want, messages := range map[string]string{
		"limit of 25000 messages": strings.Repeat("{},", 2_000_000) + "{}",
		"more properties":         properties(1_000_000),
		"that on its size":        strings.Repeat(properties(60_000)+",", 20) + "{}",
		"can have 1048576 bytes":  `{"body":"` + strings.Repeat("x", 20<<20) + `"}`,
		"must be written":         `{}],"messages":[{}`,
	} {
		err := node.Call(harness.Context(s.T), http.MethodPost, "messages?path=bounded", []byte(`{"messages":[`+messages+`]}`), nil)
		if !strings.Contains(fmt.Sprint(err), want) {
			s.Errorf("got %v, want %q", err, want)
		}
	}
	equal(s, "messages after the refusals", s.counts("queue", "bounded").Active, 0)

	// JSON spends six bytes on each of these.
	s.ok("send bounded --file", harness.WriteFile(s.T, "zeros", string(make([]byte, 1<<20))))
	s.ok("queue update bounded --max-message-size 2048")
	s.ok("send bounded --file", harness.WriteFile(s.T, "zeros", string(make([]byte, 2<<20))))
}

func testReceive(s shell, node *harness.Node) {
	s.ok("queue create inbox --max-message-size 4096")
	large := strings.Repeat("x", 3<<20)
	s.ok("send inbox --file", harness.WriteFile(s.T, "large", large))
	s.ok("send inbox --jsonl", s.lines(300, func(i int) string { return fmt.Sprintf(`{"body":"%d"}`, i) }))

	// An output that cannot be written takes nothing.
	readOnly, err := os.Open(os.DevNull)
	harness.Must(s.T, err)
	defer readOnly.Close()
	failing := exec.CommandContext(harness.Context(s.T), harness.Binary(s.T), "receive", "inbox", "--all")
	failing.Env, failing.Stdout = s.env, readOnly
	equal(s, "failed", failing.Run() != nil, true)
	equal(s, "ready", s.counts("queue", "inbox").Ready, 301)

	equal(s, "the large body arrived", s.bodies("receive inbox --wait 0") == large, true)
	equal(s, "the next two", s.bodies("receive inbox -n 2"), "0 1")
	equal(s, "the rest", len(decoded[[]jsonl.Message](s, "receive inbox --all --wait 0")), 298)
	equal(s, "left", s.counts("queue", "inbox").Active, 0)

	// These are read aside, and still come in batches, with no wait to cover a gap.
	s.ok("send inbox --jsonl", s.lines(40, func(int) string { return `{"body":"` + large[:300<<10] + `"}` }))
	var batch api.Received
	harness.Must(s.T, node.Call(harness.Context(s.T), http.MethodPost, "receive?path=inbox", api.Receive{Most: 5}, &batch))
	equal(s, "one batch", len(batch.Messages), 5)
	equal(s, "the others", strings.Count(s.ok("receive inbox --all --wait 0 --jsonl"), "\n"), 35)

	s.ok("queue create ordered --requires-session")
	s.ok("send ordered --jsonl", s.lines(5, func(i int) string { return fmt.Sprintf(`{"body":"%d","sessionId":"s%d"}`, i, i%2) }))
	equal(s, "depth", decoded[[]api.Session](s, "sessions ordered")[0].Messages, 3)
	equal(s, "a named session", s.bodies("receive ordered --session-id s1 --all --wait 0"), "1 3")
	equal(s, "the next session", s.bodies("receive ordered --next-session -n 3 --wait 1m"), "0 2 4")
	equal(s, "left", s.counts("queue", "ordered").Active, 0)
}

// testHostileText relies on the check of every output in expect.
func testHostileText(s shell, _ *harness.Node) {
	const hostile = "\x1b]0;title\a\u009b2J\r\u202e"
	s.ok("queue create hostile --requires-session --user-metadata", hostile)
	s.ok("send hostile", hostile, "--session-id", hostile, "--property", hostile+"="+hostile)
	s.ok("send hostile/$deadletterqueue --direct x --property", "DeadLetterReason="+hostile)
	for _, line := range []string{"peek hostile", "sessions hostile", "dead-letters hostile", "queue show hostile"} {
		s.expect(0, `\x1b]0;title`, line)
		s.expect(0, `\u009b2J`, line+" --json")
	}
	equal(s, "the body", s.bodies("peek hostile"), hostile)
	s.expect(1, `\x1b`, "queue show", hostile)
}

func testSweeps(s shell, _ *harness.Node) {
	s.ok("queue create swept")
	s.ok("send swept/$deadletterqueue --direct --jsonl", s.lines(9, deadLetter))
	first := decoded[api.Reasons](s, "dead-letters swept").Reasons[0]
	equal(s, "the largest group", fmt.Sprint(first.Reason, first.Count), "r05")
	s.expect(0, "Would redrive 4 messages", "redrive swept --reason r1 --dry-run")
	s.expect(0, "Redrove 2 messages", "redrive swept --reason r1 --where n<4")
	s.expect(0, "Redrove 7 messages", "redrive swept/$deadletterqueue --rate 25")
	equal(s, "redriven", s.bodies("peek swept"), "1 3 0 2 4 5 6 7 8")
	s.expect(2, "--where", "purge swept --yes --where", "")
	s.expect(2, "--reason is empty", "purge swept --yes --reason", "")
	s.expect(1, "Delete 3 of the 9 messages in swept", "purge swept --where n>5")
	s.expect(0, "Would purge 1 message", "purge swept --sequence 11 --dry-run")
	s.expect(0, "Purged 1 message", "purge swept --sequence 11 --yes")
	s.expect(1, "is not there", "purge swept --sequence 11 --yes")
	s.expect(0, "Purged 3 messages", "purge swept --where n>5 --yes")
	equal(s, "left", s.bodies("peek swept"), "1 0 2 4 5")
	s.expect(0, "Purged 5 messages", "purge swept --yes")
}

func TestARedriveOutlivesItsNodeAndTheLeader(t *testing.T) {
	t.Parallel()
	const count = 3_000
	c := harness.Start(t, harness.Options{Entities: harness.Queues("orders", "watched")})
	leader, other := c.Leader(), c.Followers()[0]
	s := shellOf(t, other)

	_, err := leader.Session().NewReceiver(harness.Context(t), "watched", nil)
	harness.Must(t, err)
	connections := decoded[api.Connections](s, "connections").Connections
	equal(t, "connections", len(connections), 1)
	equal(t, "the other node's client", fmt.Sprint(connections[0].Node, connections[0].Keys, connections[0].Links),
		fmt.Sprint(leader.Name, harness.KeyName, []api.Link{{Path: "watched", Receiving: true}}))

	s.ok("send orders/$deadletterqueue --direct --jsonl", s.lines(count, deadLetter))
	redrive := leader.Spawn("redrive", "orders", "--rate", "750")
	redrive.WaitOutput("done")
	leader.Kill()
	if result := redrive.Result(); result.Code != 0 {
		t.Fatalf("the redrive failed: %s", result.Stderr)
	} else if !strings.Contains(result.Stdout, "Redrove 3000 messages") {
		t.Errorf("the redrive reported: %s", result.Stdout)
	}
	redriven := decoded[[]jsonl.Message](s, "peek orders --all")
	equal(t, "redriven", len(redriven), count)
	for i, m := range redriven {
		equal(t, "order", string(m.Body), fmt.Sprint(i))
	}
	equal(t, "dead letters", s.counts("queue", "orders").DeadLettered, 0)
}
