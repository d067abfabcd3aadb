import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;
import com.azure.messaging.servicebus.administration.models.CreateQueueOptions;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.Vector;
import org.junit.jupiter.api.Test;

/** Answers that follow Service Bus in small ways. */
class SessionsTest extends Fixture {
    private String queueWithTwoSpellings() {
        String queue = newQueue(new CreateQueueOptions().setSessionRequired(true));
        ServiceBusSenderClient sender = sender(queue);
        sender.sendMessage(new ServiceBusMessage("1").setSessionId("Cart-A"));
        sender.sendMessage(new ServiceBusMessage("2").setSessionId("CART-A"));
        return queue;
    }

    @Test
    void everySpellingOfASessionIdIsOneSession() {
        String queue = queueWithTwoSpellings();
        sender(queue).scheduleMessage(new ServiceBusMessage("3").setSessionId("cart-A"), OffsetDateTime.now().plusHours(1));
        ServiceBusReceiverClient holder = own(own(builder.sessionReceiver().queueName(queue).maxAutoLockRenewDuration(Duration.ZERO).buildClient())
            .acceptSession("cart-a"));
        holder.setSessionState(new byte[] {1});
        List<ServiceBusReceivedMessage> messages = receive(holder, 2);
        assertEquals("cart-a", messages.get(0).getPartitionKey());
        assertEquals(9999, messages.get(0).getLockedUntil().getYear());
        holder.complete(messages.get(0));
        holder.defer(messages.get(1));
        assertEquals(List.of("2", "3"), peekTexts(holder));
        holder.complete(holder.receiveDeferredMessage(messages.get(1).getSequenceNumber()));
        assertEquals(List.of("3"), peekTexts(holder));
        assertArrayEquals(new byte[] {1}, holder.getSessionState());
    }

    @Test
    void aProcessorCompletesEverySpelling() throws Exception {
        String queue = queueWithTwoSpellings();
        List<String> handled = new Vector<>();
        List<Throwable> errors = new Vector<>();
        own(builder.sessionProcessor().queueName(queue)
            .processMessage(context -> handled.add(context.getMessage().getBody().toString()))
            .processError(context -> errors.add(context.getException()))
            .buildProcessorClient()).start();
        eventually("an empty queue", () -> !errors.isEmpty() || admin.getQueueRuntimeProperties(queue).getTotalMessageCount() == 0);
        assertEquals(List.of(), errors);
        assertEquals(List.of("1", "2"), handled);
    }

    @Test
    void propertyNamesMergeAndALateCancellationIsRefused() {
        String queue = newQueue();
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusMessage sent = with(with(new ServiceBusMessage("x"), "Key", 1), "key", 2);
        long number = sender.scheduleMessage(sent, OffsetDateTime.now().plusSeconds(1));
        assertEquals(1, receiveOne(receiver(queue)).getApplicationProperties().size());
        RuntimeException refusal = assertThrows(RuntimeException.class, () -> sender.cancelScheduledMessage(number));
        assertTrue(refusal.getMessage().contains("fallen due"), refusal::toString);
        assertEquals(1 << 20, sender.createMessageBatch().getMaxSizeInBytes());
    }
}
