import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import jakarta.jms.DeliveryMode;
import jakarta.jms.Message;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.List;

class FidelityTest extends Fixture {
    @BothFactories
    void aMessageKeepsItsTimesAndTheCaseOfItsProperties(Client client) throws Exception {
        Queue queue = newQueue();
        Session session = session(client);
        Message sent = session.createTextMessage("x");
        sent.setStringProperty("Key", "upper");
        sent.setStringProperty("key", "lower");
        own(session.createProducer(queue)).send(sent, DeliveryMode.PERSISTENT, Message.DEFAULT_PRIORITY, 3_600_000);
        Message received = own(session.createConsumer(queue)).receive(PATIENCE);
        assertNotNull(received);
        assertEquals(List.of("upper", "lower"), List.of(received.getStringProperty("Key"), received.getStringProperty("key")));
        assertEquals(sent.getJMSTimestamp(), received.getJMSTimestamp());
        assertEquals(sent.getJMSExpiration(), received.getJMSExpiration());
    }
}
