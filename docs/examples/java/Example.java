// Sends a message to the queue "orders", receives it and completes it.
// With com.azure:azure-messaging-servicebus and its dependencies in lib:
//
//   RAFTBUS_CONNECTION_STRING='...' java -cp 'lib/*' Example.java
import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.ServiceBusReceivedMessage;
import com.azure.messaging.servicebus.ServiceBusReceiverClient;
import com.azure.messaging.servicebus.ServiceBusSenderClient;

public class Example {
    public static void main(String[] args) {
        ServiceBusClientBuilder builder = new ServiceBusClientBuilder()
            .connectionString(System.getenv("RAFTBUS_CONNECTION_STRING"));

        try (ServiceBusSenderClient sender = builder.sender().queueName("orders").buildClient();
             ServiceBusReceiverClient receiver = builder.receiver().queueName("orders").buildClient()) {
            sender.sendMessage(new ServiceBusMessage("hello"));

            for (ServiceBusReceivedMessage message : receiver.receiveMessages(1)) {
                System.out.println("received: " + message.getBody());
                receiver.complete(message);
            }
        }
    }
}
