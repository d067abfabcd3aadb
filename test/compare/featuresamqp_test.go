package compare

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"raftbus/test/faults/lean"
	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

var sdkFeatures = []feature{
	{"Go SDK: send N, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		sender := senderTo(b, c, "bench")
		return inTurn(b, size, func(ctx context.Context, _ int) error {
			return sender.SendMessage(ctx, &azservicebus.Message{Body: kilobyte}, nil)
		})
	}},
	{"Go SDK: receive and complete N, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		receiver, err := frontOf(c).Client().NewReceiverForQueue("bench", nil)
		harness.Must(b, err)
		return inTurn(b, size, func(ctx context.Context, _ int) error { return completeOne(ctx, receiver) })
	}},
	{"Go SDK: accept, empty and close N sessions of one message, one at a time", 50, func(b *testing.B, c *harness.Cluster, size int) func() int {
		createSessionQueue(b, c)
		fill(b, c, sessionQueue, size)
		sdk := frontOf(c).Client()
		return inTurn(b, size, func(ctx context.Context, _ int) error {
			session, err := sdk.AcceptNextSessionForQueue(ctx, sessionQueue, nil)
			if err == nil {
				err = completeOne(ctx, session)
			}
			if err != nil {
				return err
			}
			return session.Close(ctx)
		})
	}},
	{"Go SDK: schedule N, one at a time", 100, func(b *testing.B, c *harness.Cluster, size int) func() int {
		sender := senderTo(b, c, "bench")
		return inTurn(b, size, func(ctx context.Context, i int) error {
			_, err := sender.ScheduleMessages(ctx, []*azservicebus.Message{{Body: kilobyte}}, time.Now().Add(time.Hour-time.Duration(i)*time.Second/4), nil)
			return err
		})
	}},
	{"Schedule N within the next second, and receive them", 3000, scheduled},
	{"N transactions that complete one message and send one, one at a time", 200, transactions},
	{"Send to N subscriptions with SQL filters, of which one matches", 100, filtered(`{"SqlFilter": {"SqlExpression": "shop = %[1]d AND total > 10"}}`)},
	{"Send to N subscriptions with correlation filters, of which one matches", 100, filtered(`{"CorrelationFilter": {"Properties": {"shop": %[1]d}}}`)},
}

// inTurn is the work of calling do so many times, each after the one before.
func inTurn(b *testing.B, count int, do func(ctx context.Context, i int) error) func() int {
	return func() int {
		harness.Must(b, each(b, count, 1, do))
		return count
	}
}

func senderTo(b *testing.B, c *harness.Cluster, entity string) *azservicebus.Sender {
	sender, err := frontOf(c).Client().NewSender(entity, nil)
	harness.Must(b, err)
	return sender
}

// sdkReceiver is what the SDK's two kinds of receiver share.
type sdkReceiver interface {
	ReceiveMessages(context.Context, int, *azservicebus.ReceiveMessagesOptions) ([]*azservicebus.ReceivedMessage, error)
	CompleteMessage(context.Context, *azservicebus.ReceivedMessage, *azservicebus.CompleteMessageOptions) error
}

func completeOne(ctx context.Context, receiver sdkReceiver) error {
	received, err := receiver.ReceiveMessages(ctx, 1, nil)
	if err != nil {
		return err
	}
	return receiver.CompleteMessage(ctx, received[0], nil)
}

// sendMany sends the messages that compose makes, many at a time.
func sendMany(b *testing.B, c *harness.Cluster, entity string, compose func(i int) *amqp.Message) func(count int) error {
	sender, err := frontOf(c).Session().NewSender(harness.Context(b), entity, nil)
	harness.Must(b, err)
	return func(count int) error {
		return each(b, count, 100, func(ctx context.Context, i int) error { return sender.Send(ctx, compose(i), nil) })
	}
}

func scheduled(b *testing.B, c *harness.Cluster, size int) func() int {
	send := sendMany(b, c, "bench", func(i int) *amqp.Message {
		due := time.Now().Add(time.Duration(i%1000) * time.Millisecond)
		return &amqp.Message{Data: [][]byte{kilobyte}, Annotations: amqp.Annotations{"x-opt-scheduled-enqueue-time": due}}
	})
	receiver, err := frontOf(c).Session().NewReceiver(harness.Context(b), "bench", &amqp.ReceiverOptions{Credit: -1})
	harness.Must(b, err)
	return func() int {
		together(b, func() error { return send(size) }, func() error { return take(harness.Context(b), receiver, size) })
		return size
	}
}

// filtered gives each subscription one rule, whose properties have a place for the subscription's number.
func filtered(rule string) func(*testing.B, *harness.Cluster, int) func() int {
	const messages = 5000
	return func(b *testing.B, c *harness.Cluster, size int) func() int {
		subscriptions := numbered(`{"Name": "s%[1]d", "Rules": [{"Name": "r", "Properties": `+rule+`}]}`, size)
		entities := harness.Entities(`"Topics": [{"Name": "t", "Subscriptions": [` + strings.Join(subscriptions, ",") + `]}]`)
		succeed(b, frontOf(c).Spawn("apply", harness.WriteFile(b, "entities.json", entities)))
		send := sendMany(b, c, "t", func(i int) *amqp.Message {
			return &amqp.Message{Data: [][]byte{kilobyte}, ApplicationProperties: map[string]any{"shop": int64(i % size), "total": int64(250)}}
		})
		admin := frontOf(c).Admin()
		return func() int {
			harness.Must(b, send(messages))
			counts, err := admin.GetSubscriptionRuntimeProperties(harness.Context(b), "t", "s0", nil)
			harness.Must(b, err)
			if int(counts.ActiveMessageCount) != messages/size {
				b.Fatalf("a subscription has got %d messages, not %d", counts.ActiveMessageCount, messages/size)
			}
			return messages
		}
	}
}

// transactions uses the fault harness's client, since the Go SDK has none.
func transactions(b *testing.B, c *harness.Cluster, size int) func() int {
	fill(b, c, "bench", size)
	succeed(b, frontOf(c).Spawn("queue", "create", "results"))
	conn, err := lean.Dial(harness.Context(b), frontOf(c).Addr, harness.KeyName, c.Key)
	harness.Must(b, err)
	b.Cleanup(conn.Close)
	var delivered []uint32
	input := conn.Receiver(lean.Source{Address: "bench"}, func(id uint32, _ []byte) { delivered = append(delivered, id) })
	output, coordinator := conn.Sender("results"), conn.Coordinator()
	harness.Must(b, conn.Attached())
	var id []byte
	answered := func(answer lean.Answer) {
		if answer.Condition() != "" {
			b.Fatalf("a transaction has failed: %s", answer.Description())
		} else if answer.Outcome == wire.Declared {
			id = slices.Clone(answer.Fields[0].Bytes())
		}
	}
	send := func(link *lean.Link, section amqptest.Described, state []byte) {
		link.Send(amqptest.Encode(section), 0, state, answered)
		harness.Must(b, conn.Await(conn.Idle))
	}
	return func() int {
		for i := range size {
			input.SetCredit(1)
			harness.Must(b, conn.Await(func() bool { return len(delivered) > i }))
			send(coordinator, amqptest.Described{Descriptor: wire.AMQPValue, Value: amqptest.Composite(wire.Declare)}, nil)
			conn.Settle(delivered[i], amqptest.Encode(amqptest.Composite(wire.TransactionalState, id, amqptest.Composite(wire.Accepted))), answered)
			send(output, amqptest.Described{Descriptor: wire.Data, Value: kilobyte}, amqptest.Encode(amqptest.Composite(wire.TransactionalState, id)))
			send(coordinator, amqptest.Described{Descriptor: wire.AMQPValue, Value: amqptest.Composite(wire.Discharge, id, false)}, nil)
		}
		expectActive(b, c, "bench", 0)
		return size
	}
}

// loop is the command of a program called loop in test/sdk. It makes its link with one message, says "ready", and then handles N more.
type loop []string

func javaLoop(folder string) loop {
	return loop{"java", "-cp", filepath.Join(folder, "target/classes") + ":" + filepath.Join(folder, "target/lib/*"), "Loop"}
}

// feature begins with the queue empty or, for each of the N + 1 to be handled, with so many messages. It ends with left for each.
func (argv loop) feature(name, action string, size, waiting, left int) feature {
	return feature{name, size, func(b *testing.B, c *harness.Cluster, size int) func() int {
		if waiting > 0 {
			fill(b, c, "bench", waiting*(size+1))
		}
		environment := []string{"RAFTBUS_CONNECTION_STRING=" + frontOf(c).ConnectionString(), "RAFTBUS_TEST_ADDRESS=" + frontOf(c).Addr, "RAFTBUS_TEST_KEY=" + c.Key}
		program := harness.SpawnProgram(b, "env", slices.Concat(environment, argv, []string{action, strconv.Itoa(size)})...)
		// WaitOutput looks too seldom: a good part of the work would be done before the clock starts.
		for deadline := time.Now().Add(harness.Patience); !strings.Contains(program.Output(), "ready") && program.Running() && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		return func() int {
			succeed(b, program)
			expectActive(b, c, "bench", left*(size+1))
			return size
		}
	}}
}

func otherSDKFeatures(folder string) (features []feature) {
	for _, sdk := range []struct {
		name string
		loop
	}{
		{"JavaScript", loop{"node", filepath.Join(folder, "js/loop.js")}},
		{"Python", loop{filepath.Join(folder, "python/.venv/bin/python"), filepath.Join(folder, "python/loop.py")}},
		{"Java", javaLoop(filepath.Join(folder, "java"))},
	} {
		features = append(features,
			sdk.feature(sdk.name+" SDK: send N, one at a time", "send", 100, 0, 1),
			sdk.feature(sdk.name+" SDK: process N with default options", "process", 100, 1, 0))
	}
	jms := javaLoop(filepath.Join(folder, "jms"))
	return append(features,
		jms.feature("JMS: send N, one at a time", "send", 100, 0, 1),
		jms.feature("JMS: receive N", "receive", 3000, 1, 0),
		jms.feature("JMS: select N from ten times as many", "select", 1000, 10, 9),
		jms.feature("JMS: browse N", "browse", 3000, 1, 1),
		jms.feature("JMS: N requests with replies on a temporary queue, one at a time", "request", 100, 0, 0))
}
