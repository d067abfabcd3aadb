import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class TransactionTest extends Fixture {
    /** Longer than the tests wait, so a message that comes back was given back. */
    static final String LONG_LOCK = "<LockDuration>PT5M</LockDuration>";

    /** Each is the text and the number of the delivery, such as "a1". */
    static List<String> deliveries(MessageConsumer consumer, int count) throws JMSException {
        List<String> deliveries = new ArrayList<>();
        while (deliveries.size() < count) {
            deliveries.add(delivery(receiveOne(consumer)));
        }
        return deliveries;
    }

    static String delivery(Message message) {
        try {
            return message.getBody(String.class) + message.getIntProperty("JMSXDeliveryCount");
        } catch (JMSException e) {
            throw new AssertionError(e);
        }
    }

    @EveryClient
    void rollbackGivesMessagesBackInOrderAndCountsOnlyThoseReceived(Client client) throws Exception {
        Queue in = newQueue(LONG_LOCK), out = newQueue();
        send(session(client), in, "a", "b", "c");
        Session session = session(client, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = own(session.createConsumer(in));
        assertEquals(List.of("a1", "b1"), deliveries(consumer, 2));
        send(session, out, "never");
        session.rollback();

        assertEquals(List.of("a2", "b2", "c1"), deliveries(consumer, 3));
        send(session, out, "done");
        session.commit();
        assertEquals(List.of("0"), describe(in.getQueueName(), "MessageCount"));
        assertEquals(List.of("1"), describe(out.getQueueName(), "MessageCount"));
    }

    /** Spring would drop the connection that its tests share. */
    @BothFactories
    void aRefusedCommitGivesMessagesBack(Client client) throws Exception {
        Queue in = newQueue(LONG_LOCK), out = newQueue("<RequiresSession>true</RequiresSession>");
        send(session(client), in, "a");
        Session session = session(client, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = own(session.createConsumer(in));
        assertEquals(List.of("a1"), deliveries(consumer, 1));
        // In a transaction, the client does not wait for the answer to a send.
        send(session, out, "has no group");
        JMSException refusal = assertThrows(TransactionRolledBackException.class, session::commit);
        assertTrue(refusal.getMessage().contains("SessionId"), refusal::toString);
        assertEquals(List.of("a2"), deliveries(consumer, 1));
    }

    @EveryClient
    void commitsAfterItsConsumerHasClosed(Client client) throws Exception {
        Queue queue = newQueue(LONG_LOCK);
        send(session(client), queue, "a", "b");
        Session session = session(client, Session.SESSION_TRANSACTED);
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            assertEquals(List.of("a1"), deliveries(consumer, 1));
        }
        session.commit();
        MessageConsumer other = own(session(client).createConsumer(queue));
        assertEquals(List.of("b1"), deliveries(other, 1));
        assertNull(other.receiveNoWait());
    }

    @Test
    void springListenerThatThrowsIsRetriedAtOnceAndThenDeadLetters() throws Exception {
        String queue = newQueue(LONG_LOCK + "<MaxDeliveryCount>3</MaxDeliveryCount>").getQueueName();
        List<String> seen = new CopyOnWriteArrayList<>();
        Spring.template().convertAndSend(queue, "poison");
        Spring.template().convertAndSend(queue, "good");
        own(Spring.listen("jmsListenerContainerFactory", queue, endpoint -> {}, message -> {
            seen.add(delivery(message));
            if (delivery(message).startsWith("poison")) {
                throw new IllegalStateException("refused by the test");
            }
        }));
        eventually("four deliveries", () -> seen.size() >= 4);
        assertEquals(List.of("poison1", "poison2", "poison3", "good1"), seen);
        assertEquals(List.of("1"), describe(queue, "DeadLetterMessageCount"));
    }
}
