package protocol

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/api"
)

// sendUntilDetached keeps sends in flight while change runs, and returns how many were accepted before the link ended.
func sendUntilDetached(t *testing.T, peer *amqptest.Peer, queue string, change func()) (acceptedSends int) {
	t.Helper()
	const inFlight = 64
	peer.AttachSender(0, target(queue))
	sent := 0
	for ; sent < inFlight; sent++ {
		peer.Transfer(0, sent, nil, data("m"))
	}
	changed := make(chan struct{})
	go func() {
		defer close(changed)
		change()
	}()
	defer func() { <-changed }()
	for frame := peer.Read(); frame.Performative != wire.Detach && frame.Performative != wire.Close; frame = peer.Read() {
		if frame.Performative != wire.Disposition {
			continue
		}
		if outcome, _ := amqptest.Fields(frame.Fields[4]); outcome != wire.Accepted {
			continue
		}
		for range frame.Int(2) - frame.Int(1) + 1 {
			peer.Transfer(0, sent, nil, data("m"))
			sent++
			acceptedSends++
		}
	}
	return acceptedSends
}

func TestEveryStoredSendIsAnsweredBeforeItsLinkEnds(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Queues("resized", "revoked", "drained"))
	run := func(args ...string) func() {
		return func() {
			if result := node.Run(args...); result.Code != 0 {
				t.Errorf("%v: %+v", args, result)
			}
		}
	}
	acceptedBy := map[string]int{}
	acceptedBy["resized"] = sendUntilDetached(t, signIn(t, cluster, node, 100), "resized", run("queue", "update", "resized", "--max-message-size", "2048"))

	var key api.Key
	harness.Must(t, node.Call(harness.Context(t), http.MethodPost, "key?name=sender", map[string]any{"rights": []string{"Send"}}, &key))
	peer := amqptest.Dial(t, node.Addr)
	if code := peer.SASL("PLAIN", fmt.Appendf(nil, "\x00sender\x00%s", key.PrimaryKey)); code != 0 {
		t.Fatalf("SASL PLAIN ended with code %d", code)
	}
	peer.Open()
	peer.Begin(100)
	acceptedBy["revoked"] = sendUntilDetached(t, peer, "revoked", run("key", "delete", "sender", "--yes"))

	acceptedBy["drained"] = sendUntilDetached(t, signIn(t, cluster, node, 100), "drained", node.Stop)
	node.Start()
	node.WaitHealthy()
	for queue, acceptedSends := range acceptedBy {
		if stored := node.Metric(fmt.Sprintf(`raftbus_entity_messages{entity=%q,state="ready"}`, queue)); int(stored) != acceptedSends {
			t.Errorf("%s holds %v messages, and %d were accepted", queue, stored, acceptedSends)
		}
	}
}

func TestSendsInFlightAreAnsweredWhenTheirEntityIsDeleted(t *testing.T) {
	t.Parallel()
	// The rules keep these sends in flight for seconds.
	const sends, ruleCount = 1000, 1000
	var rules []string
	for i := range ruleCount {
		rules = append(rules, fmt.Sprintf(`{"Name": "r%d", "Properties": {"FilterType": "Sql", "SqlFilter": {"SqlExpression": "1=1"}, "Action": {"SqlExpression": "SET a = 1"}}}`, i))
	}
	cluster, node := startNode(t, harness.Entities(`"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s", "Rules": [`+strings.Join(rules, ",")+`]}]}]`))
	peer := signIn(t, cluster, node, 100)
	peer.AttachSender(0, target("t"))
	for id := range sends {
		peer.Transfer(0, id, nil, data("m"))
	}
	// The echo of this flow shows that the node has read every transfer.
	peer.Send(0, wire.Flow, 0, 100, sends, 100, 0, sends, 0, nil, false, true)
	answered, deleted := 0, false
	for frame := peer.Read(); frame.Performative != wire.Detach; frame = peer.Read() {
		switch {
		case frame.Performative == wire.Disposition && frame.Int(3) == 1:
			answered += frame.Int(2) - frame.Int(1) + 1
		case frame.Performative == wire.Flow && frame.Int(0) == sends && !deleted:
			harness.Must(t, node.Call(harness.Context(t), http.MethodDelete, "entity?path=t", nil, nil))
			deleted = true
		}
	}
	if answered != sends {
		t.Errorf("%d of %d sends were answered before the link ended", answered, sends)
	}
}

func TestListingSessionsWhileTheyComeAndGo(t *testing.T) {
	t.Parallel()
	_, node := startNode(t, harness.Entities(`"Queues": [{"Name": "q", "Properties": {"RequiresSession": true}}]`))
	conn := node.AMQP()
	add := func(ids ...string) {
		for _, id := range ids {
			message := text(id)
			message.Properties = &amqp.MessageProperties{GroupID: &id}
			send(t, newSession(t, conn), "q", message)
		}
	}
	list := func(skip int32) []string {
		body := map[string]any{"skip": skip, "top": int32(2), "last-updated-time": time.UnixMilli(253402300800000)}
		ids, _ := manage(t, conn, "q", "get-message-sessions", body, 200)["sessions-ids"].([]string)
		return ids
	}
	add("c", "d", "e", "f")
	listed := list(0)
	add("a", "b")
	if listed = append(listed, list(2)...); !slices.Equal(listed, []string{"c", "d", "e", "f"}) {
		t.Errorf("AMQP listed %q", listed)
	}
	for query, want := range map[string]string{"skip=3": "d", "skip=3&after=a": "b"} {
		var page api.SessionPage
		harness.Must(t, node.Call(harness.Context(t), http.MethodGet, "sessions?path=q&top=1&"+query, nil, &page))
		if len(page.Sessions) != 1 || page.Sessions[0].ID != want {
			t.Errorf("%s gave %+v, want %s", query, page.Sessions, want)
		}
	}
}
