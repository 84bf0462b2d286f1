import java.util.Map;
import org.apache.rocketmq.common.message.MessageExt;

/** A message as the application gets it. */
record Delivery(
        String id,
        String topic,
        String queue,
        long offset,
        byte[] body,
        int flag,
        Map<String, String> properties,
        int retries,
        long bornAt,
        long storedAt,
        long receivedAt) {

    static Delivery of(MessageExt message) {
        return new Delivery(
                message.getMsgId(),
                message.getTopic(),
                message.getBrokerName() + "/" + message.getQueueId(),
                message.getQueueOffset(),
                message.getBody(),
                message.getFlag(),
                message.getProperties(),
                message.getReconsumeTimes(),
                message.getBornTimestamp(),
                message.getStoreTimestamp(),
                System.currentTimeMillis());
    }
}
