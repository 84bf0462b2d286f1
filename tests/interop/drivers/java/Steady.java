import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A steady writer or reader (see faults/clients.py) on Apache Kafka's Java client, at its defaults. */
public final class Steady {
    private static final int LARGE_EVERY = 1009;
    private static final String LARGE = "x".repeat(150_000);
    private static final CompletableFuture<Void> INPUT_ENDED = CompletableFuture.runAsync(Lines::drainInput);

    private Steady() {}

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments.length > 2) {
            write(arguments[0], arguments[1], Integer.parseInt(arguments[2]), Integer.parseInt(arguments[3]));
        } else {
            read(arguments[0], arguments[1]);
        }
    }

    private static void write(String brokers, String topic, int partitions, int perSecond)
            throws InterruptedException {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.partitionsFor(topic);
            long start = System.currentTimeMillis();
            for (int number = 0; !INPUT_ENDED.isDone(); number++) {
                Thread.sleep(Math.max(0, start + 1000L * number / perSecond - System.currentTimeMillis()));
                var key = "java-" + number;
                int partition = number % partitions;
                long sent = System.currentTimeMillis();
                var record = new ProducerRecord<>(topic, partition, key, number % LARGE_EVERY == 1 ? LARGE : key);
                producer.send(record, (stored, error) -> System.out.println(error != null
                        ? "failed " + key + " " + error
                        : "acked " + key + " " + partition + " " + stored.offset() + " " + sent + " "
                                + System.currentTimeMillis()));
            }
        }
    }

    private static void read(String brokers, String topic) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", brokers,
                "group.id", topic,
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!INPUT_ENDED.isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var place = record.key() + " " + record.partition() + " " + record.offset();
                    var isCopy = record.value().contains("/");
                    System.out.println(isCopy ? "copy " + place + " " + record.value() : "read " + place);
                }
            }
        }
    }
}
