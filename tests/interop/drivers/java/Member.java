import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads in a group, and reports what happens, until standard input ends. */
final class Member implements ConsumerRebalanceListener {
    private static final int HEARTBEAT_MS = 500;
    private static final int COMMIT_MS = 100;

    private Member() {}

    static Void join(Access access, Request request) {
        var assignor = request.cooperative() ? CooperativeStickyAssignor.class : RoundRobinAssignor.class;
        var settings = access.with(Map.of(
                "group.id", request.group(),
                "enable.auto.commit", request.commits(),
                "auto.commit.interval.ms", COMMIT_MS,
                "auto.offset.reset", "earliest"));
        settings.put("group.instance.id", request.instance());
        if (request.session_ms() == null) {
            settings.put("group.protocol", "consumer");
        } else {
            settings.put("partition.assignment.strategy", List.of(assignor));
            settings.put("session.timeout.ms", request.session_ms());
            settings.put("heartbeat.interval.ms", HEARTBEAT_MS);
        }

        var inputEnded = CompletableFuture.runAsync(Lines::drainInput);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(request.topic()), new Member());
            while (!inputEnded.isDone()) {
                consumer.poll(Duration.ofMillis(100))
                        .forEach(record -> Lines.print(Map.of("read", JsonRecord.from(record))));
            }
        }
        return null;
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("assigned", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("revoked", partitions);
    }

    private static void report(String event, Collection<TopicPartition> partitions) {
        Lines.print(Map.of(event, partitions.stream().map(TopicPartition::partition).toList()));
    }
}
