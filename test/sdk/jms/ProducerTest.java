import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.List;

class ProducerTest extends Fixture {
    @EveryClient
    void withNoDestination(Client client) throws Exception {
        Queue queue = newQueue(), grouped = newQueue("<RequiresSession>true</RequiresSession>");
        Topic topic = newTopic();
        String subscription = create("Subscription", topic.getTopicName() + "/Subscriptions/s", "");
        Session session = session(client);
        MessageProducer producer = own(session.createProducer(null));
        producer.send(queue, session.createTextMessage("a"));
        producer.send(topic, session.createTextMessage("b"));
        assertThrows(JMSException.class, () -> producer.send(grouped, session.createTextMessage("has no group")));
        producer.send(queue, session.createTextMessage("c"));
        assertEquals(List.of("a", "c"), receiveTexts(own(session.createConsumer(queue)), 2));
        assertEquals(List.of("b"), receiveTexts(own(session.createConsumer(session.createQueue(subscription))), 1));
    }

    @BothFactories
    void withNoDestinationToAMissingTopic(Client client) throws Exception {
        Session session = session(client);
        MessageProducer producer = own(session.createProducer(null));
        Topic topic = session.createTopic(uniqueName());
        if (client == Client.QPID) {
            assertThrows(InvalidDestinationException.class, () -> producer.send(topic, session.createMessage()));
        } else {
            producer.send(topic, session.createMessage());
            assertEquals(List.of("0"), describe(topic.getTopicName(), "SubscriptionCount"));
        }
    }

    @EveryClient
    void withNoDestinationInATransaction(Client client) throws Exception {
        List<Queue> queues = List.of(newQueue(), newQueue());
        Session session = session(client, Session.SESSION_TRANSACTED);
        MessageProducer producer = own(session.createProducer(null));
        for (String text : List.of("never", "done")) {
            for (Queue queue : queues) {
                producer.send(queue, session.createTextMessage(text));
            }
            if (text.equals("never")) {
                session.rollback();
            }
        }
        session.commit();
        for (Queue queue : queues) {
            assertEquals(List.of("done"), receiveTexts(own(session(client).createConsumer(queue)), 1));
        }
    }

    @EveryClient
    void withADeliveryDelay(Client client) throws Exception {
        Queue queue = newQueue();
        Session session = session(client);
        Message soon = session.createTextMessage("soon");
        try (MessageProducer producer = session.createProducer(queue)) {
            producer.setDeliveryDelay(3_600_000);
            producer.send(session.createTextMessage("late"));
            producer.setDeliveryDelay(500);
            producer.send(soon);
        }
        MessageConsumer consumer = own(session.createConsumer(queue));
        Message received = receiveOne(consumer);
        assertTrue(System.currentTimeMillis() >= soon.getJMSDeliveryTime(), "it came early");
        assertEquals("soon", received.getBody(String.class));
        assertEquals(soon.getJMSDeliveryTime(), received.getJMSDeliveryTime());
        assertEquals(List.of("1"), describe(queue.getQueueName(), "ScheduledMessageCount"));
    }
}
