import com.azure.messaging.servicebus.ServiceBusClientBuilder;

/** Processors with default options, which ../pauses times. Each prints its queue's name for every message. */
public class Processors {
    public static void main(String[] args) throws InterruptedException {
        connect().processor().queueName("java").processMessage(context -> System.out.println("java"))
            .processError(context -> System.out.println("java: " + context.getException())).buildProcessorClient().start();
        connect().sessionProcessor().queueName("java-sessions").processMessage(context -> System.out.println("java-sessions"))
            .processError(context -> System.out.println("java-sessions: " + context.getException())).buildProcessorClient().start();
        Thread.currentThread().join();
    }

    private static ServiceBusClientBuilder connect() {
        return new ServiceBusClientBuilder().connectionString(System.getenv("RAFTBUS_CONNECTION_STRING"));
    }
}
