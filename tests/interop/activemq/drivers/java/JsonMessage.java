import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import java.net.MalformedURLException;
import java.util.Map;
import org.apache.activemq.ActiveMQSession;

/** A message to send. */
record JsonMessage(
        Body body,
        Map<String, Value> properties,
        boolean persistent,
        int priority,
        long timeToLive,
        String correlationId,
        String type,
        String replyTo) {
    Message send(ActiveMQSession session, MessageProducer producer) throws JMSException, MalformedURLException {
        var message = body.build(session);
        for (var property : properties.entrySet()) {
            message.setObjectProperty(property.getKey(), property.getValue().parse());
        }
        message.setJMSCorrelationID(correlationId);
        message.setJMSType(type);
        message.setJMSReplyTo(replyTo == null ? null : Verbs.destination(replyTo));
        producer.send(message, persistent ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT, priority, timeToLive);
        return message;
    }
}
