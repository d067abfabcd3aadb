import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;

/** Listeners with default options, which ../pauses times. Each prints its queue's name for every message. */
public class Processors {
    public static void main(String[] args) throws InterruptedException {
        Spring.listen("jmsListenerContainerFactory", "jms-spring", endpoint -> {}, message -> System.out.println("jms-spring"));
        listen(Client.MICROSOFT.factory(), JMSContext.AUTO_ACKNOWLEDGE, "jms");
        listen(Client.MICROSOFT.factory(), JMSContext.SESSION_TRANSACTED, "jms-transacted");
        listen(Client.qpid("failover:(amqp://" + Fixture.NODES.get(0) + ")"), JMSContext.AUTO_ACKNOWLEDGE, "jms-qpid");
        Thread.currentThread().join();
    }

    private static void listen(ConnectionFactory factory, int mode, String queue) {
        JMSContext context = factory.createContext(mode);
        context.createConsumer(context.createQueue(queue)).setMessageListener(message -> {
            System.out.println(queue);
            if (context.getTransacted()) {
                context.commit();
            }
        });
    }
}
