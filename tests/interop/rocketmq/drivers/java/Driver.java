import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;

/** Serves the driver contract (see rocketmq/README.md) with Apache RocketMQ's Java client. */
public final class Driver {
    private static final ObjectMapper JSON =
            new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);

    interface Client {
        void stop() throws InterruptedException;
    }

    private final Map<String, Client> clients = new ConcurrentHashMap<>();

    private Driver() {}

    public static void main(String[] arguments) throws IOException {
        var driver = new Driver();
        var threads = Executors.newCachedThreadPool();
        try (var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                var request = JSON.readValue(line, Request.class);
                threads.execute(() -> driver.answer(request));
            }
        } catch (IOException error) {
            error.printStackTrace();
        }
        // The clients' threads would keep it alive.
        Runtime.getRuntime().halt(0);
    }

    static void report(String client, String event, Object detail) {
        print(Map.of("client", client, event, detail));
    }

    private static void print(Map<String, Object> line) {
        System.out.writeBytes((JSON.valueToTree(line) + "\n").getBytes(StandardCharsets.UTF_8));
        System.out.flush();
    }

    private void answer(Request request) {
        try {
            print(Map.of("id", request.id(), "result", handle(request)));
        } catch (Exception error) {
            var text = new StringBuilder();
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                text.append(cause).append('\n');
            }
            print(Map.of("id", request.id(), "error", text.toString()));
        }
    }

    private List<?> handle(Request request) throws Exception {
        var name = request.client();
        switch (request.verb()) {
            case "start_producer" -> clients.put(name, new Producer(request));
            case "start_consumer" -> clients.put(name, new Consumer(request).start());
            case "stop" -> clients.remove(name).stop();
            case "answer_checks" -> producer(name).answerChecks();
            case "create_topic" -> producer(name).createTopic(request);
            case "send" -> {
                return producer(name).send(request);
            }
            default -> throw new IllegalArgumentException("unknown verb " + request.verb());
        }
        return List.of();
    }

    private Producer producer(String name) {
        return (Producer) clients.get(name);
    }
}
