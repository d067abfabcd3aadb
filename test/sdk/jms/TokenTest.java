import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.azure.core.credential.AccessToken;
import com.azure.core.credential.TokenCredential;
import com.azure.servicebus.jms.ServiceBusJmsConnectionFactory;
import com.azure.servicebus.jms.ServiceBusJmsConnectionFactorySettings;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.JmsQueue;
import org.junit.jupiter.api.Test;
import reactor.core.publisher.Mono;

/** The token's principal owns the prefix pod-. */
class TokenTest extends Fixture {
    @Test
    void microsoftsFactorySignsInWithAToken() throws Exception {
        String token = control("token").join();
        TokenCredential credential = request -> Mono.just(new AccessToken(token, OffsetDateTime.now().plusHours(1)));
        Session session = session(connect(new ServiceBusJmsConnectionFactory(credential, "localhost", new ServiceBusJmsConnectionFactorySettings()), null));
        Queue queue = new JmsQueue(create("Queue", "pod-" + uniqueName(), "")), foreign = newQueue();
        send(session, queue, "a");
        assertEquals(List.of("a"), receiveTexts(own(session.createConsumer(queue)), 1));
        assertThrows(JMSSecurityException.class, () -> send(session, foreign, "b"));
    }

    @Test
    void aConsumerOutlivesItsToken() throws Exception {
        Queue queue = new JmsQueue(create("Queue", "pod-" + uniqueName(), ""));
        AtomicBoolean consuming = new AtomicBoolean(), renewed = new AtomicBoolean();
        TokenCredential credential = request -> {
            renewed.set(consuming.get());
            return Mono.just(new AccessToken(control(renewed.get() ? "token" : "brief-token").join(), OffsetDateTime.now().plusSeconds(8)));
        };
        Session session = session(connect(new ServiceBusJmsConnectionFactory(credential, "localhost", new ServiceBusJmsConnectionFactorySettings()), null));
        MessageConsumer consumer = own(session.createConsumer(queue));
        consuming.set(true);
        eventually("a new token", renewed::get);
        send(session, queue, "a");
        assertEquals(List.of("a"), receiveTexts(consumer, 1));
    }

    @Test
    void aDamagedTokenIsRefused() {
        String damaged = control("token").join().replaceFirst("[^.]*$", "AAAA");
        assertThrows(JMSSecurityException.class, () -> connect(new JmsConnectionFactory("$jwt", damaged, "amqp://" + NODES.get(1)), null));
    }
}
