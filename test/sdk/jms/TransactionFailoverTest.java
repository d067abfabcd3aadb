import static org.junit.jupiter.api.Assertions.assertEquals;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.parallel.Isolated;

@Isolated
class TransactionFailoverTest extends Fixture {
    /** The clients share one kill. */
    @Test
    void openWorkOutlastsALeaderKill() throws Throwable {
        control("front-follows").join();
        List<Executable> afterTheKill = new ArrayList<>();
        for (ConnectionFactory factory : List.of(Client.MICROSOFT.factory(), qpidOnFollower(), Client.SPRING.factory())) {
            afterTheKill.add(begin(factory));
        }
        control("kill-leader").join();
        for (Executable rest : afterTheKill) {
            rest.execute();
        }
    }

    private Executable begin(ConnectionFactory factory) throws Exception {
        Queue in = newQueue(TransactionTest.LONG_LOCK), out = newQueue();
        Session plain = own(session(connect(factory, null)));
        Session receiving = own(connect(factory, null).createSession(true, Session.SESSION_TRANSACTED));
        Session sending = own(connect(factory, null).createSession(true, Session.SESSION_TRANSACTED));
        send(plain, in, "a", "b", "c");
        MessageConsumer consumer = receiving.createConsumer(in);
        assertEquals(List.of("a1"), TransactionTest.deliveries(consumer, 1));
        MessageProducer anonymous = sending.createProducer(null), delaying = plain.createProducer(out);
        anonymous.send(out, sending.createTextMessage("before"));
        delaying.setDeliveryDelay(1000);
        delaying.send(plain.createTextMessage("delayed"));
        return () -> {
            MessageConsumer results = own(plain.createConsumer(out));
            assertEquals(List.of("delayed"), receiveTexts(results, 1));
            anonymous.send(out, sending.createTextMessage("after"));
            sending.commit();
            assertEquals(List.of("before", "after"), receiveTexts(results, 2));

            receiving.rollback();
            assertEquals(List.of("a2"), TransactionTest.deliveries(consumer, 1));
            receiving.commit();
            consumer.close();
            assertEquals(List.of("b1", "c1"), TransactionTest.deliveries(own(plain.createConsumer(in)), 2));
        };
    }
}
