import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.concurrent.Executors;

/** Answers each line of JSON with one that has its id. Requests run side by side. */
public final class Driver {
    private static final ObjectMapper JSON =
            new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);

    private Driver() {}

    public static void main(String[] arguments) {
        var verbs = new Verbs();
        var threads = Executors.newCachedThreadPool();
        try (var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                var request = JSON.readValue(line, Request.class);
                threads.execute(() -> answer(verbs, request));
            }
        } catch (IOException error) {
            error.printStackTrace();
        }
        // The clients' threads would keep it alive.
        Runtime.getRuntime().halt(0);
    }

    private static void answer(Verbs verbs, Request request) {
        var reply = new HashMap<String, Object>();
        reply.put("id", request.id());
        try {
            reply.put("result", verbs.handle(request));
        } catch (Exception | LinkageError error) {
            var text = new StringBuilder();
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                text.append(cause).append('\n');
            }
            reply.put("error", text.toString());
        }
        System.out.writeBytes((JSON.valueToTree(reply) + "\n").getBytes(StandardCharsets.UTF_8));
        System.out.flush();
    }
}
