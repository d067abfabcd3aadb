import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.core.amqp.AmqpRetryOptions;
import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusException;
import com.azure.messaging.servicebus.ServiceBusFailureReason;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClient;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClientBuilder;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import com.azure.messaging.servicebus.models.ServiceBusReceiveMode;
import com.azure.messaging.servicebus.models.SubQueue;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.function.Executable;

/** What the tests share: clients that end with their test, entities of their own, and the cluster's controls. */
abstract class Fixture {
    static final Duration PATIENCE = Duration.ofSeconds(60);
    static final String KEY = System.getenv("RAFTBUS_TEST_KEY");
    static final String PLAIN = System.getenv("RAFTBUS_CONNECTION_STRING");
    static final String SECURE = "Endpoint=sb://localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=" + KEY;
    /** A retry would hide an error that the server should not have given. */
    static final AmqpRetryOptions NO_RETRIES = new AmqpRetryOptions().setMaxRetries(0);
    static final ServiceBusAdministrationClient admin = new ServiceBusAdministrationClientBuilder().connectionString(SECURE).buildClient();

    /** Clients from one builder share a connection. */
    ServiceBusClientBuilder builder = connect(PLAIN);
    private final Deque<AutoCloseable> opened = new ArrayDeque<>();

    @AfterEach
    void closeClients() throws Exception {
        for (AutoCloseable client : opened) {
            client.close();
        }
    }

    <T extends AutoCloseable> T own(T client) {
        opened.push(client);
        return client;
    }

    static ServiceBusClientBuilder connect(String connectionString) {
        return new ServiceBusClientBuilder().connectionString(connectionString).retryOptions(NO_RETRIES);
    }

    static String uniqueName() {
        return "java-" + UUID.randomUUID();
    }

    static String newQueue() {
        return newQueue(new CreateQueueOptions());
    }

    static String newQueue(CreateQueueOptions options) {
        return admin.createQueue(uniqueName(), options).getName();
    }

    ServiceBusSenderClient sender(String queue) {
        return own(builder.sender().queueName(queue).buildClient());
    }

    ServiceBusClientBuilder.ServiceBusReceiverClientBuilder manualReceiver() {
        return builder.receiver().maxAutoLockRenewDuration(Duration.ZERO);
    }

    ServiceBusReceiverClient receiver(String queue) {
        return own(manualReceiver().queueName(queue).buildClient());
    }

    ServiceBusReceiverClient receiver(String topic, String subscription) {
        return own(manualReceiver().topicName(topic).subscriptionName(subscription).buildClient());
    }

    ServiceBusReceiverClient deadLetters(String queue) {
        return own(manualReceiver().queueName(queue).subQueue(SubQueue.DEAD_LETTER_QUEUE).buildClient());
    }

    ServiceBusReceiverClient deleter(String queue) {
        return own(manualReceiver().queueName(queue).receiveMode(ServiceBusReceiveMode.RECEIVE_AND_DELETE).buildClient());
    }

    static List<ServiceBusMessage> messages(String... texts) {
        return Stream.of(texts).map(ServiceBusMessage::new).toList();
    }

    static ServiceBusMessage with(ServiceBusMessage message, String property, Object value) {
        message.getApplicationProperties().put(property, value);
        return message;
    }

    static List<ServiceBusReceivedMessage> receive(ServiceBusReceiverClient receiver, int count) {
        List<ServiceBusReceivedMessage> messages = new ArrayList<>();
        while (messages.size() < count) {
            List<ServiceBusReceivedMessage> more = list(receiver.receiveMessages(count - messages.size(), PATIENCE));
            assertFalse(more.isEmpty(), "only " + messages.size() + " of " + count + " messages arrived");
            messages.addAll(more);
        }
        return messages;
    }

    static ServiceBusReceivedMessage receiveOne(ServiceBusReceiverClient receiver) {
        return receive(receiver, 1).get(0);
    }

    static List<String> peekTexts(ServiceBusReceiverClient receiver) {
        return texts(receiver.peekMessages(250, 1));
    }

    static List<String> texts(Iterable<ServiceBusReceivedMessage> messages) {
        return list(messages).stream().map(message -> message.getBody().toString()).toList();
    }

    static <T> List<T> list(Iterable<T> items) {
        return StreamSupport.stream(items.spliterator(), false).toList();
    }

    static ServiceBusException assertRefused(ServiceBusFailureReason reason, Executable call) {
        ServiceBusException refusal = assertThrows(ServiceBusException.class, call);
        assertEquals(reason, refusal.getReason(), refusal::toString);
        return refusal;
    }

    static void eventually(String what, BooleanSupplier check) throws InterruptedException {
        Instant deadline = Instant.now().plus(PATIENCE);
        while (!check.getAsBoolean()) {
            assertTrue(Instant.now().isBefore(deadline), "gave up waiting for " + what);
            Thread.sleep(20);
        }
    }

    static CompletableFuture<String> control(String errand) {
        HttpRequest request = HttpRequest.newBuilder(URI.create(System.getenv("RAFTBUS_TEST_CONTROL") + "/" + errand))
            .POST(HttpRequest.BodyPublishers.noBody()).build();
        return HttpClient.newHttpClient().sendAsync(request, HttpResponse.BodyHandlers.ofString()).thenApply(response -> {
            assertEquals(200, response.statusCode());
            return response.body();
        });
    }
}
