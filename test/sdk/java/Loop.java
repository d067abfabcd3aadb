import com.azure.messaging.servicebus.ServiceBusClientBuilder;
import com.azure.messaging.servicebus.ServiceBusMessage;
import java.util.concurrent.CountDownLatch;

/** The SDK's default loops, which test/compare times: java Loop send|process COUNT */
public class Loop {
    public static void main(String[] args) throws InterruptedException {
        int count = Integer.parseInt(args[1]);
        var builder = new ServiceBusClientBuilder().connectionString(System.getenv("RAFTBUS_CONNECTION_STRING"));
        if (args[0].equals("send")) {
            var sender = builder.sender().queueName("bench").buildClient();
            for (int i = 0; i <= count; i++) {
                sender.sendMessage(new ServiceBusMessage(new byte[1024]));
                if (i == 0) System.out.println("ready");
            }
        } else {
            var left = new CountDownLatch(count + 1);
            builder.processor().queueName("bench").processMessage(context -> {
                if (left.getCount() > count) System.out.println("ready");
                // Exiting would not wait for the SDK to complete the last one.
                if (left.getCount() == 1) context.complete();
                left.countDown();
            }).processError(context -> context.getException().printStackTrace()).buildProcessorClient().start();
            left.await();
        }
        System.exit(0);
    }
}
