import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import java.util.Enumeration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.apache.activemq.command.ActiveMQMessage;

/** A message that has been received. */
record Delivery(
        long handle,
        Body body,
        Map<String, Value> properties,
        String id,
        String destination,
        String originalDestination,
        String replyTo,
        String correlationId,
        String type,
        boolean persistent,
        int priority,
        long timestamp,
        long expiration,
        boolean redelivered,
        int deliveryCount,
        long receivedAt) {
    static Delivery of(long handle, Message message) throws JMSException {
        var properties = new HashMap<String, Value>();
        for (Enumeration<?> names = message.getPropertyNames(); names.hasMoreElements(); ) {
            var name = (String) names.nextElement();
            properties.put(name, Value.of(message.getObjectProperty(name)));
        }
        return new Delivery(
                handle,
                Body.of(message),
                properties,
                message.getJMSMessageID(),
                message.getJMSDestination().toString(),
                Objects.toString(((ActiveMQMessage) message).getOriginalDestination(), null),
                Objects.toString(message.getJMSReplyTo(), null),
                message.getJMSCorrelationID(),
                message.getJMSType(),
                message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT,
                message.getJMSPriority(),
                message.getJMSTimestamp(),
                message.getJMSExpiration(),
                message.getJMSRedelivered(),
                message.getIntProperty("JMSXDeliveryCount"),
                System.currentTimeMillis());
    }
}
