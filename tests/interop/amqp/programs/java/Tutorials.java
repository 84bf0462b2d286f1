import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DeliverCallback;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** {@code Tutorials PREFIX URL...}: the patterns of RabbitMQ's tutorials. See the README. */
final class Tutorials {
  private static final String END = "end";
  private static final BasicProperties PERSISTENT = MessageProperties.PERSISTENT_TEXT_PLAIN;

  private record Subscriber(String name, String... patterns) {}

  private final String prefix;
  private final List<String> urls;
  private int connections;

  private Tutorials(List<String> arguments) {
    prefix = arguments.get(0);
    urls = arguments.subList(1, arguments.size());
  }

  public static void main(String[] arguments) {
    // The connections' threads would keep the process alive.
    try {
      new Tutorials(List.of(arguments)).run();
      System.exit(0);
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private void run() throws Exception {
    workQueue();
    broadcast("fanout", List.of(new Subscriber("first"), new Subscriber("second")), "one two");
    broadcast(
        "direct",
        List.of(new Subscriber("errors", "error"), new Subscriber("all", "info", "error")),
        "info debug error");
    broadcast(
        "topic",
        List.of(
            new Subscriber("kernel", "kernel.#"), new Subscriber("urgent", "*.error", "kernel.*")),
        "kernel.error cron.error cron.info kernel.disk.error");
    rpc();
    confirms();
  }

  private void workQueue() throws Exception {
    Channel boss = connect();
    String queue = declare(boss, "tasks");
    for (int number = 0; number < 4; number++) {
      boss.basicPublish("", queue, PERSISTENT, bytes("task-" + number));
    }

    Channel slow = connect();
    slow.basicQos(1);
    System.out.println("work slow " + text(consume(slow, declare(slow, "tasks"), false).take()));
    Channel quick = connect();
    quick.basicQos(1);
    var tasks = consume(quick, declare(quick, "tasks"), false);
    for (int done = 1; done <= 4; done++) {
      Delivery task = tasks.take();
      String mark = task.getEnvelope().isRedeliver() ? "*" : "";
      System.out.println("work quick " + text(task) + mark);
      quick.basicAck(task.getEnvelope().getDeliveryTag(), false);
      if (done == 3) {
        slow.getConnection().close();
      }
    }
  }

  private void broadcast(String kind, List<Subscriber> subscribers, String keys) throws Exception {
    String exchange = prefix + "-" + kind;
    var inboxes = new ArrayList<BlockingQueue<Delivery>>();
    for (Subscriber subscriber : subscribers) {
      Channel channel = connect();
      channel.exchangeDeclare(exchange, kind);
      String queue = channel.queueDeclare().getQueue();
      for (String pattern : subscriber.patterns()) {
        channel.queueBind(queue, exchange, pattern);
      }
      channel.queueBind(queue, exchange, END);
      inboxes.add(consume(channel, queue, true));
    }

    Channel publisher = connect();
    publisher.exchangeDeclare(exchange, kind);
    for (String key : (keys + " " + END).split(" ")) {
      publisher.basicPublish(exchange, key, null, bytes(key));
    }

    for (Subscriber subscriber : subscribers) {
      var inbox = inboxes.remove(0);
      for (String body = text(inbox.take()); !body.equals(END); body = text(inbox.take())) {
        System.out.println(kind + " " + subscriber.name() + " " + body);
      }
    }
  }

  private void rpc() throws Exception {
    Channel server = connect();
    String queue = declare(server, "rpc");
    server.queuePurge(queue);
    server.basicQos(1);
    DeliverCallback answer =
        (tag, request) -> {
          BasicProperties asked = request.getProperties();
          var reply = new BasicProperties.Builder().correlationId(asked.getCorrelationId()).build();
          int number = Integer.parseInt(text(request));
          server.basicPublish("", asked.getReplyTo(), reply, bytes(number * number));
          server.basicAck(request.getEnvelope().getDeliveryTag(), false);
        };
    server.basicConsume(queue, false, answer, tag -> {});

    Channel client = connect();
    String callback = client.queueDeclare().getQueue();
    var replies = consume(client, callback, true);
    for (int number : List.of(3, 12)) {
      String id = UUID.randomUUID().toString();
      var request = new BasicProperties.Builder().correlationId(id).replyTo(callback).build();
      client.basicPublish("", queue, request, bytes(number));
      Delivery reply = replies.take();
      while (!id.equals(reply.getProperties().getCorrelationId())) {
        reply = replies.take();
      }
      System.out.println("rpc " + number + " " + text(reply));
    }
  }

  private void confirms() throws Exception {
    Channel channel = connect();
    String queue = declare(channel, "confirms");
    channel.confirmSelect();
    for (int sent = 0; sent < 10; sent++) {
      channel.basicPublish("", queue, PERSISTENT, bytes("alone"));
      channel.waitForConfirmsOrDie();
    }
    System.out.println("confirms alone " + channel.messageCount(queue));

    for (int sent = 0; sent < 500; sent++) {
      channel.basicPublish("", queue, PERSISTENT, bytes("streamed"));
    }
    channel.waitForConfirmsOrDie();
    System.out.println("confirms streamed " + channel.messageCount(queue));
  }

  private Channel connect() throws Exception {
    var factory = new ConnectionFactory();
    factory.setUri(urls.get(connections++ % urls.size()));
    return factory.newConnection().createChannel();
  }

  private String declare(Channel channel, String name) throws IOException {
    return channel.queueDeclare(prefix + "-" + name, true, false, false, null).getQueue();
  }

  private static BlockingQueue<Delivery> consume(Channel channel, String queue, boolean autoAck)
      throws IOException {
    var inbox = new LinkedBlockingQueue<Delivery>();
    channel.basicConsume(queue, autoAck, (tag, delivery) -> inbox.add(delivery), tag -> {});
    return inbox;
  }

  private static byte[] bytes(Object body) {
    return body.toString().getBytes(UTF_8);
  }

  private static String text(Delivery delivery) {
    return new String(delivery.getBody(), UTF_8);
  }
}
