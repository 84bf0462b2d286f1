import jakarta.jms.Connection;
import jakarta.jms.JMSException;
import java.io.FileInputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSslConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;

/** How to connect. The authority is a PEM file, and the identity a PKCS #12 file. */
record Access(String url, String user, String password, String authority, String identity, boolean xa) {
    private static final char[] IDENTITY_PASSWORD = "identity".toCharArray();

    Connection connect() throws JMSException, IOException, GeneralSecurityException {
        if (xa) {
            return new ActiveMQXAConnectionFactory(url).createXAConnection(user, password);
        }
        if (authority == null) {
            return new ActiveMQConnectionFactory(url).createConnection(user, password);
        }
        var factory = new ActiveMQSslConnectionFactory(url);
        factory.setKeyAndTrustManagers(identity == null ? null : keys(), trust(), null);
        return factory.createConnection(user, password);
    }

    private KeyManager[] keys() throws IOException, GeneralSecurityException {
        var store = KeyStore.getInstance("PKCS12");
        try (var file = new FileInputStream(identity)) {
            store.load(file, IDENTITY_PASSWORD);
        }
        var factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        factory.init(store, IDENTITY_PASSWORD);
        return factory.getKeyManagers();
    }

    private TrustManager[] trust() throws IOException, GeneralSecurityException {
        var store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        try (var file = new FileInputStream(authority)) {
            store.setCertificateEntry("authority", CertificateFactory.getInstance("X.509").generateCertificate(file));
        }
        var factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init(store);
        return factory.getTrustManagers();
    }
}
