import static org.junit.jupiter.api.Assertions.assertEquals;

import jakarta.jms.Connection;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;

/** What a closed consumer, session or connection leaves unacknowledged comes back at once, and counts only if the application saw it. */
class ClosingTest extends Fixture {
    private Queue filled(Client client) throws Exception {
        Queue queue = newQueue(TransactionTest.LONG_LOCK);
        send(session(client), queue, "a", "b", "c");
        return queue;
    }

    /** The messages may come back while this consumer waits, and so in any order. */
    private void expectLeft(Client client, Queue queue, String... deliveries) throws Exception {
        MessageConsumer consumer = own(session(client).createConsumer(queue));
        assertEquals(List.of(deliveries), TransactionTest.deliveries(consumer, deliveries.length).stream().sorted().toList());
    }

    @EveryClient
    void consumer(Client client) throws Exception {
        Queue queue = filled(client);
        try (MessageConsumer consumer = session(client).createConsumer(queue)) {
            receiveOne(consumer);
        }
        expectLeft(client, queue, "b1", "c1");
    }

    @BothFactories
    void unacknowledgedSession(Client client) throws Exception {
        Queue queue = filled(client);
        try (Session session = session(client, Session.CLIENT_ACKNOWLEDGE)) {
            receiveOne(session.createConsumer(queue));
        }
        expectLeft(client, queue, "a2", "b1", "c1");
    }

    @EveryClient
    void transactedSession(Client client) throws Exception {
        Queue queue = filled(client);
        try (Session session = connect(client).createSession(true, Session.SESSION_TRANSACTED)) {
            receiveOne(session.createConsumer(queue));
        }
        expectLeft(client, queue, "a2", "b1", "c1");
    }

    @BothFactories
    void connection(Client client) throws Exception {
        Queue queue = filled(client);
        try (Connection connection = connect(client)) {
            receiveOne(connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue));
        }
        expectLeft(client, queue, "a2", "b1", "c1");
    }
}
