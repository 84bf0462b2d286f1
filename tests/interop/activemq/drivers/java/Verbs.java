import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import jakarta.jms.XAConnection;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQTempDestination;
import org.apache.activemq.command.SessionInfo;
import org.apache.activemq.command.XATransactionId;

/** JMS's calls. A connection, session, consumer or message is known to the tests by a number. */
final class Verbs {
    private record Sender(Session session, String destination) {}

    private final AtomicLong handles = new AtomicLong();
    private final Map<Long, Object> objects = new ConcurrentHashMap<>();
    private final Map<Sender, MessageProducer> producers = new ConcurrentHashMap<>();
    private final Map<MessageConsumer, BlockingQueue<Message>> heard = new ConcurrentHashMap<>();

    static ActiveMQDestination destination(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    Object handle(Request request) throws Exception {
        var target = objects.get(request.target());
        if (request.verb().equals("connect")) {
            return keep(request.access().connect());
        } else if (request.verb().equals("close")) {
            ((AutoCloseable) target).close();
            if (target instanceof ActiveMQSession session) {
                awaitBroker(session.getConnection());
            }
        } else if (target instanceof ActiveMQConnection connection) {
            return handle(connection, request);
        } else if (target instanceof ActiveMQSession session) {
            return handle(session, request);
        } else if (target instanceof ActiveMQMessageConsumer consumer) {
            return request.verb().equals("buffered") ? consumer.getMessageSize() : receive(consumer, request);
        } else {
            ((Message) target).acknowledge();
        }
        return null;
    }

    /** Acks and the ends of sessions and browsers get no answer, so another connection's calls could overtake them. */
    private void awaitBroker(ActiveMQConnection connection) throws JMSException {
        var unused = new SessionInfo(connection.getConnectionInfo(), Long.MAX_VALUE - handles.incrementAndGet());
        connection.syncSendPacket(unused);
        connection.syncSendPacket(unused.createRemoveCommand());
    }

    private Object handle(ActiveMQConnection connection, Request request) throws Exception {
        switch (request.verb()) {
            case "start" -> connection.start();
            case "destroy" -> connection.destroyDestination(destination(request.destination()));
            case "delete" -> connection.deleteTempDestination(
                    (ActiveMQTempDestination) destination(request.destination()));
            case "begin_xa" -> beginXa((XAConnection) connection);
            case "session" -> {
                return keep(connection.createSession(request.mode() == Session.SESSION_TRANSACTED, request.mode()));
            }
            default -> throw new IllegalArgumentException("unknown verb " + request.verb());
        }
        return null;
    }

    private Object handle(ActiveMQSession session, Request request) throws Exception {
        switch (request.verb()) {
            case "commit" -> session.commit();
            case "rollback" -> session.rollback();
            case "recover" -> session.recover();
            case "knock" -> producer(session, null).send(destination(request.destination()), session.createMessage());
            case "unsubscribe" -> session.unsubscribe(request.subscription());
            default -> {
                return ask(session, request);
            }
        }
        return null;
    }

    private Object ask(ActiveMQSession session, Request request) throws Exception {
        return switch (request.verb()) {
            case "send" -> send(session, request);
            case "consumer" -> keep(consumer(session, request));
            case "browse" -> browse(session, request);
            case "temporary_queue" -> session.createTemporaryQueue().toString();
            case "temporary_topic" -> session.createTemporaryTopic().toString();
            default -> throw new IllegalArgumentException("unknown verb " + request.verb());
        };
    }

    private long keep(Object object) {
        long handle = handles.incrementAndGet();
        objects.put(handle, object);
        return handle;
    }

    private static void beginXa(XAConnection connection) throws Exception {
        var id = new XATransactionId();
        id.setGlobalTransactionId(new byte[] {1});
        id.setBranchQualifier(new byte[] {2});
        var resource = connection.createXASession().getXAResource();
        // The client does not wait for the answer to a start.
        resource.start(id, XAResource.TMNOFLAGS);
        resource.end(id, XAResource.TMSUCCESS);
    }

    /** Without a destination, it is one for any. */
    private MessageProducer producer(Session session, String to) throws JMSException {
        var sender = new Sender(session, to);
        if (!producers.containsKey(sender)) {
            producers.put(sender, session.createProducer(to == null ? null : destination(to)));
        }
        return producers.get(sender);
    }

    private List<String> send(ActiveMQSession session, Request request) throws Exception {
        var producer = producer(session, request.destination());
        var ids = new ArrayList<String>();
        for (var message : request.messages()) {
            ids.add(message.send(session, producer).getJMSMessageID());
        }
        return ids;
    }

    private MessageConsumer consumer(Session session, Request request) throws JMSException {
        var from = destination(request.destination());
        var consumer = request.subscription() == null
                ? session.createConsumer(from, request.selector(), request.noLocal())
                : session.createDurableSubscriber(
                        (Topic) from, request.subscription(), request.selector(), request.noLocal());
        if (request.listens()) {
            heard.put(consumer, new LinkedBlockingQueue<>());
            consumer.setMessageListener(heard.get(consumer)::add);
        }
        return consumer;
    }

    private List<Delivery> browse(ActiveMQSession session, Request request) throws JMSException {
        var found = new ArrayList<Delivery>();
        try (var browser = session.createBrowser((Queue) destination(request.destination()), request.selector())) {
            for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
                found.add(Delivery.of(0, (Message) messages.nextElement()));
            }
        }
        awaitBroker(session.getConnection());
        return found;
    }

    /** Up to the count, until one does not come in time. */
    private List<Delivery> receive(MessageConsumer consumer, Request request) throws Exception {
        var received = new ArrayList<Delivery>();
        while (received.size() < request.count()) {
            var message = next(consumer, request.timeout());
            if (message == null) {
                break;
            }
            received.add(Delivery.of(keep(message), message));
        }
        return received;
    }

    private Message next(MessageConsumer consumer, Long timeout) throws JMSException, InterruptedException {
        if (heard.containsKey(consumer)) {
            return heard.get(consumer).poll(timeout, TimeUnit.MILLISECONDS);
        }
        if (timeout == null) {
            return consumer.receive();
        }
        return timeout == 0 ? consumer.receiveNoWait() : consumer.receive(timeout);
    }
}
