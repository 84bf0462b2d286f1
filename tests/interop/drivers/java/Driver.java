import java.io.IOException;

/** Serves the driver contract (see README.md) with Apache Kafka's Java client. */
public final class Driver {
    private Driver() {}

    public static void main(String[] arguments) throws IOException {
        var broker = arguments[0];
        var verbs = new Verbs(broker);
        var workers = new Workers(broker);
        Lines.serve(request -> switch (request.verb()) {
            case "produce" -> verbs.produce(request);
            case "consume" -> verbs.consume(request);
            case "join" -> Member.join(broker, request);
            case "offset_for_time" -> verbs.offsetForTime(request);
            case "create_topic" -> verbs.createTopic(request);
            case "delete_topic" -> verbs.deleteTopic(request);
            case "list_topics" -> verbs.listTopics();
            case "count_partitions" -> verbs.countPartitions(request);
            case "hire" -> workers.hire(request);
            case "poll" -> workers.poll(request);
            case "settle" -> workers.settle(request);
            case "dismiss" -> workers.dismiss(request);
            default -> throw new IllegalArgumentException("unknown verb " + request.verb());
        });
    }
}
