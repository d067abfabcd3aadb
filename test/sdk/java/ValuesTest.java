import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Map.entry;
import static org.junit.jupiter.api.Assertions.*;

import com.azure.core.exception.HttpResponseException;
import com.azure.json.JsonProviders;
import com.azure.json.JsonReader;
import com.azure.messaging.servicebus.*;
import com.azure.messaging.servicebus.administration.models.*;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.*;
import java.util.stream.Stream;
import org.apache.qpid.proton.amqp.*;
import org.junit.jupiter.api.Test;

/** Every stored type is received, and every type of Java's is stored as one of them. So any SDK can send to any other. */
class ValuesTest extends Fixture {
    static final String ENTITIES = "../values/entities.json", MESSAGE = "../values/message.json";
    static final String TOPIC = "b-odd/Fault--Shop/Order--", SUBSCRIPTION = "_odd$client$D-";

    static String raftbus(String... arguments) throws Exception {
        List<String> command = Stream.concat(Stream.of(System.getenv("RAFTBUS_TEST_BINARY")), Stream.of(arguments)).toList();
        Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);
        assertEquals(0, process.waitFor(), output);
        return output;
    }

    static Map<?, ?> propertiesIn(String json) throws IOException {
        try (JsonReader reader = JsonProviders.createReader(json)) {
            return (Map<?, ?>) ((Map<?, ?>) reader.readUntyped()).get("properties");
        }
    }

    static Map<String, Object> everyType() {
        Map<String, Object> values = new HashMap<>(Map.ofEntries(
            entry("boolean", true), entry("string", "é<😀>"), entry("int8", (byte) -8), entry("int16", (short) -16), entry("int32", -32),
            entry("int64", -5000000000L), entry("uint8", UnsignedByte.valueOf("200")), entry("uint16", UnsignedShort.valueOf("60000")),
            entry("uint32", UnsignedInteger.valueOf(4000000000L)), entry("uint64", UnsignedLong.valueOf(5000000000L)),
            entry("float32", 1.5f), entry("float64", 2.25), entry("char", 'é'), entry("timestamp", new Date(1000000000123L)),
            entry("timespan", Duration.ofNanos(1234567800)), entry("datetimeoffset", OffsetDateTime.parse("0001-01-02T00:00:00.0000001Z")),
            entry("symbol", Symbol.valueOf("s")), entry("uri", URI.create("https://example.com/")), entry("binary", new Binary(new byte[] {-1, 0})),
            entry("uuid", UUID.fromString("00112233-4455-6677-8899-aabbccddeeff")),
            entry("decimal", new Decimal128(0x3038L << 48, 12345)), entry("long-decimal", new Decimal128(0x303cL << 48, 123456789012345L)),
            entry("decimal32", new Decimal32(0x32800007))));
        values.put("null", null);
        return values;
    }

    @Test
    void receivesEveryType() throws Exception {
        String queue = newQueue();
        raftbus("send", queue, "--jsonl", MESSAGE);
        Map<String, Object> expected = everyType();
        expected.put("dotnet-decimal", new Decimal128(0xb03eL << 48, 5));
        ServiceBusReceiverClient receiver = deleter(queue);
        assertEquals(expected, receiver.peekMessage().getApplicationProperties());
        assertEquals(expected, receiveOne(receiver).getApplicationProperties());
    }

    @Test
    void sendsEveryType() throws Exception {
        String queue = newQueue();
        ServiceBusMessage message = new ServiceBusMessage("x");
        message.getApplicationProperties().putAll(everyType());
        sender(queue).sendMessage(message);
        Map<?, ?> expected = propertiesIn(Files.readString(Path.of(MESSAGE)));
        expected.remove("dotnet-decimal");
        assertEquals(expected, propertiesIn(raftbus("peek", queue, "--jsonl")));
    }

    @Test
    void listsAndWritesBackWhateverIsStored() throws Exception {
        raftbus("apply", ENTITIES);
        assertEquals(" <b>&\"'\t]]>&amp;&#34;é\n😀 ", admin.getQueue("b-odd-markup").getUserMetadata());
        List<QueueProperties> queues = admin.listQueues().stream().filter(queue -> queue.getName().startsWith("b-odd")).toList();
        assertEquals(4, queues.stream().map(QueueProperties::getName).distinct().count());
        queues.forEach(admin::updateQueue);
        admin.updateTopic(admin.listTopics().stream().filter(topic -> topic.getName().equalsIgnoreCase(TOPIC)).findFirst().orElseThrow());
        admin.updateSubscription(list(admin.listSubscriptions(TOPIC)).get(0));
        List<RuleProperties> rules = list(admin.listRules(TOPIC, SUBSCRIPTION));
        assertEquals(List.of("-every-type-", "_sql_"), rules.stream().map(RuleProperties::getName).toList());
        rules.forEach(rule -> admin.updateRule(TOPIC, SUBSCRIPTION, rule));
        assertEquals("The cluster already matches the file.\n", raftbus("apply", "--dry-run", ENTITIES));

        ServiceBusRuleManagerClient overAmqp = own(builder.ruleManager().topicName(TOPIC).subscriptionName(SUBSCRIPTION).buildClient());
        assertEquals("PT1.2345678S", ((CorrelationRuleFilter) list(overAmqp.listRules()).get(0).getFilter()).getProperties().get("span"));
    }

    @Test
    void answersAsServiceBusDoes() {
        assertEquals(List.of(), list(admin.listSubscriptions(uniqueName())));
        String forwarder = newQueue(new CreateQueueOptions().setForwardTo(newQueue()).setAutoDeleteOnIdle(Duration.ofMinutes(5)));
        assertEquals(10675199, admin.getQueue(forwarder).getAutoDeleteOnIdle().toDays());
        assertEquals(400, assertThrows(HttpResponseException.class, () -> admin.getQueue(forwarder + "/$DeadLetterQueue")).getResponse().getStatusCode());
    }
}
