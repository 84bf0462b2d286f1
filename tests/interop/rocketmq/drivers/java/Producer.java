import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.MessageQueueSelector;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

final class Producer implements Driver.Client, TransactionListener {
    private static final MessageQueueSelector BY_INDEX = (queues, message, index) -> queues.get((Integer) index);

    record Receipt(String id, String queue, long offset) {}

    private final String name;
    private final DefaultMQProducer producer;
    private volatile boolean answersChecks;

    Producer(Request request) throws MQClientException {
        name = request.client();
        if (request.transactional()) {
            var transactional = new TransactionMQProducer(request.group(), request.access().signer());
            transactional.setTransactionListener(this);
            producer = transactional;
        } else {
            producer = new DefaultMQProducer(request.group(), request.access().signer());
        }
        request.access().configure(producer, name);
        producer.setSendMsgTimeout(Access.TIMEOUT_MS);
        producer.setCompressType(CompressionType.of(request.codec()));
        producer.start();
    }

    @Override
    public void stop() {
        producer.shutdown();
    }

    @SuppressWarnings("deprecation") // Its successor is in the admin tools, which are another jar.
    void createTopic(Request request) throws MQClientException {
        producer.createTopic(request.beside(), request.topic(), request.queues(), Map.of());
    }

    List<Receipt> send(Request request) throws Exception {
        if (request.mode().equals("batch")) {
            var batch = request.messages().stream().map(each -> each.addressedTo(request.topic()));
            return List.of(receipt(producer.send(batch.toList())));
        }
        var results = new ArrayList<CompletableFuture<SendResult>>();
        for (var each : request.messages()) {
            var message = each.addressedTo(request.topic());
            switch (request.mode()) {
                case "sync" -> results.add(CompletableFuture.completedFuture(sendSync(message, each.queue())));
                case "async" -> results.add(sendAsync(message));
                case "one-way" -> producer.sendOneway(message);
                default -> throw new IllegalArgumentException("unknown mode " + request.mode());
            }
        }
        return results.stream().map(result -> receipt(result.join())).toList();
    }

    private SendResult sendSync(Message message, Integer queue) throws Exception {
        if (producer instanceof TransactionMQProducer) {
            return producer.sendMessageInTransaction(message, null);
        }
        return queue == null ? producer.send(message) : producer.send(message, BY_INDEX, queue);
    }

    private CompletableFuture<SendResult> sendAsync(Message message) throws Exception {
        var result = new CompletableFuture<SendResult>();
        producer.send(message, new SendCallback() {
            @Override
            public void onSuccess(SendResult sent) {
                result.complete(sent);
            }

            @Override
            public void onException(Throwable error) {
                result.completeExceptionally(error);
            }
        });
        return result;
    }

    private static Receipt receipt(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("the status is " + result.getSendStatus());
        }
        var queue = result.getMessageQueue();
        return new Receipt(
                result.getMsgId(), queue.getBrokerName() + "/" + queue.getQueueId(), result.getQueueOffset());
    }

    void answerChecks() {
        answersChecks = true;
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
        return message.getProperty("silent") == null ? outcome(message) : LocalTransactionState.UNKNOW;
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        var answers = answersChecks;
        Driver.report(name, answers ? "answered" : "ignored", Delivery.of(message));
        return answers ? outcome(message) : LocalTransactionState.UNKNOW;
    }

    private static LocalTransactionState outcome(Message message) {
        return message.getProperty("outcome").equals("commit")
                ? LocalTransactionState.COMMIT_MESSAGE
                : LocalTransactionState.ROLLBACK_MESSAGE;
    }
}
