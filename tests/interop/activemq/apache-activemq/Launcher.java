import java.io.File;
import java.security.Principal;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.security.AuthorizationEntry;
import org.apache.activemq.security.AuthorizationPlugin;
import org.apache.activemq.security.DefaultAuthorizationMap;
import org.apache.activemq.security.SimpleAuthenticationPlugin;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;
import org.apache.activemq.util.IntrospectionSupport;

/** Runs the broker in DIRECTORY, with the KEY=VALUE settings that the script `activemq` lists. */
public final class Launcher {
    private record Group(String getName) implements Principal {}

    private static final Group EVERYONE = new Group("");

    private final BrokerService broker = new BrokerService();
    private final KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
    private final PolicyEntry policy = new PolicyEntry();
    private final Map<String, String> passwords = new HashMap<>();
    private final DefaultAuthorizationMap rights = new DefaultAuthorizationMap();

    private Launcher(File directory) throws Exception {
        broker.setUseJmx(false);
        broker.setDataDirectoryFile(directory);
        broker.setSchedulerSupport(true);
        store.setDirectory(new File(directory, "kahadb"));
        broker.setPersistenceAdapter(store);
        // As in the distribution's activemq.xml.
        broker.getSystemUsage().getMemoryUsage().setPercentOfJvmHeap(70);
        policy.setPrioritizedMessages(true);
        var policies = new PolicyMap();
        policies.setDefaultEntry(policy);
        broker.setDestinationPolicy(policies);
    }

    public static void main(String[] arguments) throws Exception {
        var launcher = new Launcher(new File(arguments[0]));
        for (var setting : List.of(arguments).subList(1, arguments.length)) {
            var parts = setting.split("=", 2);
            launcher.set(parts[0], parts[1]);
        }
        launcher.run();
    }

    private void set(String key, String value) throws Exception {
        var parts = key.split("\\.", 2);
        switch (parts[0]) {
            case "connector" -> broker.addConnector(value);
            case "broker" -> setProperty(broker, parts[1], value);
            case "kahadb" -> setProperty(store, parts[1], value);
            case "policy" -> setProperty(policy, parts[1], value);
            case "user" -> passwords.put(parts[1], value);
            case "read", "write", "admin" -> allow(parts[0], new Group(parts[1]), value);
            default -> throw new IllegalArgumentException("unknown setting " + key);
        }
    }

    private static void setProperty(Object bean, String name, String value) {
        if (!IntrospectionSupport.setProperty(bean, name, value)) {
            throw new IllegalArgumentException("cannot set " + name + " to " + value);
        }
    }

    private void allow(String right, Group group, String destination) {
        var entry = new AuthorizationEntry();
        entry.setDestination(ActiveMQDestination.createDestination(destination, ActiveMQDestination.QUEUE_TYPE));
        switch (right) {
            case "read" -> entry.setReadACLs(Set.of(group));
            case "write" -> entry.setWriteACLs(Set.of(group));
            default -> entry.setAdminACLs(Set.of(group));
        }
        rights.put(entry.getDestination(), entry);
    }

    private void demandLogins() {
        for (var right : List.of("read", "write", "admin")) {
            allow(right, EVERYONE, "topic://ActiveMQ.Advisory.>");
        }
        var groups = new HashMap<String, Set<Principal>>();
        passwords.keySet().forEach(user -> groups.put(user, Set.of(new Group(user), EVERYONE)));
        var logins = new SimpleAuthenticationPlugin();
        logins.setUserPasswords(passwords);
        logins.setUserGroups(groups);
        broker.setPlugins(new BrokerPlugin[] {logins, new AuthorizationPlugin(rights)});
    }

    private void run() throws Exception {
        if (!passwords.isEmpty()) {
            demandLogins();
        }
        broker.start();
        System.out.println("ActiveMQ is ready");
        broker.waitUntilStopped();
    }
}
