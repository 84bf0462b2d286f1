"""Brokers that want a login and obey ACLs, and their users and rules."""

import copy
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness import wire
from harness.broker import Broker, Node, Program, secret_file
from harness.certificates import Authority
from harness.messages import Message
from harness.sasl import HASHES, MECHANISMS, Login, salted
from harness.topic import unique
from harness.waiting import wait_until

ANY, MATCH = 1, 2
TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = range(2, 6)
LITERAL, PREFIXED = 3, 4
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE = range(2, 9)
DENY, ALLOW = 2, 3
CLUSTER_NAME = "kafka-cluster"

SCRAM_CODES = {mechanism: code for code, mechanism in enumerate(HASHES, 1)}
ITERATIONS = 4096

PASSWORD = secrets.token_hex(16)
ADMIN = Login("admin", PASSWORD)
PLAIN_USER = "plain"
"""Beside the admin, the only one who can use PLAIN with Kafka, whose list of those is a setting."""


def secured(program: Program, authority: Authority | None = None) -> Program:
    """With an authority it speaks TLS, and also takes certificates in place of passwords."""
    options = _kafka_options if program.name == "kafka" else _corewood_options

    def command(node: Node, nodes: Sequence[Node]) -> list[str]:
        words = [*program.command(node, nodes), *options(node, authority)]
        if program.name != "kafka" and len(nodes) > 1:
            words += ["--cluster-secret-file", secret_file(node, PASSWORD), "--cluster-encrypt"]
        return words

    return replace(program, command=command)


def _corewood_options(node: Node, authority: Authority | None) -> list[str]:
    words = ["--admin-password-file", secret_file(node, PASSWORD)]
    if authority is None:
        return [*words, "--auth", "password"]
    identity = str(authority.issue(f"node-{node.id}"))
    words += ["--auth", "password,certificate", "--tls-client-ca", str(authority.certificate)]
    return [*words, "--tls-cert", identity, "--tls-key", identity]


def _kafka_options(node: Node, authority: Authority | None) -> list[str]:
    """Its first listener stays open, and whoever uses that may do anything."""
    protocol = "SASL_SSL" if authority else "SASL_PLAINTEXT"
    users = "".join(f' user_{name}="{PASSWORD}"' for name in (ADMIN.user, PLAIN_USER))
    modules = dict.fromkeys(HASHES, "scram.ScramLoginModule required")
    modules["PLAIN"] = f"plain.PlainLoginModule required{users}"
    words = [
        *("--listener", f"{protocol}:{node.spare_ports[0]}"),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        f"super.users=User:ANONYMOUS;User:{ADMIN.user}",
        f"sasl.enabled.mechanisms={','.join(MECHANISMS)}",
        "connection.failed.authentication.delay.ms=0",
    ]
    for mechanism, module in modules.items():
        listener = f"listener.name.{protocol}.{mechanism}".lower()
        words.append(f"{listener}.sasl.jaas.config=org.apache.kafka.common.security.{module};")
    if authority:
        words += [
            *("--listener", f"SSL:{node.spare_ports[1]}"),
            *("ssl.keystore.type=PEM", f"ssl.keystore.location={authority.issue('kafka')}"),
            *("ssl.truststore.type=PEM", f"ssl.truststore.location={authority.certificate}"),
            "ssl.client.auth=required",
            "ssl.principal.mapping.rules=RULE:^CN=([^,]*).*$/$1/",
        ]
    return words


def as_admin(broker: Broker, authority: Authority | None = None) -> Broker:
    """A secured broker, as the harness sees it when it logs in as the super user."""
    is_kafka = broker.program.name == "kafka"
    if is_kafka:
        add_user(broker, ADMIN.user)
        settle(broker)
    view = copy.copy(broker)
    view.nodes = [
        replace(
            node,
            port=node.spare_ports[0] if is_kafka else node.port,
            login=ADMIN,
            authority=authority.certificate if authority else None,
        )
        for node in broker.nodes
    ]
    view.address = view.nodes[0].address
    return view


def address_for_certificates(broker: Broker) -> str:
    node = broker.nodes[0]
    is_kafka = broker.program.name == "kafka"
    return replace(node, port=node.spare_ports[1]).address if is_kafka else node.address


def credential(user: str, mechanism: str, iterations: int = ITERATIONS) -> Message:
    salt = b"salt of " + mechanism.encode()
    return {
        "name": user,
        "mechanism": SCRAM_CODES[mechanism],
        "iterations": iterations,
        "salt": salt,
        "salted_password": salted(PASSWORD, mechanism, salt, iterations),
    }


def add_user(broker: Broker, user: str, mechanisms: Iterable[str] = HASHES) -> Login:
    # A request may name a user only once.
    for mechanism in mechanisms:
        upsertions = [credential(user, mechanism)]
        answer = wire.call(broker, "AlterUserScramCredentials", 0, upsertions=upsertions)
        wire.checked(answer["results"][0])
    return Login(user, PASSWORD)


def acl(user: str, operation: int, kind: int, name: str, pattern: int = LITERAL) -> Message:
    resource = {"resource_type": kind, "resource_name": name, "resource_pattern_type": pattern}
    rule = {"host": "*", "operation": operation, "permission_type": ALLOW}
    return resource | rule | {"principal": f"User:{user}"}


def acl_filter(**narrowed: object) -> Message:
    names = ("resource_name_filter", "principal_filter", "host_filter")
    codes = ("resource_type_filter", "pattern_type_filter", "operation", "permission_type")
    return dict.fromkeys(names) | dict.fromkeys(codes, ANY) | narrowed


def grant(broker: Broker, *acls: Message) -> None:
    """Returns once every node obeys them, and all earlier changes of users, ACLs and quotas."""
    mark = acl(unique("mark"), DESCRIBE, GROUP, "mark")
    for creations in filter(None, (acls, [mark])):
        for result in wire.call(broker, "CreateAcls", 3, creations=creations)["results"]:
            wire.checked(result)

    wanted = acl_filter(principal_filter=mark["principal"])

    def is_known() -> bool:
        return all(wire.call(it, "DescribeAcls", 3, **wanted)["resources"] for it in broker.nodes)

    wait_until(is_known, "every node to know the ACLs")


def settle(broker: Broker) -> None:
    """Waits until every node obeys all changes of users, ACLs and quotas."""
    grant(broker)
