import java.util.List;
import java.util.Map;

/** The arguments of every verb. Each verb reads only its own. */
record Request(
        String verb,
        Access access,
        String topic,
        int partition,
        int partitions,
        long offset,
        int count,
        long timestamp,
        String codec,
        int acks,
        boolean idempotent,
        String transaction,
        List<JsonRecord> records,
        String group,
        String instance,
        boolean cooperative,
        boolean commits,
        Integer session_ms,
        String worker,
        Map<String, String> settings,
        List<String> verdicts,
        String tool,
        List<String> arguments) {}
