import static org.junit.jupiter.api.Assertions.*;

import com.azure.messaging.servicebus.*;
import com.azure.messaging.servicebus.administration.models.*;
import com.azure.core.amqp.AmqpTransportType;
import com.azure.core.credential.AccessToken;
import com.azure.core.credential.TokenCredential;
import com.azure.core.exception.ClientAuthenticationException;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClientBuilder;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import org.junit.jupiter.api.Test;
import reactor.core.publisher.Mono;

/** Ways to connect, and the SDK's own exception for each refusal. */
class AccessTest extends Fixture {
    private void roundTrip() {
        String queue = newQueue();
        String text = "x".repeat(100_000);
        sender(queue).sendMessages(messages(text));
        ServiceBusReceiverClient receiver = receiver(queue);
        ServiceBusReceivedMessage message = receiveOne(receiver);
        assertEquals(text, message.getBody().toString());
        receiver.complete(message);
    }

    @Test
    void tls() {
        builder = connect(SECURE);
        roundTrip();
    }

    @Test
    void webSockets() {
        builder = connect(SECURE).transportType(AmqpTransportType.AMQP_WEB_SOCKETS);
        roundTrip();
    }

    @Test
    void wrongKey() {
        builder = connect(PLAIN.replace(KEY, "wrong"));
        assertRefused(ServiceBusFailureReason.UNAUTHORIZED, () -> sender("orders").sendMessage(new ServiceBusMessage("x")));
        assertThrows(ClientAuthenticationException.class,
            () -> new ServiceBusAdministrationClientBuilder().connectionString(SECURE.replace(KEY, "wrong")).buildClient().getQueue("orders"));
    }

    @Test
    void unknownIssuerIsRefusedWithTheRemedy() {
        TokenCredential stub = request -> Mono.just(new AccessToken("eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiJzdHViIn0.stub", OffsetDateTime.now().plusHours(1)));
        builder = new ServiceBusClientBuilder().credential("localhost", stub).retryOptions(NO_RETRIES);
        ServiceBusException refusal = assertRefused(ServiceBusFailureReason.UNAUTHORIZED, () -> sender("orders").sendMessage(new ServiceBusMessage("x")));
        assertTrue(refusal.getMessage().matches("(?s).*raftbus issuer create.*"), refusal::toString);
    }

    @Test
    void missingQueue() {
        assertRefused(ServiceBusFailureReason.MESSAGING_ENTITY_NOT_FOUND, () -> sender("missing").sendMessage(new ServiceBusMessage("x")));
    }

    @Test
    void lostLock() {
        String queue = newQueue(new CreateQueueOptions().setLockDuration(Duration.ofSeconds(1)));
        sender(queue).sendMessages(messages("slow"));
        ServiceBusReceiverClient receiver = receiver(queue);
        ServiceBusReceivedMessage stale = receiveOne(receiver);
        receiveOne(deleter(queue));
        assertRefused(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.renewMessageLock(stale));
        assertRefused(ServiceBusFailureReason.MESSAGE_LOCK_LOST, () -> receiver.complete(stale));
    }

    @Test
    void oversizedMessage() {
        String queue = newQueue();
        ServiceBusSenderClient sender = sender(queue);
        assertRefused(ServiceBusFailureReason.MESSAGE_SIZE_EXCEEDED, () -> sender.sendMessage(new ServiceBusMessage(new byte[2 << 20])));
        sender.sendMessages(messages("small"));
        assertEquals(List.of("small"), peekTexts(receiver(queue)));
    }
}
