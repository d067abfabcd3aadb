import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.springframework.jms.core.JmsTemplate;

class SelectorTest extends Fixture {
    /** A message's property color is the first letter of its text. */
    static void sendColored(Session session, Destination destination, String... texts) throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            for (String text : texts) {
                Message message = session.createTextMessage(text);
                message.setStringProperty("color", text.substring(0, 1));
                producer.send(message);
            }
        }
    }

    static List<String> browse(Session session, Queue queue, String selector) throws JMSException {
        List<String> texts = new ArrayList<>();
        try (QueueBrowser browser = session.createBrowser(queue, selector)) {
            for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
                texts.add(((Message) messages.nextElement()).getBody(String.class));
            }
        }
        return texts;
    }

    @EveryClient
    void aBrowserTakesNothing(Client client) throws Exception {
        Queue queue = newQueue();
        Session session = session(client);
        assertEquals(List.of(), browse(session, queue, null));
        String large = "r" + "x".repeat(300_000);
        sendColored(session, queue, "r1", "b1", large);
        assertEquals(List.of("r1", "b1", large), browse(session, queue, null));
        assertEquals(List.of("r1", large), browse(session, queue, "color = 'r'"));
        assertEquals(1, receiveOne(own(session.createConsumer(queue))).getIntProperty("JMSXDeliveryCount"));
    }

    @EveryClient
    void whatASelectorPassesOverStaysForOthers(Client client) throws Exception {
        Queue queue = newQueue();
        Session session = session(client);
        sendColored(session, queue, "b1", "r1", "b2");
        try (MessageConsumer red = session.createConsumer(queue, "color = 'r'")) {
            assertEquals(List.of("r1"), receiveTexts(red, 1));
            assertNull(red.receiveNoWait());
            sendColored(session, queue, "b3", "r2");
            assertEquals("r2", red.receiveNoWait().getBody(String.class));
        }
        assertEquals(List.of("b1", "b2", "b3"), receiveTexts(own(session.createConsumer(queue)), 3));
    }

    @BothFactories
    void selectorsSeeWhatConsumersSee(Client client) throws Exception {
        Queue queue = newQueue();
        Session session = session(client);
        MessageProducer producer = session.createProducer(queue);
        send(session, queue, "other");
        Message sent = session.createTextMessage("wanted");
        sent.setJMSType("order");
        sent.setJMSCorrelationID("c-1");
        sent.setStringProperty("JMSXGroupID", "g");
        sent.setIntProperty("JMSXGroupSeq", 3);
        sent.setByteProperty("small", (byte) 2);
        sent.setFloatProperty("ratio", 0.1f);
        sent.setBooleanProperty("urgent", true);
        sent.setIntProperty("Small", 9);
        producer.send(sent, DeliveryMode.NON_PERSISTENT, 7, 600_000);
        for (String selector : List.of("JMSType = 'order'", "JMSCorrelationID LIKE 'c-_'", "JMSPriority > 4", "JMSDeliveryMode = 'NON_PERSISTENT'",
                "JMSMessageID = '" + sent.getJMSMessageID() + "'", "urgent AND JMSTimestamp = " + sent.getJMSTimestamp(),
                "JMSXGroupID = 'g' AND JMSXGroupSeq = 3 AND JMSXDeliveryCount = 1", "small * ratio BETWEEN 0.19 AND 0.21", "Small = 9", "NOT (small = '2')")) {
            assertEquals(List.of("wanted"), browse(session, queue, selector), selector);
        }
        assertEquals(List.of("other"), browse(session, queue, "JMSPriority = 4 AND JMSDeliveryMode = 'PERSISTENT' AND Urgent IS NULL"));
        assertEquals(List.of(), browse(session, queue, "URGENT OR small <> '2'"));
        JMSException refusal = assertThrows(JMSException.class, () -> session.createConsumer(queue, "JMSReplyTo = 'q'"));
        assertTrue(refusal.getMessage().contains("cannot refer to this header"), refusal::getMessage);
    }

    @Test
    void springAsksForEachReplyByItsCorrelationId() throws Exception {
        Queue requests = newQueue(), replies = newQueue();
        Session session = session(Client.QPID);
        MessageProducer answers = session.createProducer(replies);
        session.createConsumer(requests).setMessageListener(request -> assertDoesNotThrow(() -> {
            Message reply = session.createTextMessage(request.getBody(String.class) + "!");
            reply.setJMSCorrelationID(request.getJMSMessageID());
            answers.send(reply);
        }));
        JmsTemplate template = Spring.template();
        template.convertAndSend(replies, "stale");
        IntStream.range(0, 8).parallel().forEach(call -> assertDoesNotThrow(() -> {
            Message[] sent = new Message[1];
            template.send(requests, s -> sent[0] = s.createTextMessage("call " + call));
            assertEquals("call " + call + "!", template.receiveSelectedAndConvert(replies, "JMSCorrelationID = '" + sent[0].getJMSMessageID() + "'"));
        }));
        assertEquals("stale", template.receiveAndConvert(replies));
    }

    @Test
    void springListenerHasASelector() throws Exception {
        Queue queue = newQueue();
        BlockingQueue<Message> heard = new LinkedBlockingQueue<>();
        own(Spring.listen("jmsListenerContainerFactory", queue.getQueueName(), endpoint -> endpoint.setSelector("color IN ('r', 'g')"), heard::add));
        Session session = session(Client.QPID);
        sendColored(session, queue, "b1", "r1", "g1");
        assertEquals(List.of("r1", "g1"), List.of(heard.take().getBody(String.class), heard.take().getBody(String.class)));
        assertEquals(List.of("b1"), browse(session, queue, "color = 'b'"));
    }

    @EveryClient
    void aSlowConsumerKeepsItsLocks(Client client) throws Exception {
        Queue queue = newQueue("<LockDuration>PT1S</LockDuration><MaxDeliveryCount>1</MaxDeliveryCount>");
        Session session = session(client, Session.CLIENT_ACKNOWLEDGE);
        send(session, queue, "in hand", "prefetched");
        MessageConsumer consumer = own(session.createConsumer(queue));
        receiveOne(consumer);
        Thread.sleep(2500);
        Message second = receiveOne(consumer);
        assertEquals(1, second.getIntProperty("JMSXDeliveryCount"));
        second.acknowledge();
        // The count includes dead letters.
        eventually("the acknowledgements", () -> describe(queue.getQueueName(), "MessageCount").equals(List.of("0")));
    }

    @Test
    void aPrefetchedMessageThatExpiresIsNotLeftBehind() throws Exception {
        Queue queue = newQueue();
        Session session = session(Client.QPID);
        MessageConsumer consumer = session.createConsumer(queue);
        session.createProducer(queue).send(session.createTextMessage("short-lived"), DeliveryMode.PERSISTENT, 4, 1000);
        Thread.sleep(1500);
        assertNull(consumer.receiveNoWait());
        eventually("the message's end", () -> describe(queue.getQueueName(), "MessageCount").equals(List.of("0")));
    }
}
