import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.JMSSecurityException;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.junit.jupiter.api.Test;

/** A namespace beside default, which the first node has to pass on. */
class NamespaceTest extends Fixture {
    @Test
    void theHostPicksTheNamespace() throws Exception {
        String key = control("namespace").join(), uri = "amqps://localhost:5671?amqp.vhost=billing.localhost";
        Session session = session(connect(new JmsConnectionFactory(KEY_NAME, key, uri), "a-client"));
        Queue queue = new JmsQueue("invoices");
        send(session, queue, "a");
        assertEquals(List.of("a"), receiveTexts(own(session.createConsumer(queue)), 1));
        assertThrows(JMSSecurityException.class, () -> connect(new JmsConnectionFactory(KEY_NAME, KEY, uri), null));
    }
}
