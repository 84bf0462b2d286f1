import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/** {@code WordCount BROKER APPLICATION_ID STATE_DIR INPUT OUTPUT GUARANTEE} runs until standard input ends. */
public final class WordCount {
    private WordCount() {}

    public static void main(String[] arguments) throws IOException {
        var text = Serdes.String();
        var builder = new StreamsBuilder();
        builder.stream(arguments[3], Consumed.with(text, text))
                .flatMapValues(line -> List.of(line.split(" ")))
                .groupBy((key, word) -> word, Grouped.with("words", text, text))
                .count(Materialized.as("counts"))
                .toStream()
                .to(arguments[4], Produced.with(text, Serdes.Long()));

        var settings = new StreamsConfig(Map.of(
                "bootstrap.servers", arguments[0],
                "application.id", arguments[1],
                "state.dir", arguments[2],
                "processing.guarantee", arguments[5],
                // What a killed process has left open holds its successor up for this long.
                "transaction.timeout.ms", 5000,
                "commit.interval.ms", 100,
                "repartition.purge.interval.ms", 100,
                // A successor then takes over at once, and not when the old session has expired.
                "group.instance.id", "only"));
        try (var streams = new KafkaStreams(builder.build(), settings)) {
            streams.start();
            System.in.transferTo(OutputStream.nullOutputStream());
        }
    }
}
