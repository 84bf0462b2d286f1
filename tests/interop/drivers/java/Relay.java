import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * {@code Relay BROKERS SOURCE SINK} copies each key exactly once, and aborts some of its transactions
 * on the way (see faults/relay.py). It runs until it is killed.
 */
public final class Relay {
    private static final Random RANDOM = new Random();
    private static final int ABORT_ONE_IN = 5;

    private Relay() {}

    public static void main(String[] arguments) {
        while (true) {
            var consumer = new KafkaConsumer<>(reading(arguments), new StringDeserializer(), new StringDeserializer());
            var producer = new KafkaProducer<>(writing(arguments), new StringSerializer(), new StringSerializer());
            try {
                producer.initTransactions();
                consumer.subscribe(List.of(arguments[1]));
                relay(consumer, producer, arguments[2]);
            } catch (KafkaException | IllegalStateException error) {
                System.err.println("the relay starts afresh: " + error);
            } finally {
                producer.close(Duration.ZERO);
                consumer.close(CloseOptions.timeout(Duration.ZERO));
            }
        }
    }

    private static Map<String, Object> reading(String[] arguments) {
        return Map.of(
                "bootstrap.servers", arguments[0],
                "group.id", arguments[2],
                "group.instance.id", "only",
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed");
    }

    private static Map<String, Object> writing(String[] arguments) {
        return Map.of("bootstrap.servers", arguments[0], "transactional.id", arguments[2], "request.timeout.ms", 5000);
    }

    private static void relay(KafkaConsumer<String, String> consumer, KafkaProducer<String, String> producer, String sink) {
        while (true) {
            var records = consumer.poll(Duration.ofMillis(100));
            while (!records.isEmpty()) {
                var name = UUID.randomUUID() + "/" + records.count();
                producer.beginTransaction();
                records.forEach(record -> producer.send(new ProducerRecord<>(sink, record.key(), name)));
                producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                producer.flush();
                if (RANDOM.nextInt(ABORT_ONE_IN) == 0) {
                    producer.abortTransaction();
                    System.out.println("aborted " + name);
                    continue;
                }
                System.out.println("committing " + name);
                producer.commitTransaction();
                System.out.println("committed " + name);
                break;
            }
        }
    }
}
