import static org.junit.jupiter.api.Assertions.*;

import com.azure.servicebus.jms.ServiceBusJmsConnectionFactorySettings;
import jakarta.jms.*;
import java.util.List;
import org.junit.jupiter.api.Test;

class FirstUseTest extends Fixture {
    private final String queue = uniqueName(), topic = uniqueName();

    @Test
    void microsoftsFactoryCreatesWithItsIdleTimes() throws Exception {
        ServiceBusJmsConnectionFactorySettings settings = new ServiceBusJmsConnectionFactorySettings();
        settings.setQueueAutoDeleteOnIdleDurationInSeconds(600);
        settings.setTopicAutoDeleteOnIdleDurationInSeconds(1200);
        settings.setSubscriberAutoDeleteOnIdleDurationInSeconds(1800);
        Session session = session(connect(Client.microsoft(settings), null));
        send(session, session.createQueue(queue), "first");
        session.createSharedDurableConsumer(session.createTopic(topic), topic);
        assertEquals(List.of("first"), receiveTexts(session.createConsumer(session.createQueue(queue)), 1));
        assertEquals(List.of("PT10M"), describe(queue, "AutoDeleteOnIdle"));
        assertEquals(List.of("PT20M"), describe(topic, "AutoDeleteOnIdle"));
        assertEquals(List.of("PT30M"), describe(topic + "/Subscriptions/" + topic, "AutoDeleteOnIdle"));
    }

    @Test
    void aProducerWithoutADestinationCreatesEachKind() throws Exception {
        JMSContext context = own(Client.MICROSOFT.factory().createContext());
        context.createProducer().send(context.createQueue(queue), "first").send(context.createTopic(topic), "first");
        assertEquals(List.of("1"), describe(queue, "MessageCount"));
        assertTrue(admin("GET", topic, "").body().contains("<TopicDescription"));
    }

    @Test
    void springCreatesAQueue() throws Exception {
        Spring.template().convertAndSend(queue, "first");
        assertEquals("first", Spring.template().receiveAndConvert(queue));
    }

    @Test
    void plainQpidCreatesNothing() throws Exception {
        Session session = session(Client.QPID);
        assertThrows(InvalidDestinationException.class, () -> send(session, session.createQueue(queue), "first"));
        assertThrows(InvalidDestinationException.class, () -> session.createConsumer(session.createTopic(topic)));
    }
}
