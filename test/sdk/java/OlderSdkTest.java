import static org.junit.jupiter.api.Assertions.assertEquals;

import com.microsoft.azure.servicebus.ClientFactory;
import com.microsoft.azure.servicebus.IMessage;
import com.microsoft.azure.servicebus.IMessageReceiver;
import com.microsoft.azure.servicebus.IMessageSender;
import com.microsoft.azure.servicebus.Message;
import com.microsoft.azure.servicebus.TransactionContext;
import com.microsoft.azure.servicebus.primitives.ConnectionStringBuilder;
import com.microsoft.azure.servicebus.primitives.MessagingFactory;
import java.util.List;
import org.junit.jupiter.api.Test;

/** com.microsoft.azure:azure-servicebus, which puts each request link and its reply link in two AMQP sessions. */
class OlderSdkTest extends Fixture {
    @Test
    void sendsPeeksReceivesAndCommits() throws Exception {
        String queue = newQueue();
        MessagingFactory factory = MessagingFactory.createFromConnectionStringBuilder(new ConnectionStringBuilder(SECURE));
        own(factory::close);
        IMessageSender sender = ClientFactory.createMessageSenderFromEntityPath(factory, queue);
        own(sender::close);
        IMessageReceiver receiver = ClientFactory.createMessageReceiverFromEntityPath(factory, queue);
        own(receiver::close);

        sender.send(new Message("order"));
        assertEquals("order", new String(receiver.peek().getMessageBody().getBinaryData().get(0)));
        IMessage order = receiver.receive(PATIENCE);
        receiver.renewMessageLock(order);
        TransactionContext transaction = factory.startTransaction();
        receiver.complete(order.getLockToken(), transaction);
        sender.send(new Message("bill"), transaction);
        transaction.commit();
        assertEquals(List.of("bill"), peekTexts(receiver(queue)));

        receiver.complete(receiver.receive(PATIENCE).getLockToken());
        assertEquals(List.of(), peekTexts(receiver(queue)));
    }
}
