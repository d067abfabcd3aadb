import com.azure.spring.cloud.autoconfigure.implementation.context.AzureGlobalPropertiesAutoConfiguration;
import com.azure.spring.cloud.autoconfigure.implementation.jms.ServiceBusJmsAutoConfiguration;
import jakarta.jms.MessageListener;
import java.util.function.Consumer;
import org.springframework.boot.Banner;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.jms.JmsAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jms.config.JmsListenerContainerFactory;
import org.springframework.jms.config.SimpleJmsListenerEndpoint;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** A Spring Boot application with the Service Bus JMS starter. */
@ImportAutoConfiguration({AzureGlobalPropertiesAutoConfiguration.class, ServiceBusJmsAutoConfiguration.class, JmsAutoConfiguration.class})
class Spring {
    private static ConfigurableApplicationContext shared;

    /** Starting an application takes seconds, so tests that need no settings of their own share one. */
    static synchronized ConfigurableApplicationContext shared() {
        if (shared == null) {
            shared = start();
        }
        return shared;
    }

    /** Beans may be null, or a class with @JmsListener methods. A property is "name=value". */
    static synchronized ConfigurableApplicationContext start(Class<?> beans, String... properties) {
        return new SpringApplicationBuilder(beans == null ? new Class<?>[] {Spring.class} : new Class<?>[] {Spring.class, beans})
            .web(WebApplicationType.NONE).bannerMode(Banner.Mode.OFF)
            .properties("logging.level.root=off", "spring.jms.servicebus.pricing-tier=premium", "spring.jms.servicebus.connection-string=" + Fixture.SECURE)
            .properties(properties).run();
    }

    private static ConfigurableApplicationContext start() {
        return start(null);
    }

    static JmsTemplate template() {
        JmsTemplate template = new JmsTemplate(Client.SPRING.factory());
        template.setReceiveTimeout(Fixture.PATIENCE);
        return template;
    }

    /** Starts what a @JmsListener with that containerFactory would: jmsListenerContainerFactory or topicJmsListenerContainerFactory. */
    static AutoCloseable listen(String containerFactory, String destination, Consumer<SimpleJmsListenerEndpoint> adjust, MessageListener listener) {
        SimpleJmsListenerEndpoint endpoint = new SimpleJmsListenerEndpoint();
        endpoint.setId(destination);
        endpoint.setDestination(destination);
        endpoint.setMessageListener(listener);
        adjust.accept(endpoint);
        DefaultMessageListenerContainer container =
            (DefaultMessageListenerContainer) shared().getBean(containerFactory, JmsListenerContainerFactory.class).createListenerContainer(endpoint);
        container.afterPropertiesSet();
        container.start();
        return container::destroy;
    }
}
