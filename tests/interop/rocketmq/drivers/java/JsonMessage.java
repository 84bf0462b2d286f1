import java.util.Map;
import org.apache.rocketmq.common.message.Message;

/** A message to send. */
record JsonMessage(
        byte[] body,
        String keys,
        String tag,
        int flag,
        Map<String, String> properties,
        Integer queue,
        int delayLevel,
        long delayMs,
        long deliverAt) {

    Message addressedTo(String topic) {
        var message = new Message(topic, tag, keys, flag, body, true);
        properties.forEach(message::putUserProperty);
        if (delayLevel != 0) {
            message.setDelayTimeLevel(delayLevel);
        }
        if (delayMs != 0) {
            message.setDelayTimeMs(delayMs);
        }
        if (deliverAt != 0) {
            message.setDeliverTimeMs(deliverAt);
        }
        return message;
    }
}
