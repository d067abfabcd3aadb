import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;

@Isolated
class SelectorFailoverTest extends Fixture {
    private record Reader(Queue queue, Session session, MessageConsumer red, Enumeration<?> browsing) {}

    @Test
    void selectorsBrowsersAndLocksOutliveTheLeader() throws Exception {
        control("front-follows").join();
        List<Reader> readers = new ArrayList<>();
        for (Connection connection : List.of(connect(Client.MICROSOFT), connect(qpidOnFollower(), null), connect(Client.SPRING))) {
            Queue queue = newQueue("<LockDuration>PT1S</LockDuration><MaxDeliveryCount>1</MaxDeliveryCount>");
            Session session = own(connection.createSession(false, Session.CLIENT_ACKNOWLEDGE));
            SelectorTest.sendColored(session, queue, "b1", "r1", "b2", "r2");
            Reader reader = new Reader(queue, session, own(session.createConsumer(queue, "color = 'r'")),
                own(session.createBrowser(queue, "color = 'b'")).getEnumeration());
            assertEquals(List.of("r1"), receiveTexts(reader.red, 1));
            assertEquals("b1", ((Message) reader.browsing.nextElement()).getBody(String.class));
            readers.add(reader);
        }
        control("kill-leader").join();
        for (Reader reader : readers) {
            SelectorTest.sendColored(reader.session, reader.queue, "r3");
            assertEquals(List.of("r2"), receiveTexts(reader.red, 1));
            receiveOne(reader.red).acknowledge();
            assertEquals("b2", ((Message) reader.browsing.nextElement()).getBody(String.class));
            assertFalse(reader.browsing.hasMoreElements());
            eventually("the acknowledgements", () -> describe(reader.queue.getQueueName(), "MessageCount").equals(List.of("2")));
            assertEquals(List.of("b1", "b2"), SelectorTest.browse(reader.session, reader.queue, null));
        }
    }
}
