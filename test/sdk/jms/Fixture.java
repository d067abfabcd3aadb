import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.apache.qpid.jms.JmsQueue;
import org.apache.qpid.jms.JmsTopic;
import org.junit.jupiter.api.AfterEach;

/** What the tests share: connections that end with their test, entities of their own, and the cluster's controls. */
abstract class Fixture {
    /** In milliseconds. */
    static final long PATIENCE = 60_000;
    static final String KEY_NAME = "RootManageSharedAccessKey", KEY = System.getenv("RAFTBUS_TEST_KEY");
    static final String SECURE = "Endpoint=sb://localhost/;SharedAccessKeyName=" + KEY_NAME + ";SharedAccessKey=" + KEY;
    static final List<String> NODES = List.of(System.getenv("RAFTBUS_NODES").split(","));
    private static final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    private final Deque<AutoCloseable> opened = new ArrayDeque<>();

    @AfterEach
    void closeClients() throws Exception {
        for (AutoCloseable client : opened) {
            client.close();
        }
    }

    <T extends AutoCloseable> T own(T client) {
        opened.push(client);
        return client;
    }

    /** The connection is started. */
    Connection connect(Client client) throws JMSException {
        return connect(client.factory(), null);
    }

    Connection connect(ConnectionFactory factory, String clientId) throws JMSException {
        Connection connection = own(factory.createConnection());
        if (clientId != null) {
            connection.setClientID(clientId);
        }
        connection.start();
        return connection;
    }

    /** The session acknowledges automatically. */
    Session session(Client client) throws JMSException {
        return session(client, Session.AUTO_ACKNOWLEDGE);
    }

    Session session(Client client, int mode) throws JMSException {
        return own(connect(client).createSession(mode == Session.SESSION_TRANSACTED, mode));
    }

    static Session session(Connection connection) throws JMSException {
        return connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    }

    static String uniqueName() {
        return "jms-" + UUID.randomUUID().toString().substring(0, 8);
    }

    static Queue newQueue() throws Exception {
        return newQueue("");
    }

    /** Settings are the administration API's, such as "<LockDuration>PT5S</LockDuration>". */
    static Queue newQueue(String settings) throws Exception {
        return new JmsQueue(create("Queue", uniqueName(), settings));
    }

    static Topic newTopic() throws Exception {
        return new JmsTopic(create("Topic", uniqueName(), ""));
    }

    /** The kind is Queue, Topic or Subscription. */
    static String create(String kind, String path, String settings) throws Exception {
        HttpResponse<String> response = admin("PUT", path, """
            <entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml">
            <%1$sDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">%2$s</%1$sDescription>
            </content></entry>""".formatted(kind, settings));
        assertEquals(201, response.statusCode(), response::body);
        return path;
    }

    /** Lists what the administration API has for a path in the elements of one name, such as MessageCount. */
    static List<String> describe(String path, String element) throws Exception {
        return Pattern.compile("<(?:\\w+:)?" + element + "(?: [^>]*)?>([^<]*)<").matcher(admin("GET", path, "").body())
            .results().map(match -> match.group(1)).toList();
    }

    static HttpResponse<String> admin(String method, String path, String body) throws Exception {
        String resource = URLEncoder.encode("sb://localhost/", UTF_8), expiry = Long.toString(System.currentTimeMillis() / 1000 + 3600);
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(KEY.getBytes(UTF_8), "HmacSHA256"));
        String signature = URLEncoder.encode(Base64.getEncoder().encodeToString(mac.doFinal((resource + "\n" + expiry).getBytes(UTF_8))), UTF_8);
        HttpRequest request = HttpRequest.newBuilder(URI.create("http://" + NODES.get(2) + "/" + path + "?api-version=2021-05"))
            .header("Authorization", "SharedAccessSignature sr=%s&sig=%s&se=%s&skn=%s".formatted(resource, signature, expiry, KEY_NAME))
            .header("Content-Type", "application/atom+xml").method(method, HttpRequest.BodyPublishers.ofString(body)).build();
        return http.send(request, HttpResponse.BodyHandlers.ofString());
    }

    static void send(Session session, Destination destination, String... texts) throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            for (String text : texts) {
                producer.send(session.createTextMessage(text));
            }
        }
    }

    static Message receiveOne(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE);
        assertNotNull(message, "no message arrived");
        return message;
    }

    static List<String> receiveTexts(MessageConsumer consumer, int count) throws JMSException {
        List<String> texts = new ArrayList<>();
        while (texts.size() < count) {
            texts.add(receiveOne(consumer).getBody(String.class));
        }
        return texts;
    }

    static void eventually(String what, Callable<Boolean> check) throws Exception {
        long deadline = System.currentTimeMillis() + PATIENCE;
        while (!check.call()) {
            assertTrue(System.currentTimeMillis() < deadline, "gave up waiting for " + what);
            Thread.sleep(20);
        }
    }

    /** A class that kills a node must be @Isolated. README.md lists the errands. */
    static CompletableFuture<String> control(String errand) {
        HttpRequest request = HttpRequest.newBuilder(URI.create(System.getenv("RAFTBUS_TEST_CONTROL") + "/" + errand))
            .POST(HttpRequest.BodyPublishers.noBody()).build();
        return http.sendAsync(request, HttpResponse.BodyHandlers.ofString()).thenApply(response -> {
            assertEquals(200, response.statusCode());
            return response.body();
        });
    }

    /** Plain Qpid JMS on a node that a kill of the leader spares. */
    static ConnectionFactory qpidOnFollower() {
        return Client.qpid("amqp://" + control("follower").join().replaceAll(".*Endpoint=sb://([^/;]+).*", "$1"));
    }
}
