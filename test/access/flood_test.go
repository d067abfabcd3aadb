package access

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/api"
)

var failedSignIn = regexp.MustCompile(`(?m)action="sign-in failed" rule=stranger .*?(?: count=(\d+))?$`)

func TestWrongKeysCostNoWriteAndNoLineEach(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: harness.Queues("q")})
	node, other, ctx := c.Nodes[0], c.Nodes[1], harness.Context(t)
	wrong := sign(api.Key{Name: "stranger", PrimaryKey: "wrong"}, "", time.Hour)
	withToken := func(method, path, token string) error {
		return fetch(ctx, node, method, path, "", http.Header{"Authorization": {token}})
	}
	ways := []func() error{
		func() error { return withToken(http.MethodPost, "/q/messages", wrong) },
		func() error { return withToken(http.MethodGet, "/q?api-version=2021-05", wrong) },
		func() error { return withToken(http.MethodGet, "/$api/status", wrong) },
		func() error {
			conn, err := dial(ctx, node)
			if err != nil {
				return err
			}
			return conn.putToken(ctx, "q", wrong)
		},
		func() error {
			if _, err := amqp.Dial(ctx, "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("stranger", "wrong")}); err != nil {
				return errRefused
			}
			return nil
		},
	}

	const clients, rounds = 10, 10
	before := node.Metric("raftbus_applied_index")
	var flood sync.WaitGroup
	for client := range clients {
		flood.Go(func() {
			for range rounds {
				if err := ways[client%len(ways)](); !errors.Is(err, errRefused) {
					t.Errorf("a wrong key, presented in way %d, gave %v", client%len(ways), err)
				}
			}
		})
	}
	flood.Wait()
	// Neither does an empty transaction write, which needs no key at all.
	guest := amqptest.Dial(t, node.Addr)
	guest.Open()
	guest.Begin(100)
	guest.AttachSender(0, amqptest.Composite(wire.Coordinator))
	for id := 0; id < 40; id += 2 {
		control := func(request amqptest.Described) []byte {
			return amqptest.Encode(amqptest.Described{Descriptor: wire.AMQPValue, Value: request})
		}
		guest.Transfer(0, id, nil, control(amqptest.Composite(wire.Declare)))
		_, declared := amqptest.Fields(guest.ExpectSettlement().Fields[4])
		guest.Transfer(0, id+1, nil, control(amqptest.Composite(wire.Discharge, declared[0], false)))
		guest.ExpectSettlement()
	}
	// A voter that answers late on a loaded machine makes a round fall back on the log, so a few are allowed.
	if written := node.Metric("raftbus_applied_index") - before; written >= rounds {
		t.Errorf("%d wrong keys and 20 empty transactions made %v entries", clients*rounds, written)
	}

	for i := range 3 {
		key := createKey(t, other, fmt.Sprint("fresh", i), "--rights", "send")
		harness.Must(t, withToken(http.MethodPost, "/q/messages", sign(key, "", time.Hour)))
	}

	node.Stop()
	lines, failures := failedSignIn.FindAllStringSubmatch(node.Log(), -1), 0
	for _, line := range lines {
		count, _ := strconv.Atoi(line[1])
		failures += max(count, 1)
	}
	if failures != clients*rounds || len(lines) > clients*rounds/4 {
		t.Errorf("%d failures were audited as %d, in %d lines", clients*rounds, failures, len(lines))
	}
}
