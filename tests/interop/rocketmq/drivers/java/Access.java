import java.util.List;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/** How a client reaches the servers. */
record Access(List<String> nameServers, int refreshMs, boolean tls, String accessKey, String secretKey) {
    static final int TIMEOUT_MS = 20_000;

    RPCHook signer() {
        return accessKey == null ? null : new AclClientRPCHook(new SessionCredentials(accessKey, secretKey));
    }

    /** With a name of its own, a client shares no connection with the others. */
    void configure(ClientConfig client, String name) {
        client.setInstanceName(name);
        client.setNamesrvAddr(String.join(";", nameServers));
        client.setUseTLS(tls);
        client.setMqClientApiTimeout(TIMEOUT_MS);
        client.setPollNameServerInterval(refreshMs);
        client.setHeartbeatBrokerInterval(refreshMs);
        client.setPersistConsumerOffsetInterval(1000);
        client.setPullTimeDelayMillsWhenException(500);
    }
}
