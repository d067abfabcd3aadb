import static org.junit.jupiter.api.Assertions.*;

import com.azure.messaging.servicebus.*;
import com.azure.messaging.servicebus.administration.models.*;
import com.azure.messaging.servicebus.models.*;
import java.net.URI;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.*;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MessagingTest extends Fixture {
    @Test
    void messageReturnsAsSentAndCompletes() {
        String queue = newQueue();
        Map<String, Object> properties = Map.ofEntries(
            Map.entry("text", "a"), Map.entry("byte", (byte) -1), Map.entry("short", (short) 2), Map.entry("int", 3),
            Map.entry("long", 4L), Map.entry("float", 0.5f), Map.entry("double", 2.5), Map.entry("flag", true),
            Map.entry("char", 'ß'), Map.entry("id", UUID.randomUUID()), Map.entry("date", new Date(1_000_000_000_000L)),
            Map.entry("uri", URI.create("urn:order:7")), Map.entry("span", Duration.ofSeconds(90)));
        ServiceBusMessage sent = new ServiceBusMessage("größe ✓").setMessageId("m-1").setCorrelationId("c-1").setSubject("created")
            .setTo("billing").setReplyTo("answers").setContentType("text/plain").setTimeToLive(Duration.ofHours(1));
        sent.getApplicationProperties().putAll(properties);
        sender(queue).sendMessage(sent);

        ServiceBusReceiverClient receiver = receiver(queue);
        ServiceBusReceivedMessage message = receiveOne(receiver);
        assertEquals(
            List.of("größe ✓", "m-1", "c-1", "created", "billing", "answers", "text/plain", Duration.ofHours(1), 1L, 0L),
            List.of(message.getBody().toString(), message.getMessageId(), message.getCorrelationId(), message.getSubject(), message.getTo(),
                message.getReplyTo(), message.getContentType(), message.getTimeToLive(), message.getSequenceNumber(), message.getDeliveryCount()));
        assertEquals(properties, message.getApplicationProperties());
        assertEquals(message.getEnqueuedTime().plusHours(1), message.getExpiresAt());
        receiver.complete(message);
        assertEquals(List.of(), peekTexts(receiver));
    }

    @Test
    void batchKeepsItsOrder() {
        String queue = newQueue();
        ServiceBusSenderClient sender = sender(queue);
        List<String> sent = IntStream.range(0, 50).mapToObj(Integer::toString).toList();
        ServiceBusMessageBatch batch = sender.createMessageBatch();
        sent.forEach(text -> assertTrue(batch.tryAddMessage(new ServiceBusMessage(text))));
        sender.sendMessages(batch);
        assertEquals(sent, texts(receive(receiver(queue), sent.size())));
    }

    @Test
    void messageOfManyFrames() {
        String queue = newQueue(new CreateQueueOptions().setMaxMessageSizeInKilobytes(4096));
        byte[] body = new byte[3 << 20];
        new Random(1).nextBytes(body);
        sender(queue).sendMessage(new ServiceBusMessage(body));
        assertArrayEquals(body, receiveOne(receiver(queue)).getBody().toBytes());
    }

    @Test
    void abandonCountsAndDeadLettersAtTheLimit() {
        String queue = newQueue(new CreateQueueOptions().setMaxDeliveryCount(2));
        sender(queue).sendMessages(messages("poison"));
        ServiceBusReceiverClient receiver = receiver(queue);
        receiver.abandon(receiveOne(receiver), new AbandonOptions().setPropertiesToModify(Map.of("attempt", 1)));
        ServiceBusReceivedMessage again = receiveOne(receiver);
        assertEquals(1, again.getDeliveryCount());
        assertEquals(1, again.getApplicationProperties().get("attempt"));
        receiver.abandon(again);
        assertEquals("MaxDeliveryCountExceeded", receiveOne(deadLetters(queue)).getDeadLetterReason());
    }

    @Test
    void deadLetterAndSendAgain() {
        String queue = newQueue();
        ServiceBusSenderClient sender = sender(queue);
        sender.sendMessages(messages("bad"));
        ServiceBusReceiverClient receiver = receiver(queue), deadLetters = deadLetters(queue);
        receiver.deadLetter(receiveOne(receiver), new DeadLetterOptions().setDeadLetterReason("why").setDeadLetterErrorDescription("how"));
        ServiceBusReceivedMessage dead = receiveOne(deadLetters);
        assertEquals(List.of("why", "how"), List.of(dead.getDeadLetterReason(), dead.getDeadLetterErrorDescription()));
        sender.sendMessage(new ServiceBusMessage(dead));
        deadLetters.complete(dead);
        assertEquals(List.of(), peekTexts(deadLetters));
        assertEquals(List.of("bad"), peekTexts(receiver));
    }

    @Test
    void lockRenewal() throws Exception {
        String queue = newQueue();
        sender(queue).sendMessages(messages("slow"));
        ServiceBusReceiverClient receiver = receiver(queue);
        ServiceBusReceivedMessage message = receiveOne(receiver);
        OffsetDateTime first = message.getLockedUntil();
        eventually("a later expiry", () -> receiver.renewMessageLock(message).isAfter(first));
        receiver.complete(message);
    }

    @Test
    void peekThenReceiveAndDelete() {
        String queue = newQueue();
        sender(queue).sendMessages(messages("a", "b", "c"));
        ServiceBusReceiverClient receiver = deleter(queue);
        assertEquals(List.of("a", "b"), texts(receiver.peekMessages(2)));
        assertEquals(List.of("c"), texts(receiver.peekMessages(2)));
        assertEquals(List.of("a", "b", "c"), texts(receive(receiver, 3)));
        assertEquals(List.of(), peekTexts(receiver));
    }

    @Test
    void scheduleAndCancel() {
        String queue = newQueue();
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusReceiverClient receiver = receiver(queue);
        List<Long> numbers = list(sender.scheduleMessages(messages("never", "nor this"), OffsetDateTime.now().plusHours(1)));
        assertEquals(2, numbers.size());
        for (long number : numbers) {
            assertEquals(ServiceBusMessageState.SCHEDULED, receiver.peekMessage(number).getState());
        }
        sender.cancelScheduledMessages(numbers);
        sender.scheduleMessage(new ServiceBusMessage("soon"), OffsetDateTime.now().plus(Duration.ofMillis(500)));
        ServiceBusReceivedMessage message = receiveOne(receiver);
        assertFalse(message.getEnqueuedTime().isBefore(message.getScheduledEnqueueTime()));
        assertEquals(List.of("soon"), peekTexts(receiver));
    }

    @Test
    void deferral() {
        String queue = newQueue();
        sender(queue).sendMessages(messages("later", "now"));
        ServiceBusReceiverClient receiver = receiver(queue);
        ServiceBusReceivedMessage first = receiveOne(receiver);
        receiver.defer(first);
        assertEquals(List.of("now"), texts(receive(receiver, 1)));
        ServiceBusReceivedMessage deferred = receiver.receiveDeferredMessage(first.getSequenceNumber());
        assertEquals(List.of("later", ServiceBusMessageState.DEFERRED), List.of(deferred.getBody().toString(), deferred.getState()));
        receiver.complete(deferred);
        assertEquals(List.of("now"), peekTexts(receiver));
    }

    @Test
    void duplicateDetection() {
        String queue = newQueue(new CreateQueueOptions().setDuplicateDetectionRequired(true));
        ServiceBusSenderClient sender = sender(queue);
        sender.sendMessage(new ServiceBusMessage("first").setMessageId("1"));
        sender.sendMessages(List.of(new ServiceBusMessage("repeat").setMessageId("1"), new ServiceBusMessage("second").setMessageId("2")));
        assertEquals(List.of("first", "second"), peekTexts(receiver(queue)));
    }

    @Test
    void subscriptionsGetWhatTheirRulesMatch() {
        String topic = admin.createTopic(uniqueName()).getName();
        admin.createSubscription(topic, "all");
        admin.createSubscription(topic, "large", "large", new CreateSubscriptionOptions(),
            new CreateRuleOptions(new SqlRuleFilter("amount > 100")).setAction(new SqlRuleAction("SET review = TRUE")));
        CorrelationRuleFilter red = new CorrelationRuleFilter().setLabel("paint");
        red.getProperties().put("color", "red");
        admin.createSubscription(topic, "red", "red", new CreateSubscriptionOptions(), new CreateRuleOptions(red));
        own(builder.sender().topicName(topic).buildClient()).sendMessages(List.of(
            with(new ServiceBusMessage("a").setSubject("paint"), "color", "red"), with(new ServiceBusMessage("b"), "amount", 500)));
        assertEquals(List.of("a", "b"), texts(receive(receiver(topic, "all"), 2)));
        assertEquals(List.of("a"), peekTexts(receiver(topic, "red")));
        ServiceBusReceivedMessage large = receiveOne(receiver(topic, "large"));
        assertEquals(List.of("b", true), List.of(large.getBody().toString(), large.getApplicationProperties().get("review")));
    }

    @Test
    void rulesOverAmqp() {
        String topic = admin.createTopic(uniqueName()).getName();
        admin.createSubscription(topic, "s");
        ServiceBusRuleManagerClient rules = own(builder.ruleManager().topicName(topic).subscriptionName("s").buildClient());
        assertInstanceOf(TrueRuleFilter.class, list(rules.listRules()).get(0).getFilter());
        rules.deleteRule("$Default");
        CorrelationRuleFilter byId = new CorrelationRuleFilter("c");
        byId.getProperties().put("kind", "x");
        rules.createRule("by-id", new CreateRuleOptions(byId));
        rules.createRule("by-sql", new CreateRuleOptions(new SqlRuleFilter("n = 1")).setAction(new SqlRuleAction("SET n = 2")));
        List<RuleProperties> listed = list(rules.listRules());
        assertEquals(List.of("by-id", "by-sql"), listed.stream().map(RuleProperties::getName).toList());
        assertEquals(Map.of("kind", "x"), ((CorrelationRuleFilter) listed.get(0).getFilter()).getProperties());
        assertEquals("n = 1", ((SqlRuleFilter) listed.get(1).getFilter()).getSqlExpression());
        assertEquals("SET n = 2", ((SqlRuleAction) listed.get(1).getAction()).getSqlExpression());
        own(builder.sender().topicName(topic).buildClient()).sendMessages(List.of(new ServiceBusMessage("no"), with(new ServiceBusMessage("yes"), "n", 1)));
        assertEquals(List.of("yes"), peekTexts(receiver(topic, "s")));
    }

    private ServiceBusSessionReceiverClient sessions(String queue) {
        return own(connect(PLAIN).sessionReceiver().queueName(queue).buildClient());
    }

    @Test
    void namedSessionHasOneHolderAndKeepsItsState() throws Exception {
        String queue = newQueue(new CreateQueueOptions().setSessionRequired(true));
        ServiceBusSenderClient sender = sender(queue);
        for (String text : List.of("a1", "b2", "a3")) {
            sender.sendMessage(new ServiceBusMessage(text).setSessionId(text.substring(0, 1)));
        }
        try (ServiceBusReceiverClient holder = sessions(queue).acceptSession("a")) {
            RuntimeException held = assertThrows(RuntimeException.class, () -> sessions(queue).acceptSession("a"));
            assertTrue(held.getMessage().contains("cannot be accepted"), held::toString);
            List<ServiceBusReceivedMessage> messages = receive(holder, 2);
            assertEquals(List.of("a1", "a3"), texts(messages));
            messages.forEach(holder::complete);
            assertNull(holder.getSessionState());
            holder.setSessionState(new byte[] {3});
            OffsetDateTime first = holder.renewSessionLock();
            eventually("a later expiry", () -> holder.renewSessionLock().isAfter(first));
        }
        assertArrayEquals(new byte[] {3}, own(sessions(queue).acceptSession("a")).getSessionState());
    }

    @Test
    void sessionProcessorKeepsEachSessionInOrder() throws Exception {
        String queue = newQueue(new CreateQueueOptions().setSessionRequired(true));
        List<String> steps = List.of("1", "2", "3", "4", "5");
        Map<String, List<String>> handled = Map.of("a", new Vector<>(), "b", new Vector<>(), "c", new Vector<>());
        List<Throwable> errors = new Vector<>();
        own(builder.sessionProcessor().queueName(queue).maxConcurrentSessions(3).maxConcurrentCalls(1)
            .processMessage(context -> handled.get(context.getMessage().getSessionId()).add(context.getMessage().getBody().toString()))
            .processError(context -> errors.add(context.getException()))
            .buildProcessorClient()).start();
        ServiceBusSenderClient sender = sender(queue);
        steps.forEach(step -> handled.keySet().forEach(session -> sender.sendMessage(new ServiceBusMessage(step).setSessionId(session))));
        eventually("an empty queue", () -> !errors.isEmpty() || admin.getQueueRuntimeProperties(queue).getTotalMessageCount() == 0);
        assertEquals(List.of(), errors);
        assertEquals(Map.of("a", steps, "b", steps, "c", steps), handled);
    }

    @Test
    void nextSession() {
        String queue = newQueue(new CreateQueueOptions().setSessionRequired(true));
        sender(queue).sendMessage(new ServiceBusMessage("x").setSessionId("s"));
        ServiceBusReceiverClient holder = own(sessions(queue).acceptNextSession());
        assertEquals("s", holder.getSessionId());
        assertEquals(List.of("x"), texts(receive(holder, 1)));
    }
}
