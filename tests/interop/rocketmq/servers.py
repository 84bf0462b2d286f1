"""The servers under test: Corewood with its RocketMQ listener, and Apache RocketMQ."""

import itertools
import signal
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from harness import messages, monitoring, wire
from harness.broker import (
    COREWOOD,
    START_SECONDS,
    Broker,
    Host,
    Node,
    Program,
    running,
    secret_file,
)
from harness.certificates import Authority
from harness.paths import BINARIES, INTEROP
from harness.security import ADMIN, PASSWORD, as_admin
from harness.tools import run
from harness.topic import Topic
from harness.waiting import wait_until
from rocketmq import remoting

LOCK_SECONDS = 10
"""On a shared server. Clients renew their locks every second."""

# Servers start and die side by side. On one address, one could take the ports of another.
_PRIVATE_HOSTS = map("127.0.1.{}".format, itertools.count(1))

_KAFKA_APIS = (
    *("CreateTopics", "Metadata", "ListOffsets", "FindCoordinator"),
    *("SaslHandshake", "SaslAuthenticate", "AlterUserScramCredentials"),
    *("CreateAcls", "DescribeAcls"),
)


def load_kafka_definitions() -> None:
    """Otherwise every thread would search Kafka's jar for each of them, and all at once."""
    messages.layout("RequestHeader", 1)
    messages.layout("ResponseHeader", 1)
    for api, kind in itertools.product(_KAFKA_APIS, ("Request", "Response")):
        messages.layout(api + kind, 0)


def _is_open(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, int(port))) == 0


class Server:
    """Corewood. With an authority, it speaks TLS and wants access keys."""

    is_reference = False

    def __init__(self, broker: Broker, authority: Authority | None = None) -> None:
        self.broker = broker
        self.authority = authority
        self.kafka = as_admin(broker, authority) if authority else broker
        """For the harness's Kafka requests."""
        self.name_servers = [self.address(node) for node in broker.nodes]

    @staticmethod
    def address(node: Node) -> str:
        return f"{node.host.address}:{node.spare_ports[1]}"

    def wait_until_ready(self) -> None:
        def is_whole() -> bool:
            self.broker.check_running()
            if not all(map(_is_open, self.name_servers)):
                return False
            views = [wire.call(node, "Metadata", 12, topics=[]) for node in self.kafka.nodes]
            return all(len(view["brokers"]) == len(views) for view in views)

        wait_until(is_whole, "every node to serve, and know the others", START_SECONDS)

    def create_topic(self, name: str, queues: int, settings: Mapping[str, str]) -> None:
        Topic(self.kafka, queues, name).create(settings)

    def prepare_group(self, group: str) -> None:
        """Corewood needs nothing."""

    def route(self, topic: str) -> list[remoting.Queue]:
        node = next(node for node in self.broker.nodes if node.is_launched)
        return remoting.route(self.address(node), topic)

    def wait_for_route(self, topic: str) -> None:
        wait_until(lambda: bool(self.route(topic)), f"a route to {topic}", START_SECONDS)

    def crash_and_restart(self) -> None:
        self.broker.kill()
        # The reference's name server outlives its broker by a moment.
        wait_until(lambda: not any(map(_is_open, self.name_servers)), "the end", START_SECONDS)
        self.broker.start()
        self.wait_until_ready()

    def cwctl(self, *words: str, stdin: str = "") -> str:
        node = self.broker.nodes[0]
        options = ["--broker", node.address, "--json"]
        if self.authority:
            options += ["--tls-ca", str(self.authority.certificate), "--user", ADMIN.user]
            options += ["--password-file", str(node.data_dir.with_suffix(".secret"))]
        return run(BINARIES / "cwctl", *options, *words, stdin=stdin).stdout


class Reference(Server):
    is_reference = True

    @staticmethod
    def address(node: Node) -> str:
        return node.address

    def wait_until_ready(self) -> None:
        self.wait_for_route("TBW102")

    def create_topic(self, name: str, queues: int, settings: Mapping[str, str]) -> None:
        fields = {"topic": name, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6}
        fields |= {"defaultTopic": "TBW102", "topicFilterType": "SINGLE_TAG", "order": "false"}
        address = self.broker.nodes[0].cluster_address
        assert remoting.call(address, remoting.CREATE_TOPIC, **fields).code == 0
        self.wait_for_route(name)

    def prepare_group(self, group: str) -> None:
        """Otherwise its consumers learn of their retry topic only with their next routes."""
        self.create_topic(f"%RETRY%{group}", 1, {})


def _corewood(nodes: int, is_private: bool, authority: Authority | None) -> Program:
    def command(node: Node, every: Sequence[Node]) -> list[str]:
        words = [*COREWOOD.command(node, every), "--rocketmq-listen", Server.address(node)]
        words += ["--http-listen", monitoring.http_address(node), "--rocketmq-check-interval", "1s"]
        if not is_private:
            words += ["--rocketmq-lock-time", f"{LOCK_SECONDS}s"]
        if authority:
            identity, secret = str(authority.issue(f"node-{node.id}")), secret_file(node, PASSWORD)
            words += ["--auth", "password,access-key", "--admin-password-file", secret]
            words += ["--tls-cert", identity, "--tls-key", identity, "--login-timeout", "2m"]
            if nodes > 1:
                words += ["--cluster-secret-file", secret]
        return words

    host = Host(next(_PRIVATE_HOSTS)) if is_private else Host()
    return replace(COREWOOD, command=command, hosts=(host,) * nodes)


def _reference(node: Node, _: Sequence[Node]) -> list[str]:
    java = f"-XX:TieredStopAtLevel=1 -Drocketmq.broker.rebalance.lockMaxLiveTime={LOCK_SECONDS}000"
    return [
        *("env", f"JAVA_TOOL_OPTIONS={java}", str(INTEROP / "rocketmq" / "reference"), "start"),
        *("--data-dir", str(node.data_dir), "--sync-flush"),
        *("--port", str(node.port), "--broker-port", str(node.cluster_port)),
        *("transactionCheckInterval=1000", "transactionTimeOut=1000", "transactionCheckMax=1000"),
        *("waitTimeMillsInSendQueue=20000", "osPageCacheBusyTimeOutMills=20000"),
        *("mappedFileSizeCommitLog=67108864", "maxHashSlotNum=50000", "maxIndexNum=200000"),
    ]


@contextmanager
def serving(
    nodes: int, is_reference: bool, is_private: bool = False, authority: Authority | None = None
) -> Iterator[Server]:
    """A private one is for a single test, which may kill it."""
    if is_reference:
        program = Program("rocketmq", _reference, status_after_sigterm=128 + signal.SIGTERM)
    else:
        program = _corewood(nodes, is_private, authority)
    with running(program) as broker:
        server = Reference(broker) if is_reference else Server(broker, authority)
        server.wait_until_ready()
        yield server
        if is_private:
            for node in broker.nodes:
                if node.is_launched:
                    node.check_running()
            broker.kill()
