package messaging

import (
	"strings"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

func TestTopics(t *testing.T) {
	b := start(t, harness.Options{})
	b.together(cases{
		"each subscription has its own copy": ownCopies,
		"the body is stored once":            storedOnce,
		"filters":                            filters,
		"actions and copies":                 actions,
		"evaluation errors":                  evaluationErrors,
		"a bad expression":                   badExpression,
		"a forwarding chain":                 forwardingChain,
		"the hop limit":                      hopLimit,
		"a failed forward":                   failedForward,
		"forwarded dead letters":             forwardedDeadLetters,
		"send-via":                           sendVia,
	})
	b.failover(func(b *bus, leader *harness.Node) {
		topic, target := b.topic(topicSettings{}), b.queue(queueSettings{})
		marking := where("n > 1")
		marking.Action = &admin.SQLAction{Expression: "SET n = n * 10"}
		all, marked := b.subscription(topic, subscriptionSettings{LockDuration: longLock}), b.subscription(topic, subscriptionSettings{}, marking)
		b.subscription(topic, subscriptionSettings{ForwardTo: &target})
		b.send(topic, with("1", map[string]any{"n": 1}), with("2", map[string]any{"n": 2}))
		receiver := b.receiver(all)
		held := b.one(receiver, "1")
		leader.Kill()

		b.send(topic, with("3", map[string]any{"n": 3}))
		b.must(receiver.CompleteMessage(b.ctx, held, nil))
		b.holds(all, "2", "3")
		for i, m := range b.expect(b.receiver(marked), "2", "3") {
			equal[any](b, "n", m.ApplicationProperties["n"], int64(20+10*i))
		}
		b.willHold(target, "1", "2", "3")
	})
}

func ownCopies(b *bus) {
	topic := b.topic(topicSettings{})
	b.send(topic, text("before any subscription"))
	first, second := b.subscription(topic, subscriptionSettings{}), b.subscription(topic, subscriptionSettings{})
	b.send(topic, text("a"))
	one, other := b.receiver(first), b.receiver(second)
	held := b.one(one, "a")
	is(b, "sequence number", held.SequenceNumber, 1)
	is(b, "the topic's sequence number", held.EnqueuedSequenceNumber, 2)
	b.must(one.AbandonMessage(b.ctx, held, &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"mine": true}}))
	b.must(one.DeadLetterMessage(b.ctx, b.one(one, "a"), nil))
	untouched := b.one(other, "a")
	equal(b, "delivery count", untouched.DeliveryCount, 1)
	equal(b, "properties", len(untouched.ApplicationProperties), 0)
	b.must(other.CompleteMessage(b.ctx, untouched, nil))
	b.holds(deadLetters(second))
	b.one(b.receiver(deadLetters(first)), "a")
	b.refused(b.tryReceive(topic), "amqp:not-allowed")
	b.refused(b.trySend(first, text("b")), "amqp:not-allowed")
}

func storedOnce(b *bus) {
	topic, body := b.topic(topicSettings{}), strings.Repeat("x", 100_000)
	size := func() int64 {
		response, err := b.admin().GetTopicRuntimeProperties(b.ctx, topic, nil)
		b.must(err)
		return response.SizeInBytes
	}
	paths := []string{b.subscription(topic, subscriptionSettings{}), b.subscription(topic, subscriptionSettings{})}
	b.send(topic, text(body))
	for _, path := range paths {
		equal(b, "bodies in the topic's size", size()/int64(len(body)), 1)
		b.one(b.receiverIn(sb.ReceiveModeReceiveAndDelete, path), body)
	}
	equal(b, "size", size(), 0)
}

func filters(b *bus) {
	topic := b.topic(topicSettings{})
	want := map[string][]string{}
	add := func(filter admin.RuleFilter, bodies ...string) {
		want[b.subscription(topic, subscriptionSettings{}, admin.CreateRuleOptions{Filter: filter})] = bodies
	}
	add(&admin.TrueFilter{}, "red", "blue", "bare")
	add(&admin.FalseFilter{})
	add(&admin.CorrelationFilter{Subject: new("order.created"), ApplicationProperties: map[string]any{"color": "red"}}, "red")
	add(&admin.CorrelationFilter{ApplicationProperties: map[string]any{"qty": 3}}, "blue")
	add(&admin.CorrelationFilter{CorrelationID: new("C-7")})
	add(&admin.SQLFilter{Expression: "sys.Label LIKE 'order.%' AND qty % 2 = 1"}, "blue")
	add(&admin.SQLFilter{Expression: "color NOT IN ('red', 'green')"}, "blue")
	add(&admin.SQLFilter{Expression: "color IS NULL"}, "bare")
	add(&admin.SQLFilter{Expression: "color = @color AND qty >= @least", Parameters: map[string]any{"@color": "red", "@least": 10}}, "red")
	red, blue := with("red", map[string]any{"color": "red", "qty": int32(10)}), with("blue", map[string]any{"color": "blue", "qty": 3})
	red.Subject, red.CorrelationID, blue.Subject = new("order.created"), new("c-7"), new("order.paid")
	b.must(b.sendBatch(topic, red, blue, text("bare")))
	for path, bodies := range want {
		b.holds(path, bodies...)
	}
}

func actions(b *bus) {
	topic, acting := b.topic(topicSettings{}), where("qty > 1")
	acting.Action = &admin.SQLAction{Expression: "SET sys.Label = @label; SET total = qty * 2; REMOVE secret", Parameters: map[string]any{"@label": "big"}}
	path := b.subscription(topic, subscriptionSettings{}, where("qty > 0"), where("qty > 1"), acting)
	b.send(topic, with("a", map[string]any{"qty": 2, "secret": "s"}))
	copies := b.holds(path, "a", "a")
	equal(b, "the plain copy", copies[0].ApplicationProperties, map[string]any{"qty": int64(2), "secret": "s"})
	equal(b, "the action's copy", copies[1].ApplicationProperties, map[string]any{"qty": int64(2), "total": int64(4), "RuleName": "rule2"})
	is(b, "subject", copies[1].Subject, "big")

	_, err := b.admin().DeleteRule(b.ctx, topic, subscriptionName(path), "rule2", nil)
	b.must(err)
	b.send(topic, with("b", map[string]any{"qty": 2}))
	b.holds(path, "a", "a", "b")
}

func evaluationErrors(b *bus) {
	topic, badAction := b.topic(topicSettings{}), where("1=1")
	badAction.Action = &admin.SQLAction{Expression: "SET x = 1 / zero"}
	keeping := b.subscription(topic, subscriptionSettings{}, where("1 / zero = 1"), badAction, where("zero = 0"))
	dropping := b.subscription(topic, subscriptionSettings{EnableDeadLetteringOnFilterEvaluationExceptions: new(false)}, where("1 / zero = 1"))
	b.send(topic, with("a", map[string]any{"zero": 0}))
	b.holds(keeping, "a")
	dead := b.holds(deadLetters(keeping), "a", "a")
	is(b, "reason", dead[0].DeadLetterReason, "FilterException")
	is(b, "description", dead[0].DeadLetterErrorDescription, "Attempted to divide by zero.")
	is(b, "reason", dead[1].DeadLetterReason, "RuleActionException")
	b.holds(dropping)
	b.holds(deadLetters(dropping))
}

func badExpression(b *bus) {
	topic := b.topic(topicSettings{})
	name := subscriptionName(b.subscription(topic, subscriptionSettings{}))
	for expression, wording := range map[string]string{"a = = 1": "line=1, column=4", "a = '" + strings.Repeat("x", 1024) + "'": "1024"} {
		rule := where(expression)
		rule.Name = new("bad")
		_, err := b.admin().CreateRule(b.ctx, topic, name, &rule)
		b.refused(err, "400", wording)
	}
}

func forwardingChain(b *bus) {
	last, topic := b.queue(queueSettings{RequiresSession: yes}), b.topic(topicSettings{})
	b.subscription(topic, subscriptionSettings{ForwardTo: &last})
	first := b.queue(queueSettings{})
	b.send(first, inSession("s", "backlog"))
	b.updateQueue(first, queueSettings{ForwardTo: &topic})
	b.send(first, inSession("s", "a"), inSession("s", "b"))
	b.expect(b.session(last, "s"), "backlog", "a", "b")
	equal(b, "messages left", b.counts(first).TotalMessageCount, 0)
	b.refused(b.tryReceive(first), "amqp:not-allowed", "auto-forwarding enabled")
}

func hopLimit(b *bus) {
	// chain[n] is n hops from the end.
	chain := []string{b.queue(queueSettings{})}
	for n := range 5 {
		chain = append(chain, b.queue(queueSettings{ForwardTo: &chain[n]}))
	}
	b.send(chain[5], text("five hops"))
	b.send(chain[4], text("four hops"))
	is(b, "reason", b.willHold(deadLetters(chain[1]), "five hops")[0].DeadLetterReason, "Maximum transfer hop count is exceeded.")
	b.willHold(chain[0], "four hops")
}

func failedForward(b *bus) {
	target := b.queue(queueSettings{RequiresSession: yes})
	q := b.queue(queueSettings{ForwardTo: &target})
	b.send(q, text("no session"))
	b.willHold(deadLetters(q), "no session")
	_, err := b.admin().DeleteQueue(b.ctx, target, nil)
	b.must(err)
	b.send(q, inSession("s", "no target"))
	dead := b.willHold(deadLetters(q), "no session", "no target")
	is(b, "reason", dead[1].DeadLetterReason, "The transfer destination entity does not exist.")
	_, err = b.admin().CreateQueue(b.ctx, newName("queue"), &admin.CreateQueueOptions{Properties: &queueSettings{ForwardTo: &target}})
	b.refused(err, "400")
}

func forwardedDeadLetters(b *bus) {
	target := b.queue(queueSettings{})
	q := newName("MyQueue")
	_, err := b.admin().CreateQueue(b.ctx, q, &admin.CreateQueueOptions{
		Properties: &queueSettings{MaxDeliveryCount: new(int32(1)), ForwardDeadLetteredMessagesTo: &target},
	})
	b.must(err)
	b.send(q, text("a"))
	receiver := b.receiver(q)
	b.must(receiver.AbandonMessage(b.ctx, b.one(receiver, "a"), nil))
	m := b.one(b.receiver(target), "a")
	is(b, "source", m.DeadLetterSource, strings.ToLower(q))
	is(b, "reason", m.DeadLetterReason, "MaxDeliveryCountExceeded")
	b.refused(b.tryReceive(deadLetters(q)), "amqp:not-allowed")
}

// The Go SDK has no send-via.
func sendVia(b *bus) {
	via, target := b.queue(queueSettings{}), b.queue(queueSettings{})
	link, err := b.node().Session().NewSender(b.ctx, via, &amqp.SenderOptions{Properties: map[string]any{"com.microsoft:transfer-destination-address": target}})
	b.must(err)
	b.must(link.Send(b.ctx, amqp.NewMessage([]byte("arrives")), nil))
	b.updateQueue(target, queueSettings{Status: new(admin.EntityStatusSendDisabled)})
	b.must(link.Send(b.ctx, amqp.NewMessage([]byte("stranded")), nil))
	b.holds(target, "arrives")
	b.holds(via)
	equal(b, "transfer dead letters", b.counts(via).TransferDeadLetterMessageCount, 1)
	stranded, err := b.client().NewReceiverForQueue(via, &sb.ReceiverOptions{SubQueue: sb.SubQueueTransfer})
	b.must(err)
	b.must(stranded.CompleteMessage(b.ctx, b.one(stranded, "stranded"), nil))
	equal(b, "messages left", b.counts(via).TotalMessageCount, 0)
}
