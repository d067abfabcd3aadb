import static org.junit.jupiter.api.Assertions.assertEquals;

import com.azure.messaging.servicebus.ServiceBusMessage;
import java.util.List;
import org.junit.jupiter.api.Test;

/** A namespace beside default, which the first node has to pass on. */
class NamespaceTest extends Fixture {
    @Test
    void theEndpointsHostPicksTheNamespaceBehindACustomEndpoint() {
        builder = connect("Endpoint=sb://billing.localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=" + control("namespace").join())
            .customEndpointAddress("https://localhost:5671");
        sender("invoices").sendMessage(new ServiceBusMessage("hello"));
        assertEquals(List.of("hello"), texts(receive(deleter("invoices"), 1)));
    }
}
