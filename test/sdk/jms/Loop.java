import jakarta.jms.*;
import org.apache.qpid.jms.JmsConnectionFactory;

/** Qpid JMS with its default options, which test/compare times: java Loop ACTION COUNT */
public class Loop {
    private interface Step {
        void run() throws JMSException;
    }

    public static void main(String[] args) throws JMSException {
        var factory = new JmsConnectionFactory("RootManageSharedAccessKey", System.getenv("RAFTBUS_TEST_KEY"), "amqp://" + System.getenv("RAFTBUS_TEST_ADDRESS"));
        try (Connection connection = factory.createConnection()) {
            connection.start();
            Step step = stepOf(args[0], connection);
            step.run();
            System.out.println("ready");
            for (int left = Integer.parseInt(args[1]); left > 0; left--) step.run();
        }
    }

    private static Step stepOf(String action, Connection connection) throws JMSException {
        Session session = connection.createSession();
        Queue queue = session.createQueue("bench");
        return switch (action) {
            case "send" -> {
                MessageProducer producer = session.createProducer(queue);
                yield () -> producer.send(session.createTextMessage("x".repeat(1024)));
            }
            case "receive" -> session.createConsumer(queue)::receive;
            case "select" -> session.createConsumer(queue, "region = 'eu' AND shop - shop / 10 * 10 = 0")::receive;
            case "browse" -> session.createBrowser(queue).getEnumeration()::nextElement;
            case "request" -> {
                echo(connection.createSession(), queue);
                QueueRequestor requestor = new QueueRequestor(((QueueConnection) connection).createQueueSession(false, Session.AUTO_ACKNOWLEDGE), queue);
                yield () -> requestor.request(session.createTextMessage("x".repeat(1024)));
            }
            default -> throw new IllegalArgumentException(action);
        };
    }

    private static void echo(Session session, Queue requests) throws JMSException {
        MessageProducer replies = session.createProducer(null);
        session.createConsumer(requests).setMessageListener(request -> {
            try {
                replies.send(request.getJMSReplyTo(), session.createTextMessage(request.getBody(String.class)));
            } catch (JMSException failure) {
                throw new RuntimeException(failure);
            }
        });
    }
}
