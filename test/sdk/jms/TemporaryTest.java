import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.List;
import org.apache.qpid.jms.JmsQueue;
import org.junit.jupiter.api.Test;

class TemporaryTest extends Fixture {
    /** Answers each request in capitals. */
    static void reply(Session session, Queue requests) throws JMSException {
        MessageProducer producer = session.createProducer(null);
        session.createConsumer(requests).setMessageListener(request -> {
            try {
                producer.send(request.getJMSReplyTo(), session.createTextMessage(request.getBody(String.class).toUpperCase()));
            } catch (JMSException e) {
                throw new RuntimeException(e);
            }
        });
    }

    static void request(Session session, Queue requests, Destination replyTo, String text) throws JMSException {
        Message request = session.createTextMessage(text);
        request.setJMSReplyTo(replyTo);
        try (MessageProducer producer = session.createProducer(requests)) {
            producer.send(request);
        }
    }

    static boolean exists(String path) throws Exception {
        return !describe(path, "CreatedAt").isEmpty();
    }

    private Queue repliedQueue() throws Exception {
        Queue requests = newQueue();
        reply(session(connect(Client.qpid("amqp://" + NODES.get(2)), null)), requests);
        return requests;
    }

    @EveryClient
    void repliesComeFromAnotherNodeToATemporaryQueue(Client client) throws Exception {
        Session session = session(client);
        TemporaryQueue replies = session.createTemporaryQueue();
        try (MessageConsumer consumer = session.createConsumer(replies)) {
            request(session, repliedQueue(), replies, "ping");
            assertEquals(List.of("PING"), receiveTexts(consumer, 1));
        }
        assertTrue(exists(replies.getQueueName()));
        replies.delete();
        assertFalse(exists(replies.getQueueName()));
    }

    @EveryClient
    void everySubscriberOfATemporaryTopicGetsTheReply(Client client) throws Exception {
        Session session = session(client);
        TemporaryTopic replies = session.createTemporaryTopic();
        try (MessageConsumer one = session.createConsumer(replies); MessageConsumer two = session.createConsumer(replies)) {
            request(session, repliedQueue(), replies, "ping");
            assertEquals(List.of("PING"), receiveTexts(one, 1));
            assertEquals(List.of("PING"), receiveTexts(two, 1));
        }
        replies.delete();
        assertFalse(exists(replies.getTopicName()));
    }

    @BothFactories
    void belongsToItsConnection(Client client) throws Exception {
        Connection owner = connect(client);
        String name = session(owner).createTemporaryQueue().getQueueName();
        Session other = session(client);
        JMSException refusal = assertThrows(JMSException.class, () -> other.createConsumer(new JmsQueue(name)));
        assertTrue(refusal.getMessage().contains("only the connection that created it"), refusal::toString);
        owner.close();
        eventually("the queue to go", () -> !exists(name));
        assertThrows(InvalidDestinationException.class, () -> send(other, new JmsQueue(name), "late"));
    }

    @Test
    void springSendsAndReceives() throws Exception {
        Queue requests = repliedQueue();
        for (String text : List.of("a", "b", "c")) {
            Message reply = Spring.template().sendAndReceive(requests.getQueueName(), session -> session.createTextMessage(text));
            assertEquals(text.toUpperCase(), reply.getBody(String.class));
        }
    }
}
