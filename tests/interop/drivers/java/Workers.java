import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Share consumers, which last from request to request and take one step with each. */
final class Workers {
    private static final int TIMEOUT_MS = 20_000;
    private static final int FETCH_WAIT_MS = 50;

    record Delivery(JsonRecord record, int number) {}

    private record Worker(KafkaShareConsumer<byte[], byte[]> consumer, List<ConsumerRecord<byte[], byte[]>> held) {}

    private final Map<String, Worker> byName = new HashMap<>();

    Void hire(Access access, Request request) {
        var settings = access.with(Map.of(
                "group.id", request.group(),
                "share.acknowledgement.mode", "explicit",
                "fetch.max.wait.ms", FETCH_WAIT_MS));
        settings.putAll(request.settings());
        var consumer = new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of(request.topic()));
        byName.put(request.worker(), new Worker(consumer, new ArrayList<>()));
        return null;
    }

    List<Delivery> poll(Request request) {
        var worker = byName.get(request.worker());
        worker.held().clear();
        worker.consumer().poll(Duration.ofMillis(FETCH_WAIT_MS)).forEach(worker.held()::add);
        return worker.held().stream()
                .map(record -> new Delivery(JsonRecord.from(record), record.deliveryCount().orElseThrow()))
                .toList();
    }

    Void settle(Request request) {
        var worker = byName.get(request.worker());
        for (int index = 0; index < worker.held().size(); index++) {
            var verdict = AcknowledgeType.valueOf(request.verdicts().get(index).toUpperCase(Locale.ROOT));
            worker.consumer().acknowledge(worker.held().get(index), verdict);
        }
        var outcomes = worker.consumer().commitSync(Duration.ofMillis(TIMEOUT_MS));
        outcomes.values().stream().flatMap(Optional::stream).forEach(error -> {
            throw error;
        });
        return null;
    }

    Void dismiss(Request request) {
        byName.remove(request.worker()).consumer().close(Duration.ofMillis(TIMEOUT_MS));
        return null;
    }
}
