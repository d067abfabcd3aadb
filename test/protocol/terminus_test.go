package protocol

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// The places of a source's fields.
const (
	sourceDurable        = 1
	sourceExpiry         = 2
	sourceDynamic        = 4
	sourceMode           = 6
	sourceFilter         = 7
	sourceDefaultOutcome = 8
	sourceOutcomes       = 9
	sourceCapabilities   = 10
)

type symbol = amqptest.Symbol

func source(address string, set map[int]any) amqptest.Described {
	fields := make([]any, sourceCapabilities+1)
	fields[0] = address
	for place, content := range set {
		fields[place] = content
	}
	return amqptest.Composite(wire.Source, fields...)
}

func TestWhatIsNotImplementedIsRefusedAndTakesNothing(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Queues("q"))
	conn := node.AMQP()
	send(t, newSession(t, conn), "q", text("a"), text("b"))
	peer := signIn(t, cluster, node, 1000)
	const settled, unsettled = uint8(1), uint8(0)
	noLocal := amqptest.Composite(0x468C00000003)

	handle := 0
	for _, refused := range []struct {
		named string
		mode  uint8
		set   map[int]any
	}{
		{`distribution-mode "spread"`, settled, map[int]any{sourceMode: symbol("spread")}},
		{`filter "no-local"`, settled, map[int]any{sourceFilter: amqptest.Map{symbol("no-local"), noLocal}}},
		{`filter "mine"`, settled, map[int]any{sourceFilter: amqptest.Map{symbol("com.microsoft:session-filter"), nil, symbol("mine"), nil}}},
		{`capability "shared"`, settled, map[int]any{sourceCapabilities: []any{symbol("queue"), symbol("shared")}}},
		{"dynamic node", settled, map[int]any{sourceDynamic: true, sourceDurable: 1}},
		{`outcome "x:parked"`, unsettled, map[int]any{sourceOutcomes: symbol("x:parked")}},
	} {
		handle++
		peer.Send(0, wire.Attach, "refused", handle, true, refused.mode, nil, source("q", refused.set), target(""))
		peer.Credit(handle, 0, 10, false)
		expectRefusal(peer, "amqp:not-implemented", refused.named)
	}
	for named, asked := range map[string]amqptest.Described{
		"delete-on-close":                            amqptest.Composite(wire.Target, nil, nil, nil, nil, true, amqptest.Map{symbol("lifetime-policy"), amqptest.Composite(0x2c)}),
		`capability "x:priority"`:                    amqptest.Composite(wire.Target, "q", nil, nil, nil, nil, nil, symbol("x:priority")),
		`capability "amqp:distributed-transactions"`: amqptest.Composite(wire.Coordinator, symbol("amqp:distributed-transactions")),
	} {
		handle++
		peer.Send(0, wire.Attach, "refused", handle, false, nil, nil, source("", nil), asked)
		expectRefusal(peer, "amqp:not-implemented", named)
	}

	// These are a plain producer and consumer of qpid-jms.
	peer.AttachSender(100, amqptest.Composite(wire.Target, "q", nil, nil, nil, nil, nil, symbol("queue")))
	peer.Send(0, wire.Attach, "jms", 101, true, unsettled, uint8(0), source("q", map[int]any{
		sourceDurable: 0, sourceExpiry: symbol("link-detach"), sourceDefaultOutcome: amqptest.Composite(wire.Modified, true), sourceCapabilities: symbol("queue"),
		sourceOutcomes: []any{symbol("amqp:accepted:list"), symbol("amqp:rejected:list"), symbol("amqp:released:list"), symbol("amqp:modified:list")},
	}), target(""))
	if peer.Expect(wire.Attach).Fields[5].IsNull() {
		t.Fatal("a plain JMS consumer was refused")
	}
	peer.Send(0, wire.Flow, 0, 1000, 0, 1000, 101, 0, 10, nil, false, false, amqptest.Map{symbol("txn-id"), []byte("t")})
	peer.ExpectError(peer.Expect(wire.Detach).Fields[2], "amqp:not-implemented", "txn-id")

	for argument, content := range map[string]any{"subject": "old", "session-id": int32(7)} {
		body := map[string]any{"message-count": int32(10), "enqueued-time-utc": time.Now().Add(time.Hour), argument: content}
		reply, status := call(t, conn, "q/$management", map[string]any{"operation": "com.microsoft:batch-delete-messages"}, body)
		if description, _ := reply.ApplicationProperties["statusDescription"].(string); status != 400 || !strings.Contains(description, argument) {
			t.Errorf("a batch delete with %s got %d: %s", argument, status, description)
		}
	}

	request, err := http.NewRequest(http.MethodDelete, "http://"+node.Addr+"/q/messages/head?timeout=0&sequenceNumber=2", nil)
	harness.Must(t, err)
	request.Header.Set("Authorization", node.Token())
	if status, body, err := harness.Fetch(request); status != http.StatusBadRequest || !strings.Contains(body, "sequenceNumber") {
		t.Errorf("an HTTP receive with an unknown parameter got %d, %v: %s", status, err, body)
	}
	err = node.Call(harness.Context(t), http.MethodDelete, "entity?path=q&ifEmpty=true", nil, nil)
	if err == nil || !strings.Contains(err.Error(), "ifEmpty") {
		t.Errorf("a delete with an unknown parameter gave %v", err)
	}
	expectBodies(t, conn, "q", "a", "b")
}
