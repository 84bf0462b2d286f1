import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives Apache Kafka's Java client. */
final class Verbs {
    private static final int TIMEOUT_MS = 20_000;
    private static final int FETCH_WAIT_MS = 100;

    record Reading(List<JsonRecord> records, List<String> topics) {}

    private final Access access;

    Verbs(Access access) {
        this.access = access;
    }

    Void produce(Request request) throws ExecutionException, InterruptedException {
        var settings = access.with(Map.of(
                "compression.type", request.codec(),
                "acks", String.valueOf(request.acks()),
                "enable.idempotence", request.idempotent(),
                "max.block.ms", TIMEOUT_MS));
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            var deliveries = request.records().stream()
                    .map(record -> producer.send(record.addressedTo(request.topic())))
                    .toList();
            // Closing flushes, and fails whatever is still undelivered when the time is up.
            producer.close(Duration.ofMillis(TIMEOUT_MS));
            for (var delivery : deliveries) {
                delivery.get();
            }
        }
        return null;
    }

    Void transact(Request request) {
        var settings = access.with(Map.of("transactional.id", request.transaction(), "max.block.ms", TIMEOUT_MS));
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            request.records().forEach(record -> producer.send(record.addressedTo(request.topic())));
            producer.commitTransaction();
        }
        return null;
    }

    List<JsonRecord> consume(Request request) {
        var records = new ArrayList<JsonRecord>();
        var assignment = IntStream.range(0, request.partitions())
                .mapToObj(index -> new TopicPartition(request.topic(), index))
                .toList();
        var deadline = Instant.now().plusMillis(TIMEOUT_MS);
        try (var consumer = consumer()) {
            consumer.assign(assignment);
            assignment.forEach(partition -> consumer.seek(partition, request.offset()));
            while (records.size() < request.count() && Instant.now().isBefore(deadline)) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> records.add(JsonRecord.from(record)));
            }
        }
        return records;
    }

    Reading consumeInGroup(Request request) {
        var isPattern = request.topic().startsWith("^");
        var settings = access.with(Map.of(
                "group.id", request.group(),
                "group.protocol", isPattern ? "consumer" : "classic",
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "fetch.max.wait.ms", FETCH_WAIT_MS,
                "default.api.timeout.ms", TIMEOUT_MS));
        var records = new ArrayList<JsonRecord>();
        var deadline = Instant.now().plusMillis(TIMEOUT_MS);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            if (isPattern) {
                consumer.subscribe(new SubscriptionPattern(request.topic()));
            } else {
                consumer.subscribe(List.of(request.topic()));
            }
            while (records.size() < request.count() && Instant.now().isBefore(deadline)) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> records.add(JsonRecord.from(record)));
            }
            consumer.commitSync();
            return new Reading(records, consumer.assignment().stream().map(TopicPartition::topic).toList());
        }
    }

    Long offsetForTime(Request request) {
        var partition = new TopicPartition(request.topic(), request.partition());
        try (var consumer = consumer()) {
            var found = consumer.offsetsForTimes(Map.of(partition, request.timestamp())).get(partition);
            return found == null ? null : found.offset();
        }
    }

    Void createTopic(Request request) throws ExecutionException, InterruptedException {
        var topic = new NewTopic(request.topic(), Optional.of(request.partitions()), Optional.empty());
        try (var admin = admin()) {
            return admin.createTopics(List.of(topic)).all().get();
        }
    }

    Void deleteTopic(Request request) throws ExecutionException, InterruptedException {
        try (var admin = admin()) {
            return admin.deleteTopics(List.of(request.topic())).all().get();
        }
    }

    Set<String> listTopics() throws ExecutionException, InterruptedException {
        try (var admin = admin()) {
            return admin.listTopics().names().get();
        }
    }

    int countPartitions(Request request) throws ExecutionException, InterruptedException {
        try (var admin = admin()) {
            var descriptions = admin.describeTopics(List.of(request.topic())).allTopicNames().get();
            return descriptions.get(request.topic()).partitions().size();
        }
    }

    private KafkaConsumer<byte[], byte[]> consumer() {
        var settings = access.with(Map.of(
                "auto.offset.reset", "none",
                "fetch.max.wait.ms", FETCH_WAIT_MS,
                "default.api.timeout.ms", TIMEOUT_MS));
        return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private Admin admin() {
        return Admin.create(access.with(Map.of(
                "request.timeout.ms", TIMEOUT_MS,
                "default.api.timeout.ms", TIMEOUT_MS)));
    }
}
