import static org.junit.jupiter.api.Assertions.*;

import com.azure.messaging.servicebus.*;
import com.azure.messaging.servicebus.administration.models.*;
import com.azure.messaging.servicebus.models.*;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.List;
import org.junit.jupiter.api.Test;

class TransactionTest extends Fixture {
    private final String queue = newQueue();

    @Test
    void commitAppliesEverything() {
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusReceiverClient receiver = receiver(queue);
        sender.sendMessages(messages("done", "dead"));
        List<ServiceBusReceivedMessage> held = receive(receiver, 2);

        ServiceBusTransactionContext transaction = sender.createTransaction();
        receiver.complete(held.get(0), new CompleteOptions().setTransactionContext(transaction));
        receiver.deadLetter(held.get(1), new DeadLetterOptions().setTransactionContext(transaction));
        sender.sendMessage(new ServiceBusMessage("one"), transaction);
        sender.sendMessages(messages("two", "three"), transaction);
        assertEquals(List.of("done", "dead"), peekTexts(receiver));
        sender.commitTransaction(transaction);

        assertEquals(List.of("one", "two", "three"), peekTexts(receiver));
        assertEquals(List.of("dead"), peekTexts(deadLetters(queue)));
    }

    @Test
    void rollbackAppliesNothingAndKeepsTheLock() {
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusReceiverClient receiver = receiver(queue);
        sender.sendMessages(messages("kept"));
        ServiceBusReceivedMessage held = receiveOne(receiver);

        ServiceBusTransactionContext transaction = receiver.createTransaction();
        receiver.complete(held, new CompleteOptions().setTransactionContext(transaction));
        sender.sendMessage(new ServiceBusMessage("never"), transaction);
        receiver.rollbackTransaction(transaction);

        assertEquals(List.of("kept"), peekTexts(receiver));
        assertFalse(receiver.renewMessageLock(held).isBefore(held.getEnqueuedTime()));
    }

    @Test
    void scheduleAndSettleADeferredMessage() {
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusReceiverClient receiver = receiver(queue);
        sender.sendMessages(messages("deferred"));
        receiver.defer(receiveOne(receiver));

        ServiceBusTransactionContext transaction = sender.createTransaction();
        receiver.complete(receiver.receiveDeferredMessage(1), new CompleteOptions().setTransactionContext(transaction));
        long number = sender.scheduleMessage(new ServiceBusMessage("scheduled"), OffsetDateTime.now().plusHours(1), transaction);
        assertEquals(List.of("deferred"), peekTexts(receiver));
        sender.commitTransaction(transaction);

        assertEquals(List.of("scheduled"), peekTexts(receiver));
        sender.cancelScheduledMessage(number);
        assertEquals(List.of(), peekTexts(receiver));
    }

    @Test
    void acrossEntities() {
        String left = newQueue(), right = newQueue();
        sender(queue).sendMessages(messages("order"));
        List<ServiceBusReceiverClient> watchers = List.of(receiver(queue), receiver(left), receiver(right));

        builder = connect(PLAIN).enableCrossEntityTransactions();
        ServiceBusReceiverClient receiver = receiver(queue);
        ServiceBusReceivedMessage order = receiveOne(receiver);
        ServiceBusSenderClient toLeft = sender(left), toRight = sender(right);

        ServiceBusTransactionContext undone = toLeft.createTransaction();
        toLeft.sendMessage(new ServiceBusMessage("never"), undone);
        toRight.sendMessage(new ServiceBusMessage("never"), undone);
        toLeft.rollbackTransaction(undone);

        ServiceBusTransactionContext transaction = toLeft.createTransaction();
        receiver.complete(order, new CompleteOptions().setTransactionContext(transaction));
        toLeft.sendMessage(new ServiceBusMessage("bill"), transaction);
        toRight.sendMessage(new ServiceBusMessage("ship"), transaction);
        assertEquals(List.of(List.of("order"), List.of(), List.of()), watchers.stream().map(Fixture::peekTexts).toList());
        toLeft.commitTransaction(transaction);
        assertEquals(List.of(List.of(), List.of("bill"), List.of("ship")), watchers.stream().map(Fixture::peekTexts).toList());
    }

    @Test
    void commitFailsWholeWhenALockWasLost() {
        admin.updateQueue(admin.getQueue(queue).setLockDuration(Duration.ofSeconds(1)));
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusReceiverClient receiver = receiver(queue);
        sender.sendMessages(messages("slow"));
        ServiceBusReceivedMessage stale = receiveOne(receiver);
        receiveOne(deleter(queue));

        ServiceBusTransactionContext transaction = sender.createTransaction();
        sender.sendMessage(new ServiceBusMessage("never"), transaction);
        assertThrows(RuntimeException.class, () -> {
            receiver.complete(stale, new CompleteOptions().setTransactionContext(transaction));
            sender.commitTransaction(transaction);
        });
        assertEquals(List.of(), peekTexts(receiver));
    }
}
