import com.azure.identity.DefaultAzureCredentialBuilder;
import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusMessage;
import com.azure.messaging.servicebus.administration.ServiceBusAdministrationClientBuilder;

/** Administers, sends and receives with a host name and an unchanged DefaultAzureCredential. */
public class Credential {
    public static void main(String[] arguments) {
        String host = "localhost", queue = "pod-orders";
        var credential = new DefaultAzureCredentialBuilder().build();
        var admin = new ServiceBusAdministrationClientBuilder().credential(host, credential).buildClient();
        admin.createQueue(queue);

        var builder = new ServiceBusClientBuilder().credential(host, credential);
        try (var sender = builder.sender().queueName(queue).buildClient(); var receiver = builder.receiver().queueName(queue).buildClient()) {
            sender.sendMessage(new ServiceBusMessage("hello"));
            var message = receiver.receiveMessages(1).iterator().next();
            receiver.complete(message);
            System.out.println("received: " + message.getBody());
        }
        admin.deleteQueue(queue);
        // The identity library's threads would keep the JVM for another minute.
        System.exit(0);
    }
}
