import static org.junit.jupiter.api.Assertions.*;

import com.azure.messaging.servicebus.*;
import com.azure.messaging.servicebus.models.CompleteOptions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.api.parallel.Isolated;

@Isolated
@Execution(ExecutionMode.SAME_THREAD)
class FailoverTest extends Fixture {
    private final String queue = newQueue();

    @BeforeEach
    void connectToAFollower() {
        builder = connect(control("follower").join());
    }

    @Test
    void processorStreamsThroughALeaderKill() throws Exception {
        List<String> sent = new ArrayList<>(), completed = new CopyOnWriteArrayList<>();
        List<Throwable> errors = new CopyOnWriteArrayList<>();
        own(builder.processor().queueName(queue).disableAutoComplete()
            .processMessage(context -> {
                context.complete();
                completed.add(context.getMessage().getBody().toString());
            })
            .processError(context -> errors.add(context.getException()))
            .buildProcessorClient()).start();
        ServiceBusSenderClient sender = sender(queue);
        Runnable sendOne = () -> {
            String text = Integer.toString(sent.size());
            sender.sendMessage(new ServiceBusMessage(text));
            sent.add(text);
        };

        sendOne.run();
        eventually("the processor", () -> !completed.isEmpty());
        CompletableFuture<String> kill = control("kill-leader");
        while (!kill.isDone()) {
            sendOne.run();
        }
        kill.join();
        sendOne.run();

        eventually("every message", () -> !errors.isEmpty() || completed.size() >= sent.size());
        assertEquals(List.of(), errors);
        assertEquals(sent, completed);
        assertEquals(List.of(), peekTexts(receiver(queue)));
    }

    @Test
    void reconnectsAfterItsOwnNodeDies() {
        admin.updateQueue(admin.getQueue(queue).setLockDuration(Duration.ofMinutes(5)));
        builder = new ServiceBusClientBuilder().connectionString(control("leader").join());
        ServiceBusSenderClient sender = sender(queue);
        ServiceBusReceiverClient receiver = receiver(queue);
        sender.sendMessages(messages("before"));
        ServiceBusReceivedMessage held = receiveOne(receiver);
        control("kill-leader").join();
        sender.sendMessages(messages("after"));
        ServiceBusReceivedMessage after = receiveOne(receiver);
        assertEquals("after", after.getBody().toString());
        receiver.complete(after);
        receiver.complete(held);
        assertEquals(List.of(), peekTexts(receiver));
    }

    @Test
    void transactionCommitsWholeAcrossALeaderKill() {
        String target = newQueue();
        builder.enableCrossEntityTransactions();
        ServiceBusSenderClient toTarget = sender(target);
        sender(queue).sendMessages(messages("order"));
        ServiceBusReceiverClient receiver = receiver(queue), watcher = receiver(target);

        ServiceBusTransactionContext transaction = toTarget.createTransaction();
        receiver.complete(receiveOne(receiver), new CompleteOptions().setTransactionContext(transaction));
        toTarget.sendMessage(new ServiceBusMessage("before"), transaction);
        control("kill-leader").join();
        toTarget.sendMessage(new ServiceBusMessage("after"), transaction);
        assertEquals(List.of(List.of("order"), List.of()), List.of(peekTexts(receiver), peekTexts(watcher)));
        toTarget.commitTransaction(transaction);
        assertEquals(List.of(List.of(), List.of("before", "after")), List.of(peekTexts(receiver), peekTexts(watcher)));
    }
}
