import jakarta.jms.BytesMessage;
import jakarta.jms.JMSException;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.MessageEOFException;
import jakarta.jms.ObjectMessage;
import jakarta.jms.StreamMessage;
import jakarta.jms.TextMessage;
import java.io.Serializable;
import java.net.MalformedURLException;
import java.net.URI;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import org.apache.activemq.ActiveMQSession;

/** A map's values are each name and then its value. Other kinds but a stream have at most one. */
record Body(String kind, List<Value> values) {
    static Body of(Message message) throws JMSException {
        var values = new ArrayList<Object>();
        var kind = "none";
        if (message instanceof TextMessage text) {
            kind = "text";
            values.add(text.getText());
        } else if (message instanceof BytesMessage bytes) {
            kind = "bytes";
            var all = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(all);
            values.add(all);
        } else if (message instanceof ObjectMessage object) {
            kind = "object";
            values.add(object.getObject());
        } else if (message instanceof MapMessage map) {
            kind = "map";
            for (Enumeration<?> names = map.getMapNames(); names.hasMoreElements(); ) {
                var name = (String) names.nextElement();
                values.add(name);
                values.add(map.getObject(name));
            }
        } else if (message instanceof StreamMessage stream) {
            kind = "stream";
            try {
                while (true) {
                    values.add(stream.readObject());
                }
            } catch (MessageEOFException end) {
                // A stream has no other way to tell its length.
            }
        }
        return new Body(kind, values.stream().map(Value::of).toList());
    }

    Message build(ActiveMQSession session) throws JMSException, MalformedURLException {
        var parts = values.stream().map(Value::parse).toList();
        return switch (kind) {
            case "none" -> session.createMessage();
            case "text" -> session.createTextMessage((String) parts.get(0));
            case "object" -> session.createObjectMessage((Serializable) parts.get(0));
            case "blob" -> session.createBlobMessage(URI.create((String) parts.get(0)).toURL());
            case "bytes" -> {
                var message = session.createBytesMessage();
                message.writeBytes((byte[]) parts.get(0));
                yield message;
            }
            case "map" -> {
                var message = session.createMapMessage();
                for (int index = 0; index < parts.size(); index += 2) {
                    message.setObject((String) parts.get(index), parts.get(index + 1));
                }
                yield message;
            }
            case "stream" -> {
                var message = session.createStreamMessage();
                for (var part : parts) {
                    message.writeObject(part);
                }
                yield message;
            }
            default -> throw new IllegalArgumentException("unknown kind of body " + kind);
        };
    }
}
