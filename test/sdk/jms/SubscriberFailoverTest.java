import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.api.parallel.Isolated;

@Isolated
@Execution(ExecutionMode.SAME_THREAD)
class SubscriberFailoverTest extends Fixture {
    @Test
    void temporaryQueuesSubscribersAndClientIdsOutliveTheLeader() throws Exception {
        control("front-follows").join();
        Topic topic = newTopic();
        String clientId = uniqueName();
        List<Connection> connections = List.of(connect(Client.MICROSOFT.factory(), clientId), connect(qpidOnFollower(), uniqueName()), connect(Client.SPRING));
        List<MessageConsumer> consumers = new ArrayList<>();
        List<Destination> destinations = new ArrayList<>(List.of(topic));
        for (Connection connection : connections) {
            Session session = own(session(connection));
            TemporaryQueue queue = session.createTemporaryQueue();
            destinations.add(queue);
            consumers.addAll(List.of(session.createConsumer(queue), session.createConsumer(topic),
                session.createSharedConsumer(topic, uniqueName()), session.createSharedDurableConsumer(topic, uniqueName())));
            if (connection != connections.get(2)) {
                consumers.add(session.createDurableConsumer(topic, "durable"));
            }
        }
        Session sender = session(connections.get(1));
        for (Destination destination : destinations) {
            send(sender, destination, "before");
        }
        control("kill-leader").join();
        for (Destination destination : destinations) {
            send(sender, destination, "after");
        }
        for (MessageConsumer consumer : consumers) {
            assertEquals(List.of("before", "after"), receiveTexts(own(consumer), 2));
        }
        assertThrows(InvalidClientIDException.class, () -> connect(qpidOnFollower(), clientId));
    }

    @Test
    void microsoftsFactoryComesBackAfterItsOwnNodeDies() throws Exception {
        Topic topic = newTopic();
        Session session = session(connect(Client.MICROSOFT.factory(), uniqueName())), other = session(Client.QPID);
        TemporaryQueue replies = session.createTemporaryQueue();
        String lost = replies.getQueueName();
        MessageConsumer durable = session.createDurableConsumer(topic, "durable");
        send(other, topic, "before");
        control("kill-front").join();
        send(other, topic, "after");
        assertEquals(List.of("before", "after"), receiveTexts(durable, 2));
        assertFalse(TemporaryTest.exists(lost));

        Queue requests = newQueue();
        TemporaryTest.reply(other, requests);
        TemporaryTest.request(session, requests, replies, "ping");
        assertEquals(List.of("PING"), receiveTexts(session.createConsumer(replies), 1));
    }
}
