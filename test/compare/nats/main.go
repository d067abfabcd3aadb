// Command natsload is the load of `raftbus bench` for a NATS JetStream work queue with three
// replicas. It takes the flags that the comparison uses, and reports in the same form.
//
// It is a module of its own, so that NATS stays out of raftbus's dependencies.
package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	queue = "bench"
	// patience is short, so that a pause is the servers' and not the client's. A publish that runs out of it is not repeated.
	patience = time.Second
)

var (
	nodes     = flag.String("node", "", "HOST:PORT,... to spread the clients over")
	duration  = flag.Duration("duration", 10*time.Second, "how long to send")
	senders   = flag.Int("senders", 4, "sending connections")
	receivers = flag.Int("receivers", 4, "receiving connections")
	inFlight  = flag.Int("in-flight", 256, "unacknowledged messages of each sender")
	prefetch  = flag.Int("prefetch", 0, "messages that each receiver asks for (default --in-flight, and at least 16)")
	size      = flag.Int("size", 1024, "bytes in each body")
	rate      = flag.Int("rate", 0, "messages a second over all senders")
	leader    = flag.Bool("leader", false, "create the queue, print the name of its leader, and exit")
)

// flow counts one kind of event.
type flow struct {
	count      int64
	last       time.Time
	longestGap time.Duration
}

type ledger struct {
	sync.Mutex
	sending          bool
	acks, deliveries flow
	latencies        []time.Duration
}

func (l *ledger) note(f *flow, latency time.Duration) {
	l.Lock()
	defer l.Unlock()
	now := time.Now()
	if f.count++; l.sending {
		f.longestGap = max(f.longestGap, now.Sub(f.last))
	}
	if f.last = now; f == &l.deliveries {
		l.latencies = append(l.latencies, latency)
	}
}

func (l *ledger) counts() (acknowledged, received int64) {
	l.Lock()
	defer l.Unlock()
	return l.acks.count, l.deliveries.count
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func connect(position int, options ...jetstream.JetStreamOpt) jetstream.JetStream {
	addresses := strings.Split(*nodes, ",")
	return must(jetstream.New(must(nats.Connect(addresses[position%len(addresses)], nats.NoReconnect())), options...))
}

func printLeader(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	stream := must(connect(0).CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: queue, Retention: jetstream.WorkQueuePolicy, Replicas: 3}))
	must(stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: queue, MaxAckPending: -1}))
	fmt.Println(must(stream.Info(ctx)).Cluster.Leader)
}

func (l *ledger) receive(ctx context.Context, position int) {
	consumer := must(connect(position).Consumer(ctx, queue, queue))
	must(consumer.Consume(func(message jetstream.Msg) {
		l.note(&l.deliveries, time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(message.Data())))))
		_ = message.Ack() // One that is lost brings a redelivery.
	}, jetstream.PullMaxMessages(cmp.Or(*prefetch, max(*inFlight, 16))), jetstream.PullExpiry(patience), jetstream.PullHeartbeat(patience/2)))
}

func (l *ledger) send(ctx context.Context, position int) {
	window := make(chan struct{}, *inFlight)
	stream := connect(position, jetstream.WithPublishAsyncMaxPending(2**inFlight), jetstream.WithPublishAsyncTimeout(patience))
	pending := make(chan jetstream.PubAckFuture, *inFlight)
	var answered sync.WaitGroup
	answered.Go(func() {
		for future := range pending {
			select {
			case <-future.Ok():
				l.note(&l.acks, 0)
			case <-future.Err():
			}
			<-window
		}
	})
	for due := time.Now(); ctx.Err() == nil; {
		if window <- struct{}{}; *rate > 0 {
			due = due.Add(time.Duration(*senders) * time.Second / time.Duration(*rate))
			time.Sleep(time.Until(due))
		}
		body := make([]byte, *size)
		binary.BigEndian.PutUint64(body, uint64(time.Now().UnixNano()))
		pending <- must(stream.PublishAsync(queue, body))
	}
	close(pending)
	answered.Wait()
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if *leader {
		printLeader(ctx)
		return
	}
	l := new(ledger)
	for i := range *receivers {
		l.receive(ctx, i+1)
	}
	started := time.Now()
	l.Lock()
	l.sending, l.acks.last, l.deliveries.last = true, started, started
	l.Unlock()
	sending, cancel := context.WithTimeout(ctx, *duration)
	defer cancel()
	var sent sync.WaitGroup
	for i := range *senders {
		sent.Go(func() { l.send(sending, i) })
	}
	for seconds := time.Tick(time.Second); sending.Err() == nil; {
		select {
		case <-seconds:
			acknowledged, received := l.counts()
			fmt.Fprintf(os.Stderr, "%3.0fs  %d acknowledged, %d received\n", time.Since(started).Seconds(), acknowledged, received)
		case <-sending.Done():
		}
	}
	l.Lock()
	l.sending = false
	perSecond := float64(l.deliveries.count) / time.Since(started).Seconds()
	l.Unlock()
	sent.Wait()
	l.awaitRest()

	l.Lock()
	slices.Sort(l.latencies)
	must(0, json.NewEncoder(os.Stdout).Encode(map[string]any{
		"received": l.deliveries.count, "messagesPerSecond": perSecond,
		"deliveryLatencyMs": map[string]any{"p50": l.latencies[len(l.latencies)/2].Seconds() * 1000},
		"longestPauseMs":    max(l.acks.longestGap, l.deliveries.longestGap).Seconds() * 1000,
	}))
}

// awaitRest lets the receivers empty the queue, so that the next run starts clean.
func (l *ledger) awaitRest() {
	for before := int64(-1); ; time.Sleep(patience / 4) {
		_, received := l.counts()
		if received == before {
			return
		}
		before = received
	}
}
