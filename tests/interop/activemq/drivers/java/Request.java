import java.util.List;

/** The arguments of every verb. Each verb reads only its own. */
record Request(
        long id,
        String verb,
        long target,
        Access access,
        int mode,
        String destination,
        String selector,
        String subscription,
        boolean noLocal,
        boolean listens,
        List<JsonMessage> messages,
        int count,
        Long timeout) {}
