import java.io.IOException;

/** Serves the driver contract (see README.md) with Apache Kafka's Java client. */
public final class Driver {
    private final Workers workers = new Workers();
    private Access access;

    private Driver(String broker) {
        access = Access.open(broker);
    }

    public static void main(String[] arguments) throws IOException {
        Lines.serve(new Driver(arguments[0])::handle);
    }

    private Object handle(Request request) throws Exception {
        var verbs = new Verbs(access);
        return switch (request.verb()) {
            case "log_in" -> logIn(request);
            case "produce" -> verbs.produce(request);
            case "transact" -> verbs.transact(request);
            case "consume" -> verbs.consume(request);
            case "consume_in_group" -> verbs.consumeInGroup(request);
            case "join" -> Member.join(access, request);
            case "offset_for_time" -> verbs.offsetForTime(request);
            case "create_topic" -> verbs.createTopic(request);
            case "delete_topic" -> verbs.deleteTopic(request);
            case "list_topics" -> verbs.listTopics();
            case "count_partitions" -> verbs.countPartitions(request);
            case "hire" -> workers.hire(access, request);
            case "poll" -> workers.poll(request);
            case "settle" -> workers.settle(request);
            case "dismiss" -> workers.dismiss(request);
            default -> throw new IllegalArgumentException("unknown verb " + request.verb());
        };
    }

    private Void logIn(Request request) {
        access = request.access();
        return null;
    }
}
