package greedy

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"raftbus/cluster/wait"
	"raftbus/fsm/filter"
	stored "raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/api"
	"raftbus/transport/jsonl"
)

// Shapes lists every shape.
var Shapes = []func(Size) Shape{
	WideTopic, AbsentReceivers, WideTransaction, ChangedCopies, SmallChangedBatches, HeavyActions,
	ForwardingCycle, ForwardingGraph, DeadLetterCycle,
	LikeFilters, HeavyFilters, EqualityFilters, CorrelationFilters,
	DueTogether, DueOnWideTopic, LargeMessages, LongBatches,
	ManySessions, DuplicateIDs, ManyLocks, ManyQueues, MassExpiry, MassPurge,
}

// settleTime is how long a load waits after its last request, for work that goes on by itself.
const settleTime = 3 * time.Second

func waitAWhile(ctx context.Context, _ *Client) error {
	wait.For(ctx, settleTime)
	return ctx.Err()
}

func sqlRule(format, action string) func(int) []api.Rule {
	return func(number int) []api.Rule {
		numbered := strings.NewReplacer("#", strconv.Itoa(number))
		return []api.Rule{{Name: "rule", SQL: numbered.Replace(format), Action: numbered.Replace(action)}}
	}
}

func withText(text string) func(int) message {
	return func(int) message { return message{properties: amqptest.Map{"text", text}} }
}

var (
	setsRoute     = sqlRule("1=1", "SET route = 'r#'")
	largeProperty = withText(strings.Repeat("x", 30_000))
)

// WideTopic sends concurrent batches, each within the limit on copies, to as many subscriptions as a topic can have.
func WideTopic(size Size) Shape {
	senders := size(40)
	return toAll(traffic{to: "wide-topic", senders: senders, batches: senders, perBatch: size(250)}, size(model.MaxSubscriptions), nil)
}

// AbsentReceivers fills subscriptions that nobody reads with messages that take almost none of the quota.
func AbsentReceivers(size Size) Shape {
	return toAll(traffic{to: "absent-receivers", senders: 2, batches: size(400), perBatch: 100}, size(200), nil)
}

// WideTransaction sends in one transaction what would make too many changed copies as a batch.
func WideTransaction(size Size) Shape {
	t := traffic{to: "wide-transaction", senders: 1, batches: 1, perBatch: size(5), transacted: true, message: largeProperty}
	return toAll(t, size(model.MaxSubscriptions), setsRoute)
}

// ChangedCopies has rule actions store each message's large properties once for every subscription.
func ChangedCopies(size Size) Shape {
	senders := size(16)
	return toAll(traffic{to: "changed-copies", senders: senders, batches: senders, perBatch: size(26), message: largeProperty}, size(100), setsRoute)
}

// SmallChangedBatches is ChangedCopies with each batch far from any limit.
func SmallChangedBatches(size Size) Shape {
	return toAll(traffic{to: "small-changed-batches", senders: 4, batches: size(80), perBatch: 4, message: largeProperty}, size(100), setsRoute)
}

// HeavyActions runs as many statements as an action can have, each of which joins long texts.
func HeavyActions(size Size) Shape {
	action := strings.Repeat("SET copy = text + '#';", size(filter.MaxStatements))
	t := traffic{to: "heavy-actions", senders: 2, batches: 2, perBatch: size(10), message: withText(strings.Repeat("x", size(8_000)))}
	return toAll(t, size(200), sqlRule("1=1", action))
}

// ForwardingCycle sends one message to a topic whose subscriptions all forward to it.
func ForwardingCycle(size Size) Shape {
	const name = "forwarding-cycle"
	shape := toTopic(traffic{to: name, senders: 1, batches: 1, perBatch: 1}, size(30), api.Settings{"ForwardTo": name}, nil)
	shape.takers = nil
	return shape.then(waitAWhile)
}

// ForwardingGraph sends through a queue and a chain of topics, each of which multiplies the messages.
func ForwardingGraph(size Size) Shape {
	const name, levels = "forwarding-graph", 3
	level := func(number int) string { return fmt.Sprint(name, "-", number) }
	shape := toQueue(traffic{to: name, senders: 4, batches: size(8), perBatch: size(10)}, api.Settings{"ForwardTo": level(0)})
	var topics, links []entity
	for i := range levels {
		topics = append(topics, topic(level(i), nil))
		var settings api.Settings
		if i < levels-1 {
			settings = api.Settings{"ForwardTo": level(i + 1)}
		}
		links = append(links, subscriptions(level(i), size(40), settings, nil)...)
	}
	shape.stages = [][]entity{topics, links, shape.stages[0]}
	return shape.then(waitAWhile)
}

// DeadLetterCycle has expired messages forwarded to their own topic, where no limit on hops ends the cycle.
func DeadLetterCycle(size Size) Shape {
	const name = "dead-letter-cycle"
	settings := api.Settings{"DefaultMessageTimeToLive": "1s", "DeadLetteringOnMessageExpiration": true, "ForwardDeadLetteredMessagesTo": name}
	shape := toTopic(traffic{to: name, senders: 1, batches: 1, perBatch: size(10)}, size(100), settings, nil)
	shape.takers = nil
	return shape.then(waitAWhile)
}

// LikeFilters tries every message against as many simple LIKE filters as a topic can have. Each message matches one.
func LikeFilters(size Size) Shape {
	filters, filler := size(model.MaxSQLFilters), strings.Repeat("some words and a key ", 33)
	return toTopic(traffic{to: "like-filters", senders: 1, batches: 1, perBatch: size(1000), message: func(number int) message {
		return message{properties: amqptest.Map{"text", fmt.Sprintf("%skeyword%d.", filler, number%filters)}}
	}}, filters, nil, sqlRule("text LIKE '%keyword#.%'", ""))
}

// HeavyFilters has patterns with many wildcards, which nearly match a long text.
func HeavyFilters(size Size) Shape {
	pattern := strings.Repeat("%a_", size(20))
	t := traffic{to: "heavy-filters", senders: 2, batches: 2, perBatch: size(2), message: withText(strings.Repeat("a", size(30_000)))}
	return toTopic(t, size(model.MaxSQLFilters), nil, sqlRule("text LIKE '"+pattern+"#' OR text + '#' LIKE '"+pattern+"b'", ""))
}

// EqualityFilters sends a full batch of small messages to one SQL filter for each tenant.
func EqualityFilters(size Size) Shape {
	tenants := size(model.MaxSQLFilters)
	return toTopic(traffic{to: "equality-filters", senders: 1, batches: 1, perBatch: size(14_717), message: func(number int) message {
		return message{properties: amqptest.Map{"tenant", "t" + strconv.Itoa(number%tenants), "amount", int32(number)}}
	}}, tenants, nil, sqlRule("tenant = 't#' AND amount > 100", ""))
}

// CorrelationFilters has up to as many as a topic can have. Each message matches one.
func CorrelationFilters(size Size) Shape {
	const perSubscription = 500
	count := size(model.MaxCorrelationFilters / perSubscription)
	t := traffic{to: "correlation-filters", senders: 2, batches: 4, perBatch: size(1000), message: func(number int) message {
		return message{properties: amqptest.Map{"key", strconv.Itoa(number * 31 % (count * perSubscription))}}
	}}
	return toTopic(t, count, nil, func(number int) (rules []api.Rule) {
		for i := range perSubscription {
			key := strconv.Itoa(number*perSubscription + i)
			rules = append(rules, api.Rule{Name: "r" + key, Correlation: &api.Correlation{
				Properties: jsonl.Properties{{Name: "key", Value: stored.StringValue(key)}},
			}})
		}
		return rules
	})
}

// scheduled makes all the traffic due at one moment, so long after its first message. The load lasts until then.
func scheduled(t traffic, after time.Duration, body []byte) func(context.Context, *Client) error {
	return func(ctx context.Context, c *Client) error {
		due := time.Now().Add(after)
		t.message = func(int) message { return message{due: due, body: body} }
		if err := t.send(ctx, c); err != nil {
			return err
		}
		wait.For(ctx, time.Until(due))
		return ctx.Err()
	}
}

// DueTogether schedules large messages for one moment.
func DueTogether(size Size) Shape {
	t := traffic{to: "due-together", senders: 4, batches: size(300), perBatch: 5}
	shape := toQueue(t, nil)
	shape.load = scheduled(t, time.Second+time.Duration(t.batches)*25*time.Millisecond, make([]byte, 200_000))
	return shape
}

// DueOnWideTopic schedules messages that take little memory until they are due, and then very much.
func DueOnWideTopic(size Size) Shape {
	t := traffic{to: "due-on-wide-topic", senders: 2, batches: size(100), perBatch: 100}
	shape := toTopic(t, size(1000), nil, nil)
	// Messages that are due wait while there is no room for their copies.
	shape.load, shape.takers = scheduled(t, 2*time.Second, nil), nil
	return shape.then(waitAWhile)
}

// LargeMessages sends messages of up to the largest size to subscribers that have stopped reading.
func LargeMessages(size Size) Shape {
	const name, largestKilobytes = "large-messages", 100 << 10
	count, body := size(30), make([]byte, size(largestKilobytes-1)<<10)
	t := traffic{to: name, senders: 1, batches: size(2), perBatch: 1, message: func(int) message { return message{body: body} }}
	shape := toAll(t, count, nil)
	shape.stages[0][0].Settings = api.Settings{"MaxMessageSizeInKilobytes": largestKilobytes}
	shape.load = func(ctx context.Context, c *Client) error {
		var addresses []string
		for i := range count {
			addresses = append(addresses, Subscription(name, i).String())
		}
		hangUp, err := c.stall(ctx, addresses, t.batches, false)
		defer hangUp()
		if err != nil {
			return err
		}
		if err := t.send(ctx, c); err != nil {
			return err
		}
		return waitAWhile(ctx, c)
	}
	return shape
}

// LongBatches fills batches of 1 MiB with empty messages, from many connections at once.
func LongBatches(size Size) Shape {
	const emptyMessageBytes = 10
	senders := size(12)
	return toQueue(traffic{to: "long-batches", senders: senders, batches: senders, perBatch: size(model.Premium.MaxBatchBytes() / emptyMessageBytes)}, nil)
}

// ManySessions gives every message a session of its own, with the longest id.
func ManySessions(size Size) Shape {
	return toQueue(traffic{to: "many-sessions", senders: 4, batches: size(100), perBatch: 5000, message: func(number int) message {
		return message{session: fmt.Sprintf("%0*d", model.MaxIDLength, number)}
	}}, api.Settings{"RequiresSession": true})
}

// DuplicateIDs leaves nothing behind but ids, which must be remembered for the longest window.
func DuplicateIDs(size Size) Shape {
	shape := toTopic(traffic{to: "duplicate-ids", senders: 4, batches: size(60), perBatch: 20_000, message: func(number int) message {
		return message{id: strconv.Itoa(number)}
	}}, 0, nil, nil)
	shape.stages[0][0].Settings = api.Settings{"RequiresDuplicateDetection": true, "DuplicateDetectionHistoryTimeWindow": "7d"}
	return shape
}

func backlog(name string, size Size) traffic {
	return traffic{to: name, senders: 2, batches: size(20), perBatch: 20_000}
}

// ManyLocks locks a whole backlog for one receiver, which then hangs up and lets the locks run out.
func ManyLocks(size Size) Shape {
	t := backlog("many-locks", size)
	return toQueue(t, api.Settings{"LockDuration": "2s"}).then(func(ctx context.Context, c *Client) error {
		hangUp, err := c.stall(ctx, []string{t.to}, max(c.Tally().Accepted, 1), true)
		hangUp()
		return err
	}).then(waitAWhile)
}

// ManyQueues creates and deletes queues by the thousand.
func ManyQueues(size Size) Shape {
	shape := toQueue(traffic{to: "many-queues", senders: 1, batches: 1, perBatch: 1}, nil)
	var more []entity
	for i := range size(4000) {
		more = append(more, queue(fmt.Sprintf("%s/%0200d", shape.Name, i), api.Settings{"UserMetadata": strings.Repeat("x", 1024)}))
	}
	shape.stages = append(shape.stages, more)
	return shape
}

// MassExpiry lets a backlog expire into its dead-letter queue.
func MassExpiry(size Size) Shape {
	return toQueue(backlog("mass-expiry", size), api.Settings{"DefaultMessageTimeToLive": "2s", "DeadLetteringOnMessageExpiration": true}).then(waitAWhile)
}

// MassPurge purges a backlog.
func MassPurge(size Size) Shape {
	t := backlog("mass-purge", size)
	return toQueue(t, nil).then(func(ctx context.Context, c *Client) error { return c.Purge(ctx, model.Path{Name: t.to}) })
}
