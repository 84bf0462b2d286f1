import java.util.HashMap;
import java.util.Map;

/** How clients reach the broker. With an authority they speak TLS, and log in. */
record Access(String broker, String authority, String identity, String mechanism, String user, String password) {
    static Access open(String broker) {
        return new Access(broker, null, null, null, null, null);
    }

    /** A client's own settings, and those that let it in. */
    Map<String, Object> with(Map<String, Object> own) {
        var settings = new HashMap<>(own);
        settings.put("bootstrap.servers", broker);
        if (authority != null) {
            settings.put("security.protocol", mechanism == null ? "SSL" : "SASL_SSL");
            settings.put("ssl.truststore.type", "PEM");
            settings.put("ssl.truststore.location", authority);
        }
        if (identity != null) {
            settings.put("ssl.keystore.type", "PEM");
            settings.put("ssl.keystore.location", identity);
        }
        if (mechanism != null) {
            var module = mechanism.equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
            var login = "org.apache.kafka.common.security.%s required username=\"%s\" password=\"%s\";";
            settings.put("sasl.mechanism", mechanism);
            settings.put("sasl.jaas.config", login.formatted(module, user, password));
        }
        return settings;
    }
}
