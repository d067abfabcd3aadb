package compare

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"raftbus/test/harness"
)

var kilobyte = make([]byte, 1024)

// shape opens its links, and returns the work to time, which reports the messages received.
type shape struct {
	name     string
	entities string
	prepare  func(*testing.B, *harness.Cluster) (work func() int64)
}

func BenchmarkShapes(b *testing.B) {
	rows := [][]string{{"Shape", "Received a second", "Server CPU each, µs", "Memory of the largest node, MiB"}}
	for _, s := range []shape{
		sdkShape("Go SDK, 100 concurrent single sends", 100, 1, 40_000), sdkShape("Go SDK, 1000 concurrent single sends", 1000, 1, 40_000),
		sdkShape("Go SDK, 4 senders of batches of 100", 4, 100, 60_000),
		sizeShape(100, 256), sizeShape(64<<10, 32), sizeShape(1<<20, 4),
		topicShape(10), topicShape(100), topicShape(1000),
		sessionShape(1000), sessionShape(10_000), sessionShape(100_000),
		queueShape(100), queueShape(1000), queueShape(10_000),
		connectionShape(500), connectionShape(5000), connectionShape(15_000),
	} {
		b.Run(s.name, func(b *testing.B) {
			c := startCluster(b, s.entities)
			work, pids := s.prepare(b, c), pidsOf(c)
			before, started := cpuTime(b, pids), time.Now()
			received := work()
			rows = append(rows, []string{
				s.name, figure(float64(received) / time.Since(started).Seconds()),
				figure(microsecondsEach(cpuTime(b, pids)-before, received)), figure(mostMemory(b, pids, "RssAnon")),
			})
		})
	}
	printTable(rows...)
}

// each calls do for 0 to count-1, on so many goroutines.
func each(b *testing.B, count, workers int, do func(ctx context.Context, i int) error) error {
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range workers {
		group.Go(func() (err error) {
			for i := int(next.Add(1) - 1); i < count && err == nil; i = int(next.Add(1) - 1) {
				err = do(ctx, i)
			}
			return err
		})
	}
	return group.Wait()
}

func together(b *testing.B, send, receive func() error) {
	var group errgroup.Group
	group.Go(send)
	group.Go(receive)
	harness.Must(b, group.Wait())
}

func sdkShape(name string, senders, batchSize, messages int) shape {
	return shape{name, benchQueue, func(b *testing.B, c *harness.Cluster) func() int64 {
		sender, err := c.Nodes[0].Client().NewSender("bench", nil)
		harness.Must(b, err)
		receiver, err := c.Nodes[1].Client().NewReceiverForQueue("bench", nil)
		harness.Must(b, err)
		send := func(ctx context.Context, _ int) error {
			if batchSize == 1 {
				return sender.SendMessage(ctx, &azservicebus.Message{Body: kilobyte}, nil)
			}
			batch, err := sender.NewMessageBatch(ctx, nil)
			for i := 0; i < batchSize && err == nil; i++ {
				err = batch.AddMessage(&azservicebus.Message{Body: kilobyte}, nil)
			}
			if err != nil {
				return err
			}
			return sender.SendMessageBatch(ctx, batch, nil)
		}
		receive := func() error {
			completions, ctx := errgroup.WithContext(harness.Context(b))
			completions.SetLimit(1000)
			for left := messages; left > 0; {
				received, err := receiver.ReceiveMessages(ctx, min(left, 500), nil)
				if err != nil {
					return err
				}
				left -= len(received)
				for _, message := range received {
					completions.Go(func() error { return receiver.CompleteMessage(ctx, message, nil) })
				}
			}
			return completions.Wait()
		}
		return func() int64 {
			together(b, func() error { return each(b, messages/batchSize, senders, send) }, receive)
			return int64(messages)
		}
	}}
}

func sizeShape(size, inFlight int) shape {
	return shape{fmt.Sprintf("Bodies of %d bytes, %d in flight each", size, inFlight), "", func(b *testing.B, c *harness.Cluster) func() int64 {
		return func() int64 {
			return resultOf(b, startBench(c, c.Addrs(), "--duration", "4s", "--size", strconv.Itoa(size), "--in-flight", strconv.Itoa(inFlight))).Received
		}
	}}
}

func numbered(format string, count int) (list []string) {
	for i := range count {
		list = append(list, fmt.Sprintf(format, i))
	}
	return list
}

func sessionsOn(c *harness.Cluster, count int) (sessions []*amqp.Session) {
	for i := range count {
		sessions = append(sessions, c.Nodes[i%len(c.Nodes)].Session())
	}
	return sessions
}

// linkShape sends round the targets, while a receiver on each source takes its share.
func linkShape(name, entities string, connections int, targets, sources []string, sends, sharePerSource int) shape {
	return shape{name, entities, func(b *testing.B, c *harness.Cluster) func() int64 {
		sessions := sessionsOn(c, connections)
		senders, receivers := make([]*amqp.Sender, len(targets)), make([]*amqp.Receiver, len(sources))
		harness.Must(b, each(b, len(targets)+len(sources), 200, func(ctx context.Context, i int) (err error) {
			if session := sessions[i%connections]; i < len(targets) {
				senders[i], err = session.NewSender(ctx, targets[i], nil)
			} else {
				receivers[i-len(targets)], err = session.NewReceiver(ctx, sources[i-len(targets)], &amqp.ReceiverOptions{Credit: -1})
			}
			return err
		}))
		send := func(ctx context.Context, i int) error {
			return senders[i%len(senders)].Send(ctx, amqp.NewMessage(kilobyte), nil)
		}
		receive := func(ctx context.Context, i int) error { return take(ctx, receivers[i], sharePerSource) }
		return func() int64 {
			together(b, func() error { return each(b, sends, 1000, send) }, func() error { return each(b, len(sources), len(sources), receive) })
			return int64(len(sources) * sharePerSource)
		}
	}}
}

func take(ctx context.Context, receiver *amqp.Receiver, count int) (err error) {
	const window = 100
	for i := 0; i < count && err == nil; i++ {
		if i%window == 0 {
			err = receiver.IssueCredit(uint32(min(window, count-i)))
		}
		var message *amqp.Message
		if err == nil {
			message, err = receiver.Receive(ctx, nil)
		}
		if err == nil {
			err = receiver.AcceptMessage(ctx, message)
		}
	}
	return err
}

const shapeMessages = 50_000

func topicShape(subscriptions int) shape {
	entities := harness.Entities(`"Topics": [{"Name": "t", "Subscriptions": [` + strings.Join(numbered(`{"Name": "s%d"}`, subscriptions), ",") + `]}]`)
	sends := 2 * shapeMessages / subscriptions
	return linkShape(fmt.Sprintf("A topic with %d subscriptions", subscriptions), entities, 6, []string{"t"}, numbered("t/Subscriptions/s%d", subscriptions), sends, sends)
}

func queueShape(queues int) shape {
	names := numbered("q%d", queues)
	return linkShape(fmt.Sprintf("%d queues", queues), harness.Queues(names...), 12, names, names, shapeMessages, shapeMessages/queues)
}

// connectionShape has one link on each connection, and ten queues, since a queue takes only 5,000 receivers.
func connectionShape(connections int) shape {
	names := numbered("q%d", 10)
	links := slices.Repeat(names, connections/2/len(names))
	share := shapeMessages / len(links)
	return linkShape(fmt.Sprintf("%d connections", connections), harness.Queues(names...), connections, links, links, share*len(links), share)
}

// sessionShape has every session waiting at once. Its workers accept a session, take its two messages, and let it go.
func sessionShape(count int) shape {
	const perSession, workers, mostTaken = 2, 200, 10_000
	entities := harness.Entities(`"Queues": [{"Name": "claims", "Properties": {"RequiresSession": true}}]`)
	return shape{fmt.Sprintf("%d sessions waiting, 2 messages each", count), entities, func(b *testing.B, c *harness.Cluster) func() int64 {
		sessions, ids := sessionsOn(c, 6), numbered("%d", count)
		sender, err := sessions[0].NewSender(harness.Context(b), "claims", nil)
		harness.Must(b, err)
		harness.Must(b, each(b, perSession*count, 1000, func(ctx context.Context, i int) error {
			return sender.Send(ctx, &amqp.Message{Data: [][]byte{kilobyte}, Properties: &amqp.MessageProperties{GroupID: &ids[i%count]}}, nil)
		}))
		nextSession := amqp.NewLinkFilter("com.microsoft:session-filter", 0x137000000C, nil)
		return func() int64 {
			harness.Must(b, each(b, min(count, mostTaken), workers, func(ctx context.Context, i int) error {
				receiver, err := sessions[i%len(sessions)].NewReceiver(ctx, "claims", &amqp.ReceiverOptions{Credit: -1, Filters: []amqp.LinkFilter{nextSession}})
				if err == nil {
					err = take(ctx, receiver, perSession)
				}
				if err != nil {
					return err
				}
				return receiver.Close(ctx)
			}))
			return int64(perSession * min(count, mostTaken))
		}
	}}
}
