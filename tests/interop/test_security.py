"""Stock clients log in over TLS, and are held to their ACLs and quotas. Kafka's tools set those."""

import itertools
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from contract import Access, Record
from harness import samples
from harness.broker import running
from harness.certificates import Authority
from harness.checks import assert_read_back
from harness.clients import CONFLUENT_2_6, CONFLUENT_2_14, FRANZ_GO, JAVA, KAFKA_PYTHON
from harness.driver import ClientError, Driver
from harness.group import committed
from harness.paths import BINARIES
from harness.queue import Queue
from harness.sasl import HASHES, MECHANISMS
from harness.security import (
    ADMIN,
    DESCRIBE,
    GROUP,
    PASSWORD,
    PLAIN_USER,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    acl,
    add_user,
    address_for_certificates,
    as_admin,
    grant,
    secured,
    settle,
)
from harness.tools import Tools
from harness.topic import Topic, unique
from harness.waiting import wait_until

RECORDS = samples.numbered(10)
MAIN_CLIENTS = (JAVA, CONFLUENT_2_14, FRANZ_GO)

# How each client words a refused login, and then the lack of a right to each kind of resource.
_CODES = [f"{kind}_AUTHORIZATION_FAILED" for kind in ("TOPIC", "GROUP", "TRANSACTIONAL_ID")]
_CLASSES = [f"{kind}AuthorizationException" for kind in ("Topic", "Group", "TransactionalId")]
BAD_LOGIN = {
    JAVA: "SaslAuthenticationException",
    CONFLUENT_2_14: "_AUTHENTICATION",
    FRANZ_GO: "SASL_AUTHENTICATION_FAILED",
}
NO_RIGHT = {JAVA: _CLASSES, CONFLUENT_2_14: _CODES, FRANZ_GO: _CODES}


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(broker, authority):
    with running(secured(broker.program, authority)) as started:
        yield as_admin(started, authority)


@pytest.fixture(scope="module")
def log_in(broker, authority):
    """Gives a client's driver, whose clients are then those of a user."""
    clients = (*MAIN_CLIENTS, CONFLUENT_2_6, KAFKA_PYTHON)
    drivers = {client: Driver(client, broker.address) for client in clients}

    def log_in(client, user, way="SCRAM-SHA-256", password=PASSWORD):
        trusted = str(authority.certificate)
        if way == "certificate":
            access = Access(address_for_certificates(broker), trusted, str(authority.issue(user)))
        else:
            access = Access(broker.address, trusted, None, way, user, password)
        drivers[client].log_in(access)
        return drivers[client]

    with ExitStack() as stack:
        for driver in drivers.values():
            stack.callback(driver.stop)
        yield log_in


@pytest.fixture(scope="module")
def tools(broker, authority, tmp_path_factory):
    settings = tmp_path_factory.mktemp("tools") / "admin.properties"
    settings.write_text(
        "security.protocol=SASL_SSL\n"
        "ssl.truststore.type=PEM\n"
        f"ssl.truststore.location={authority.certificate}\n"
        "sasl.mechanism=SCRAM-SHA-512\n"
        "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
        f'username="{ADMIN.user}" password="{ADMIN.password}";\n'
    )
    started = Tools(broker, settings)
    yield started
    started.stop()


@pytest.fixture
def topic(broker):
    return Topic(broker).create()


@pytest.fixture
def user(broker):
    """One without rights. A `grant` or `settle` makes sure that every node knows it."""
    return add_user(broker, unique("user")).user


def to_use(user, topic):
    return [acl(user, operation, TOPIC, topic.name) for operation in (READ, WRITE)]


def user_for(broker, way):
    if way == "certificate":
        return unique("holder")
    return add_user(broker, PLAIN_USER if way == "PLAIN" else unique("user")).user


@pytest.mark.parametrize(
    ("client", "way"),
    [
        *itertools.product(MAIN_CLIENTS, [*MECHANISMS, "certificate"]),
        *((CONFLUENT_2_6, way) for way in ("PLAIN", "certificate")),
        # Before 2.6.1, librdkafka repeats its own nonce, which Kafka 4 refuses.
        *(pytest.param(CONFLUENT_2_6, way, marks=pytest.mark.corewood_only) for way in HASHES),
    ],
    ids=str,
)
def test_writes_and_reads_in_a_group(broker, log_in, topic, client, way):
    user, group = user_for(broker, way), unique("group")
    grant(broker, *to_use(user, topic), acl(user, READ, GROUP, group))
    driver = log_in(client, user, way)

    driver.produce(topic, RECORDS)
    reading = driver.consume_in_group(topic.name, group, len(RECORDS))

    assert_read_back(reading.records, RECORDS)
    assert committed(group, topic) == [len(RECORDS)]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_old_handshake_of_kafka_python(broker, log_in, topic, mechanism):
    user = user_for(broker, mechanism)
    grant(broker, *to_use(user, topic))
    driver = log_in(KAFKA_PYTHON, user, mechanism)

    driver.produce(topic, RECORDS)

    assert_read_back(driver.consume(topic, len(RECORDS)), RECORDS)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
@pytest.mark.parametrize("client", MAIN_CLIENTS, ids=str)
def test_a_wrong_password_is_reported(broker, log_in, topic, client, mechanism):
    user = user_for(broker, mechanism)
    grant(broker, *to_use(user, topic))
    driver = log_in(client, user, mechanism, "wrong")
    # franz-go's producer and consumer only log it, and go on trying.
    attempt = driver.list_topics if client == FRANZ_GO else lambda: driver.consume(topic, 1)

    with pytest.raises(ClientError, match=BAD_LOGIN[client]):
        attempt()


@pytest.mark.parametrize("client", MAIN_CLIENTS, ids=str)
def test_a_missing_right_is_reported(broker, log_in, topic, user, client):
    to_topic, to_group, to_transaction = NO_RIGHT[client]
    group = unique("group")
    grant(broker, acl(user, DESCRIBE, TOPIC, topic.name), acl(user, READ, GROUP, group))
    driver = log_in(client, user)

    with pytest.raises(ClientError, match=to_topic):
        driver.produce(topic, RECORDS)
    with pytest.raises(ClientError, match=to_topic):
        driver.consume_in_group(topic.name, group, 1)
    grant(broker, *to_use(user, topic))
    with pytest.raises(ClientError, match=to_group):
        driver.consume_in_group(topic.name, unique("group"), 1)
    with pytest.raises(ClientError, match=to_transaction):
        driver.transact(topic, RECORDS, unique("transaction"))

    assert topic.end_offsets() == [0]


@pytest.mark.parametrize("client", MAIN_CLIENTS, ids=str)
def test_idempotence_and_transactions_need_only_write(broker, log_in, topic, user, client):
    transaction = unique("transaction")
    grant(broker, acl(user, WRITE, TOPIC, topic.name))
    driver = log_in(client, user)

    driver.produce(topic, RECORDS, idempotent=True)
    grant(broker, acl(user, WRITE, TRANSACTIONAL_ID, transaction))
    driver.transact(topic, RECORDS, transaction)

    wait_until(lambda: topic.end_offsets() == [2 * len(RECORDS) + 1], "the commit marker")
    assert all(batch.producer_id >= 0 for batch in topic.batches())


@pytest.mark.parametrize("client", [JAVA, CONFLUENT_2_14], ids=str)
def test_a_pattern_matches_only_what_the_user_may_see(broker, log_in, user, client):
    family, group = unique("family"), unique("group")
    hidden, shown = (Topic(broker, name=f"{family}-{it}").create() for it in ("hidden", "shown"))
    for topic in (hidden, shown):
        log_in(FRANZ_GO, ADMIN.user).produce(topic, RECORDS)
    grant(broker, acl(user, READ, TOPIC, shown.name), acl(user, READ, GROUP, group))

    reading = log_in(client, user).consume_in_group(f"^{family}-.*", group, len(RECORDS))

    assert reading.topics == {shown.name}
    assert_read_back(reading.records, RECORDS)


def test_a_share_consumer_needs_only_read(broker, log_in, topic, user):
    log_in(FRANZ_GO, ADMIN.user).produce(topic, RECORDS)
    with Queue(topic, log_in(JAVA, user)) as queue:
        grant(broker, acl(user, READ, TOPIC, topic.name), acl(user, READ, GROUP, queue.name))
        worker = queue.hire()

        queue.drain([worker])

    assert_read_back([each.record for each in worker.deliveries], RECORDS)


def test_kafka_acls(broker, log_in, tools, user):
    family = unique("family")
    topic = Topic(broker, name=f"{family}-topic").create()
    driver = log_in(FRANZ_GO, user)

    def change(options):
        tools.run(f"kafka-acls {options}")
        settle(broker)

    def listed(options):
        output = tools.run(f"kafka-acls --list {options}")
        return sorted(re.findall(rf"User:{user}, host=\S+, operation=(\w+), \w+=(\w+)", output))

    def allowed(*operations):
        return [(operation, "ALLOW") for operation in operations]

    by_prefix = f"--topic {family} --resource-pattern-type prefixed"
    change(f"--add --allow-principal User:{user} --producer --topic {topic.name}")
    change(f"--add --allow-principal User:{user} --consumer --group {family} {by_prefix}")
    assert listed(f"--topic {topic.name}") == allowed("CREATE", "DESCRIBE", "WRITE")
    assert listed(by_prefix) == allowed("DESCRIBE", "READ")
    assert len(listed(f"--topic {topic.name} --resource-pattern-type match")) == 5
    assert len(listed(f"--principal User:{user}")) == 6
    driver.produce(topic, RECORDS)
    reading = driver.consume_in_group(topic.name, f"{family}-group", len(RECORDS))
    assert_read_back(reading.records, RECORDS)

    host = broker.nodes[0].host.address
    denial = f"--deny-principal User:{user} --deny-host {host} --operation Write {by_prefix}"
    change(f"--add {denial}")
    assert ("WRITE", "DENY") in listed(by_prefix)
    with pytest.raises(ClientError, match="TOPIC_AUTHORIZATION_FAILED"):
        driver.produce(topic, RECORDS)
    change(f"--remove --force {denial}")
    driver.produce(topic, RECORDS)

    change(f"--remove --force --topic {topic.name} --resource-pattern-type match")
    assert listed("") == allowed("READ")
    assert topic.name not in driver.list_topics()


def test_kafka_configs_for_credentials(broker, log_in, tools):
    user = unique("user")
    command = f"kafka-configs --entity-type users --entity-name {user}"

    def change(options):
        tools.run(f"{command} --alter {options}")
        settle(broker)

    def check_refused(mechanism, password):
        with pytest.raises(ClientError, match=BAD_LOGIN[FRANZ_GO]):
            log_in(FRANZ_GO, user, mechanism, password).list_topics()

    change("--add-config SCRAM-SHA-256=[iterations=8192,password=first]")
    change("--add-config SCRAM-SHA-512=[password=second]")
    described = set(re.findall(r"SCRAM-SHA-\d+=iterations=\d+", tools.run(f"{command} --describe")))
    assert described == {"SCRAM-SHA-256=iterations=8192", "SCRAM-SHA-512=iterations=4096"}
    assert log_in(FRANZ_GO, user, "SCRAM-SHA-256", "first").list_topics() == set()

    change("--add-config SCRAM-SHA-256=[password=third]")
    check_refused("SCRAM-SHA-256", "first")
    assert log_in(FRANZ_GO, user, "SCRAM-SHA-256", "third").list_topics() == set()

    change("--delete-config SCRAM-SHA-256")
    check_refused("SCRAM-SHA-256", "third")
    assert log_in(FRANZ_GO, user, "SCRAM-SHA-512", "second").list_topics() == set()
    assert "SCRAM-SHA-256" not in tools.run(f"{command} --describe")


@pytest.mark.parametrize(
    "entity", ["--user {0}", "--client {0}", "--user {0} --client {0}", "--user-defaults"]
)
def test_kafka_configs_for_quotas(broker, tools, entity):
    command = f"kafka-configs {entity.format(unique('payer'))}"

    def rates_after(change):
        tools.run(f"{command} --alter {change}")
        settle(broker)
        found = re.findall(r"(\w+)_byte_rate=([\d.E]+)", tools.run(f"{command} --describe"))
        return {name: float(rate) for name, rate in found}

    both = "producer_byte_rate=1000000,consumer_byte_rate=2000000"
    assert rates_after(f"--add-config {both}") == {"producer": 1e6, "consumer": 2e6}
    assert rates_after("--delete-config producer_byte_rate") == {"consumer": 2e6}
    assert rates_after("--delete-config consumer_byte_rate") == {}


@pytest.mark.corewood_only
def test_a_quota_slows_clients_and_loses_nothing(broker, log_in, tools):
    """Kafka allows a burst of ten seconds, which would make this slow."""
    # No client puts two of these into one request, or asks for two at once. The first uses up the
    # burst, and each of the next two then costs a second before the last gets its turn.
    rate, seconds_min = 600_000, 1.5
    values = random.Random(0)
    records = [Record(0, None, values.randbytes(rate), (), samples.START_MS) for _ in range(4)]
    users = {client: add_user(broker, unique("user")).user for client in MAIN_CLIENTS}
    topics = {client: Topic(broker).create() for client in MAIN_CLIENTS}
    for client, user in users.items():
        rates = f"producer_byte_rate={rate},consumer_byte_rate={rate}"
        tools.run(f"kafka-configs --user {user} --alter --add-config {rates}")
        grant(broker, *to_use(user, topics[client]), acl(user, READ, GROUP, user))

    def check(client):
        driver, began = log_in(client, users[client]), time.monotonic()
        driver.produce(topics[client], records, idempotent=True)
        written = time.monotonic()
        read = driver.consume_in_group(topics[client].name, users[client], len(records)).records

        assert written - began > seconds_min, client
        assert time.monotonic() - written > seconds_min, client
        assert_read_back(read, records)

    with ThreadPoolExecutor() as pool:
        list(pool.map(check, MAIN_CLIENTS))


def test_the_load_generator_logs_in_over_tls(broker, authority):
    def run(password):
        line = f"produce --bytes 100KB --topic {unique('perf')} --broker {broker.address}"
        command = [BINARIES / "corewood-perf", *line.split(), "--user", ADMIN.user]
        command += ["--tls-ca", authority.certificate]
        environment = {"CWCTL_PASSWORD": password}
        return subprocess.run(command, env=environment, timeout=120, check=False).returncode

    assert run(PASSWORD) == 0
    assert run("wrong") != 0
