import static org.junit.jupiter.api.Assertions.*;

import com.azure.servicebus.jms.ServiceBusJmsConnectionFactorySettings;
import jakarta.jms.*;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;
import org.springframework.jms.annotation.JmsListener;

class SubscriberTest extends Fixture {
    private final String name = uniqueName(), clientId = uniqueName();

    /** The feed's own title comes first. */
    static List<String> subscriptions(Topic topic) throws Exception {
        return describe(topic.getTopicName() + "/Subscriptions", "title").stream().skip(1).toList();
    }

    static int subscriptionCount(Topic topic) throws Exception {
        return Integer.parseInt(describe(topic.getTopicName(), "SubscriptionCount").get(0));
    }

    /** Each message has its text as the property color too. */
    private static void publish(Session session, Topic topic, String... colors) throws JMSException {
        try (MessageProducer producer = session.createProducer(topic)) {
            for (String color : colors) {
                Message message = session.createTextMessage(color);
                message.setStringProperty("color", color);
                producer.send(message);
            }
        }
    }

    private Session sessionOnAnotherNode() throws JMSException {
        return session(connect(Client.qpid("amqp://" + NODES.get(2) + "?jms.prefetchPolicy.all=0"), null));
    }

    @EveryClient
    void plainSubscribersEachGetWhatTheySelectWhileTheyLast(Client client) throws Exception {
        Topic topic = newTopic();
        Session session = session(client);
        publish(session, topic, "early");
        try (MessageConsumer all = session.createConsumer(topic); MessageConsumer red = session.createConsumer(topic, "color = 'red'")) {
            publish(session, topic, "blue", "red");
            assertEquals(List.of("blue", "red"), receiveTexts(all, 2));
            assertEquals(List.of("red"), receiveTexts(red, 1));
            assertEquals(List.of(), subscriptions(topic));
        }
        assertEquals(0, subscriptionCount(topic));
    }

    @EveryClient
    void sharedSubscribersOnTwoNodesDivideTheMessages(Client client) throws Exception {
        Topic topic = newTopic();
        Session session = session(client), other = sessionOnAnotherNode();
        MessageConsumer second = other.createSharedConsumer(topic, name, "color <> 'blue'");
        publish(other, topic, "red", "blue", "green");
        assertEquals(List.of("red"), receiveTexts(second, 1));
        assertThrows(JMSException.class, () -> session.createSharedConsumer(topic, name));
        try (MessageConsumer first = session.createSharedConsumer(topic, name, "color <> 'blue'")) {
            second.close();
            assertEquals(List.of("green"), receiveTexts(first, 1));
        }
        assertEquals(0, subscriptionCount(topic));
    }

    @EveryClient
    void sharedDurableKeepsMessagesUntilUnsubscribed(Client client) throws Exception {
        Topic topic = newTopic();
        Session session = session(client), other = sessionOnAnotherNode();
        session.createSharedDurableConsumer(topic, name).close();
        assertEquals(List.of(name), subscriptions(topic));
        publish(session, topic, "kept");
        try (MessageConsumer consumer = other.createSharedDurableConsumer(topic, name)) {
            JMSException refusal = assertThrows(JMSException.class, () -> session.unsubscribe(name));
            assertTrue(refusal.getMessage().contains("in use"), refusal::toString);
            assertEquals(List.of("kept"), receiveTexts(consumer, 1));
        }
        session.unsubscribe(name);
        assertEquals(List.of(), subscriptions(topic));
        assertThrows(InvalidDestinationException.class, () -> session.unsubscribe(name));
    }

    @BothFactories
    void durableBelongsToItsClientId(Client client) throws Exception {
        Topic topic = newTopic();
        Connection first = connect(client.factory(), clientId);
        session(first).createDurableConsumer(topic, name);
        Session stranger = session(connect(client.factory(), "another " + clientId));
        MessageConsumer strangers = stranger.createDurableConsumer(topic, name);
        first.close();
        publish(stranger, topic, "kept");
        assertEquals(List.of("kept"), receiveTexts(strangers, 1));
        assertTrue(subscriptions(topic).contains(name + "~" + clientId));

        Session again = session(connect(client.factory(), clientId));
        try (MessageConsumer consumer = again.createDurableConsumer(topic, name)) {
            assertEquals(List.of("kept"), receiveTexts(consumer, 1));
        }
        assertThrows(JMSException.class, () -> again.createSharedDurableConsumer(topic, name));
        again.unsubscribe(name);
        assertEquals(1, subscriptions(topic).size());
    }

    @BothFactories
    void sharedWithAClientIdIsApartFromTheSameNameWithout(Client client) throws Exception {
        Topic topic = newTopic();
        Session scoped = session(connect(client.factory(), clientId)), global = session(client);
        List<MessageConsumer> consumers = List.of(scoped.createSharedConsumer(topic, name), scoped.createSharedDurableConsumer(topic, name),
            global.createSharedConsumer(topic, name), global.createSharedDurableConsumer(topic, name));
        publish(scoped, topic, "all");
        for (MessageConsumer consumer : consumers) {
            assertEquals(List.of("all"), receiveTexts(consumer, 1));
        }
        scoped.createSharedConsumer(topic, name);
        scoped.createSharedDurableConsumer(topic, name);
        assertEquals(4, subscriptionCount(topic));
    }

    @BothFactories
    void anotherSelectorOrTopicStartsAnew(Client client) throws Exception {
        Topic topic = newTopic(), next = newTopic();
        Session session = session(connect(client.factory(), clientId));
        session.createDurableConsumer(topic, name, "color = 'red'", false).close();
        publish(session, topic, "red");
        assertThrows(InvalidSelectorException.class, () -> session.createDurableConsumer(topic, name, "color = = 1", false));
        try (MessageConsumer consumer = session.createDurableConsumer(topic, name, "color <> 'blue'", false)) {
            publish(session, topic, "blue", "green");
            assertEquals(List.of("green"), receiveTexts(consumer, 1));
        }
        session.createDurableConsumer(next, name).close();
        assertEquals(List.of(0, 1), List.of(subscriptionCount(topic), subscriptionCount(next)));
    }

    @EveryClient
    void anAdministratorsSubscriptionIsUsedAndNeverDeleted(Client client) throws Exception {
        Topic topic = newTopic();
        create("Subscription", topic.getTopicName() + "/Subscriptions/" + name, "");
        Session session = session(client);
        publish(session, topic, "kept");
        assertThrows(JMSException.class, () -> session.createSharedDurableConsumer(topic, name, "color = 'red'"));
        assertThrows(InvalidDestinationException.class, () -> session.unsubscribe(name));
        assertEquals(List.of("kept"), receiveTexts(own(session.createSharedDurableConsumer(topic, name)), 1));
    }

    @EveryClient
    void noLocalIsRefused(Client client) throws Exception {
        Topic topic = newTopic();
        JMSException refusal = assertThrows(JMSException.class, () -> session(client).createConsumer(topic, null, true));
        assertTrue(refusal.getMessage().contains("noLocal"), refusal::toString);
        assertEquals(0, subscriptionCount(topic));
    }

    @BothFactories
    void aClientIdIsInUseOnceInTheCluster(Client client) throws Exception {
        Connection first = connect(Client.qpid("amqp://" + NODES.get(2)), clientId);
        // Left to itself, Microsoft's factory would try again until the id is free.
        ServiceBusJmsConnectionFactorySettings once = new ServiceBusJmsConnectionFactorySettings();
        once.setShouldReconnect(false);
        assertThrows(InvalidClientIDException.class, () -> connect(client == Client.MICROSOFT ? Client.microsoft(once) : client.factory(), clientId));
        session(first).createTemporaryQueue();
        first.close();
        session(connect(client.factory(), clientId)).createTemporaryQueue();
    }

    /** Passes one connection on to a node. Closing what this returns ends only the client's side, as a lost network does. */
    private Socket relay(ServerSocket door) throws IOException {
        URI node = URI.create("amqp://" + NODES.get(1));
        Socket client = door.accept(), server = own(new Socket(node.getHost(), node.getPort()));
        door.close();
        for (List<Socket> ends : List.of(List.of(client, server), List.of(server, client))) {
            new Thread(new FutureTask<>(() -> ends.get(0).getInputStream().transferTo(ends.get(1).getOutputStream()))).start();
        }
        return client;
    }

    @Test
    void aClientThatLostItsNetworkGetsItsIdBackAndAnIdleOneKeepsIts() throws Exception {
        Connection idle = connect(Client.QPID.factory(), name);
        assertThrows(InvalidClientIDException.class, () -> connect(Client.QPID.factory(), name));

        Topic topic = newTopic();
        ServerSocket door = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        FutureTask<Socket> network = new FutureTask<>(() -> relay(door));
        new Thread(network).start();
        String uri = "failover:(amqp://127.0.0.1:%d,amqp://%s)?failover.maxReconnectDelay=200&jms.prefetchPolicy.all=0".formatted(door.getLocalPort(), NODES.get(2));
        MessageConsumer consumer = session(connect(Client.qpid(uri), clientId)).createDurableConsumer(topic, name);
        network.get().close();
        publish(session(Client.QPID), topic, "kept");
        assertEquals(List.of("kept"), receiveTexts(consumer, 1));
        session(idle).createTemporaryQueue();
    }

    static class Listener {
        final BlockingQueue<String> received = new LinkedBlockingQueue<>();

        @JmsListener(destination = "${topic}", subscription = "audit", selector = "color = 'red'", containerFactory = "topicJmsListenerContainerFactory")
        void audit(String text) {
            received.add("audit " + text);
        }

        @JmsListener(destination = "${topic}", subscription = "mail", selector = "color = 'blue'", containerFactory = "topicJmsListenerContainerFactory")
        void mail(String text) {
            received.add("mail " + text);
        }
    }

    @Test
    void springListenersSubscribeDurablyWithOneClientId() throws Exception {
        Topic topic = newTopic();
        var application = own(Spring.start(Listener.class, "topic=" + topic.getTopicName(), "spring.jms.servicebus.topic-client-id=" + clientId));
        eventually("the subscription", () -> subscriptions(topic).equals(List.of("audit~" + clientId, "mail~" + clientId)));
        publish(session(Client.QPID), topic, "blue", "red");
        BlockingQueue<String> received = application.getBean(Listener.class).received;
        assertEquals(Set.of("audit red", "mail blue"), Set.of(received.take(), received.take()));
    }
}
