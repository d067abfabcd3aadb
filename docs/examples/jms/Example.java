import com.azure.servicebus.jms.ServiceBusJmsConnectionFactory;
import com.azure.servicebus.jms.ServiceBusJmsConnectionFactorySettings;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;
import jakarta.jms.Queue;

/** Needs com.azure:azure-servicebus-jms, and the trust store that `raftbus dev` describes. */
public class Example {
    public static void main(String[] arguments) {
        ConnectionFactory factory = new ServiceBusJmsConnectionFactory(
            System.getenv("RAFTBUS_CONNECTION_STRING"), new ServiceBusJmsConnectionFactorySettings());
        try (JMSContext context = factory.createContext()) {
            Queue orders = context.createQueue("orders");
            context.createProducer().send(orders, "hello");
            System.out.println("received: " + context.createConsumer(orders).receiveBody(String.class));
        }
    }
}
