import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A worker (see faults/queued.py) of the queue that has its topic's name. It accepts everything. */
public final class Drain {
    private static final CompletableFuture<Void> INPUT_ENDED = CompletableFuture.runAsync(Lines::drainInput);

    private Drain() {}

    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "group.id", arguments[1]);
        try (var worker = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            worker.subscribe(List.of(arguments[1]));
            var confirmed = new ArrayList<String>();
            while (!INPUT_ENDED.isDone()) {
                try {
                    work(worker, confirmed);
                } catch (KafkaException error) {
                    System.err.println("the worker goes on after " + error);
                }
            }
        }
    }

    private static void work(KafkaShareConsumer<String, String> worker, List<String> confirmed) {
        var records = worker.poll(Duration.ofMillis(10));
        if (records.isEmpty()) {
            confirmed.forEach(place -> System.out.println("accepted " + place));
            confirmed.clear();
            return;
        }
        for (var record : records) {
            System.out.println("delivered " + record.key() + " " + record.partition() + " " + record.offset() + " "
                    + System.currentTimeMillis());
        }
        worker.commitSync(Duration.ofSeconds(5)).forEach((partition, error) -> {
            if (error.isEmpty()) {
                for (var record : records.records(new TopicPartition(partition.topic(), partition.partition()))) {
                    confirmed.add(record.key() + " " + record.partition() + " " + record.offset());
                }
            }
        });
    }
}
