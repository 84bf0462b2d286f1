import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** It is its own strategy of allocation, so that it can tell of each rebalance. */
final class Consumer extends AllocateMessageQueueAveragely {
    private final Request request;

    Consumer(Request request) {
        this.request = request;
    }

    Driver.Client start() throws MQClientException {
        return request.style().equals("pull") ? startPulling() : startListening();
    }

    @Override
    public List<MessageQueue> allocate(String group, String self, List<MessageQueue> queues, List<String> members) {
        var share = request.greedy() ? queues : super.allocate(group, self, queues, members);
        if (queues.stream().anyMatch(queue -> queue.getTopic().equals(request.topic()))) {
            var names = share.stream().map(queue -> queue.getBrokerName() + "/" + queue.getQueueId());
            Driver.report(request.client(), "allotted", names.toList());
        }
        return share;
    }

    private Driver.Client startListening() throws MQClientException {
        var consumer = new DefaultMQPushConsumer(request.group(), request.access().signer(), this);
        request.access().configure(consumer, request.client());
        consumer.setMessageModel(model());
        consumer.setConsumeFromWhere(place());
        consumer.setConsumeTimestamp(request.startTime());
        consumer.setMaxReconsumeTimes(request.retriesMax());
        consumer.setSuspendCurrentQueueTimeMillis(100);
        consumer.setConsumeThreadMin(4);
        consumer.subscribe(request.topic(), selector());
        if (request.style().equals("orderly")) {
            consumer.registerMessageListener((MessageListenerOrderly) this::takeInOrder);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) this::takeConcurrently);
        }
        consumer.start();
        return consumer::shutdown;
    }

    private Driver.Client startPulling() throws MQClientException {
        var consumer = new DefaultLitePullConsumer(request.group(), request.access().signer());
        request.access().configure(consumer, request.client());
        consumer.setAllocateMessageQueueStrategy(this);
        consumer.setMessageModel(model());
        consumer.setConsumeFromWhere(place());
        consumer.setConsumeTimestamp(request.startTime());
        consumer.subscribe(request.topic(), selector());
        consumer.start();

        var isStopping = new AtomicBoolean();
        var polling = new Thread(() -> {
            while (!isStopping.get()) {
                consumer.poll(200).forEach(this::take);
            }
        });
        polling.start();
        return () -> {
            isStopping.set(true);
            polling.join();
            consumer.shutdown();
        };
    }

    private ConsumeConcurrentlyStatus takeConcurrently(List<MessageExt> one, ConsumeConcurrentlyContext context) {
        context.setDelayLevelWhenNextConsume(request.retryLevel());
        return take(one.get(0)) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER;
    }

    private ConsumeOrderlyStatus takeInOrder(List<MessageExt> one, ConsumeOrderlyContext context) {
        return take(one.get(0)) ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
    }

    /** Whether the application succeeds with it. */
    private boolean take(MessageExt message) {
        Driver.report(request.client(), "received", Delivery.of(message));
        var failures = message.getProperty("failures");
        return failures == null || message.getReconsumeTimes() >= Integer.parseInt(failures);
    }

    private MessageSelector selector() {
        return request.sql().isEmpty() ? MessageSelector.byTag(request.tags()) : MessageSelector.bySql(request.sql());
    }

    private MessageModel model() {
        return request.broadcast() ? MessageModel.BROADCASTING : MessageModel.CLUSTERING;
    }

    private ConsumeFromWhere place() {
        return switch (request.start()) {
            case "first" -> ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
            case "last" -> ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET;
            case "time" -> ConsumeFromWhere.CONSUME_FROM_TIMESTAMP;
            default -> throw new IllegalArgumentException("unknown start " + request.start());
        };
    }
}
