import static org.junit.jupiter.api.Assertions.assertEquals;

import jakarta.jms.DeliveryMode;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class QueueTest extends Fixture {
    @EveryClient
    void sendsAndReceives(Client client) throws Exception {
        Queue queue = newQueue();
        Session session = session(client);
        send(session, queue, "a", "b");
        assertEquals(List.of("a", "b"), receiveTexts(own(session.createConsumer(queue)), 2));
        eventually("the acknowledgements", () -> describe(queue.getQueueName(), "MessageCount").equals(List.of("0")));
    }

    @EveryClient
    void readsADeadLetterThatHasExpired(Client client) throws Exception {
        Queue queue = newQueue("<DeadLetteringOnMessageExpiration>true</DeadLetteringOnMessageExpiration>");
        Session session = session(client);
        own(session.createProducer(queue)).send(session.createTextMessage("late"), DeliveryMode.PERSISTENT, 4, 100);
        Queue deadLetters = session.createQueue(queue.getQueueName() + "/$DeadLetterQueue");
        assertEquals(List.of("late"), receiveTexts(own(session.createConsumer(deadLetters)), 1));
    }

    @Test
    void springListenerGetsWhatTheTemplateSends() throws Exception {
        String queue = newQueue().getQueueName();
        CompletableFuture<jakarta.jms.Message> received = new CompletableFuture<>();
        own(Spring.listen("jmsListenerContainerFactory", queue, endpoint -> {}, received::complete));
        Spring.template().convertAndSend(queue, "hello");
        assertEquals("hello", received.get().getBody(String.class));
    }
}
