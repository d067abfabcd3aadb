import com.azure.servicebus.jms.ServiceBusJmsConnectionFactory;
import com.azure.servicebus.jms.ServiceBusJmsConnectionFactorySettings;
import jakarta.jms.ConnectionFactory;
import org.apache.qpid.jms.JmsConnectionFactory;

/** The ways in which an application gets a connection factory. */
enum Client {
    /** No prefetch, and it reconnects by itself. It can reach only the first node, on 5671. */
    MICROSOFT,
    /** A prefetch of 1,000, and it never reconnects. It talks to the second node. */
    QPID,
    /** What the starter makes with its default settings, on the first node. Tests share its connections, so they cannot set a client id. */
    SPRING;

    ConnectionFactory factory() {
        return switch (this) {
            case MICROSOFT -> microsoft(new ServiceBusJmsConnectionFactorySettings());
            case QPID -> qpid("amqp://" + Fixture.NODES.get(1));
            case SPRING -> Spring.shared().getBean(ConnectionFactory.class);
        };
    }

    static ServiceBusJmsConnectionFactory microsoft(ServiceBusJmsConnectionFactorySettings settings) {
        return new ServiceBusJmsConnectionFactory(Fixture.SECURE, settings);
    }

    static JmsConnectionFactory qpid(String uri) {
        return new JmsConnectionFactory(Fixture.KEY_NAME, Fixture.KEY, uri);
    }
}
