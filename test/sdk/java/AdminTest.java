import static org.junit.jupiter.api.Assertions.*;

import com.azure.messaging.servicebus.*;
import com.azure.messaging.servicebus.administration.models.*;
import com.azure.core.exception.ResourceExistsException;
import com.azure.core.exception.ResourceNotFoundException;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class AdminTest extends Fixture {
    @Test
    void queue() {
        String name = newQueue(new CreateQueueOptions().setLockDuration(Duration.ofSeconds(45)).setUserMetadata("<a> & b"));
        assertThrows(ResourceExistsException.class, () -> admin.createQueue(name));
        ServiceBusSenderClient sender = sender(name);
        sender.sendMessages(messages("1", "2", "3"));
        sender.scheduleMessage(new ServiceBusMessage("4"), OffsetDateTime.now().plusHours(1));
        ServiceBusReceiverClient receiver = receiver(name);
        receiver.deadLetter(receiveOne(receiver));

        admin.updateQueue(admin.getQueue(name).setMaxDeliveryCount(4));
        QueueProperties queue = admin.getQueue(name);
        assertEquals(List.of(4, Duration.ofSeconds(45), "<a> & b"), List.of(queue.getMaxDeliveryCount(), queue.getLockDuration(), queue.getUserMetadata()));
        QueueRuntimeProperties counts = admin.getQueueRuntimeProperties(name);
        assertEquals(List.of(2, 1, 1, 4L),
            List.of(counts.getActiveMessageCount(), counts.getDeadLetterMessageCount(), counts.getScheduledMessageCount(), counts.getTotalMessageCount()));

        admin.deleteQueue(name);
        assertFalse(admin.getQueueExists(name));
        assertThrows(ResourceNotFoundException.class, () -> admin.deleteQueue(name));
    }

    @Test
    void topicSubscriptionAndRule() {
        String topic = admin.createTopic(uniqueName()).getName();
        admin.updateTopic(admin.getTopic(topic).setDefaultMessageTimeToLive(Duration.ofDays(2)));
        assertEquals(Duration.ofDays(2), admin.getTopic(topic).getDefaultMessageTimeToLive());
        admin.updateSubscription(admin.createSubscription(topic, "s").setMaxDeliveryCount(3));
        assertEquals(3, admin.getSubscription(topic, "s").getMaxDeliveryCount());

        admin.deleteRule(topic, "s", "$Default");
        RuleProperties rule = admin.createRule(topic, "r", "s", new CreateRuleOptions(new SqlRuleFilter("n = 1")));
        admin.updateRule(topic, "s", rule.setFilter(new SqlRuleFilter("n = 2")));
        assertEquals("n = 2", ((SqlRuleFilter) admin.getRule(topic, "s", "r").getFilter()).getSqlExpression());

        own(builder.sender().topicName(topic).buildClient()).sendMessages(Stream.of(1, 2, 2).map(n -> with(new ServiceBusMessage("x"), "n", n)).toList());
        assertEquals(2, admin.getSubscriptionRuntimeProperties(topic, "s").getActiveMessageCount());
        assertEquals(1, admin.getTopicRuntimeProperties(topic).getSubscriptionCount());

        admin.deleteSubscription(topic, "s");
        assertFalse(admin.getSubscriptionExists(topic, "s"));
        admin.deleteTopic(topic);
        assertFalse(admin.getTopicExists(topic));
    }

    @Test
    void forwarding() {
        String graveyard = newQueue();
        String inbox = admin.createQueue("Inbox-" + uniqueName(), new CreateQueueOptions().setForwardDeadLetteredMessagesTo(graveyard)).getName();
        String topic = admin.createTopic(uniqueName()).getName();
        assertTrue(admin.createSubscription(topic, "s", new CreateSubscriptionOptions().setForwardTo(inbox)).getForwardTo().endsWith(inbox));
        own(builder.sender().topicName(topic).buildClient()).sendMessages(messages("x"));
        ServiceBusReceiverClient receiver = receiver(inbox);
        receiver.deadLetter(receiveOne(receiver));
        assertEquals(inbox.replace("Inbox", "inbox"), receiveOne(receiver(graveyard)).getDeadLetterSource());
    }

    @Test
    void listsPastOnePage() {
        // These names sort first, so that what other tests create meanwhile does not shift the pages.
        String topic = "a-topic-100";
        assertListed("a-queue", admin::createQueue, () -> admin.listQueues().stream().map(QueueProperties::getName));
        assertListed("a-topic", admin::createTopic, () -> admin.listTopics().stream().map(TopicProperties::getName));
        assertListed("s", name -> admin.createSubscription(topic, name),
            () -> admin.listSubscriptions(topic).stream().map(SubscriptionProperties::getSubscriptionName));
        assertListed("r", name -> admin.createRule(topic, "s-100", name), () -> admin.listRules(topic, "s-100").stream().map(RuleProperties::getName));
    }

    private static void assertListed(String stem, Consumer<String> create, Supplier<Stream<String>> listing) {
        List<String> names = IntStream.range(100, 205).mapToObj(i -> stem + "-" + i).toList();
        names.parallelStream().forEach(create);
        assertEquals(names, listing.get().filter(name -> name.startsWith(stem)).toList());
    }

    @Test
    void namespace() {
        assertEquals(MessagingSku.PREMIUM, admin.getNamespaceProperties().getMessagingSku());
    }
}
