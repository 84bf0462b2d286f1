import java.util.List;

/** The arguments of every verb. Each verb reads only its own. */
record Request(
        long id,
        String verb,
        String client,
        Access access,
        String group,
        String topic,
        boolean transactional,
        String codec,
        String mode,
        List<JsonMessage> messages,
        String style,
        String tags,
        String sql,
        boolean broadcast,
        String start,
        String startTime,
        boolean greedy,
        int retriesMax,
        int retryLevel,
        int queues,
        String beside) {}
