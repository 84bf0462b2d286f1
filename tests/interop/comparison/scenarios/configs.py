"""Describing and changing the settings of topics, brokers and groups."""

from collections.abc import Mapping
from typing import Any

from comparison.peer import Peer, scenario
from comparison.workers import configure
from harness.messages import Message

TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)

FAULTY_SETTINGS: dict[str, dict[str, str | None]] = {
    "unknown setting": {"no.such.setting": "1"},
    "not a number": {"retention.ms": "soon"},
    "below the range": {"segment.bytes": "10"},
    "above the range": {"min.cleanable.dirty.ratio": "1.5"},
    "unknown choice": {"cleanup.policy": "shred"},
    "wrong case": {"compression.type": "GZIP"},
    "empty value": {"retention.ms": ""},
    "null value": {"retention.ms": None},
    "lags the wrong way round": {"min.compaction.lag.ms": "9", "max.compaction.lag.ms": "5"},
    "unsupported setting": {"preallocate": "true"},
    "unsupported value": {"min.insync.replicas": "2"},
}
GROUP_SETTINGS = {
    "share.auto.offset.reset": "by_duration:PT1H",
    "share.delivery.count.limit": "7",
    "share.isolation.level": "read_committed",
    "share.partition.max.record.locks": "500",
    "share.record.lock.duration.ms": "20000",
    "share.renew.acknowledge.enable": "false",
}
FAULTY_GROUP_SETTINGS: dict[str, dict[str, str | None]] = {
    "unknown setting": {"no.such.setting": "1"},
    "not a number": {"share.record.lock.duration.ms": "soon"},
    "unknown choice": {"share.auto.offset.reset": "none"},
    "negative duration": {"share.auto.offset.reset": "by_duration:-PT1H"},
    "null value": {"share.isolation.level": None},
    "no deliveries": {"share.delivery.count.limit": "0"},
    "many deliveries": {"share.delivery.count.limit": "100"},
    "short lock": {"share.record.lock.duration.ms": "100"},
    "long lock": {"share.record.lock.duration.ms": "3600000"},
    "few locks": {"share.partition.max.record.locks": "1"},
    "back-off": {"share.retry.backoff.ms": "100"},
    "internal topic for dead letters": {"errors.deadletterqueue.topic.name": "__consumer_offsets"},
    "any topic for dead letters": {"errors.deadletterqueue.topic.name": "letters"},
    "unsupported setting": {"consumer.session.timeout.ms": "50000"},
}


def entries(settings: Mapping[str, str | None], **more: Any) -> list[Message]:
    return [{"name": name, "value": value, **more} for name, value in settings.items()]


def resource(kind: int, name: str, **more: Any) -> Message:
    return {"resource_type": kind, "resource_name": name, **more}


def keep_settings(peer: Peer, case: str, kind: int, name: str, *keys: str) -> None:
    peer.settle()
    resources = [resource(kind, name, configuration_keys=keys)]
    peer.keep(case, peer.call("DescribeConfigs", resources=resources))


@scenario("DescribeConfigs")
def descriptions(peer: Peer) -> None:
    def describe(case: str, kind: int, name: str, keys: list[str] | None, **request: Any) -> None:
        peer.ask(case, resources=[resource(kind, name, configuration_keys=keys)], **request)

    topic = peer.topic("a", settings={"retention.ms": "60000"})
    describe("topic", TOPIC, topic, None)
    describe("unknown key", TOPIC, topic, ["retention.ms", "no.such.setting"])
    describe("synonyms", TOPIC, topic, ["retention.ms", "cleanup.policy"], include_synonyms=True)
    describe("documentation", TOPIC, topic, ["retention.ms"], include_documentation=True)
    describe("unknown topic", TOPIC, peer.name("missing"), None)
    describe("invalid name", TOPIC, "no spaces", None)
    describe("internal topic", TOPIC, "__consumer_offsets", ["cleanup.policy"])
    broker_keys = ["auto.create.topics.enable", "num.partitions", "message.max.bytes"]
    describe("broker", BROKER, "1", broker_keys, include_synonyms=True)
    describe("all brokers", BROKER, "", ["log.retention.bytes"])
    describe("another broker", BROKER, "7", None)
    describe("broker by name", BROKER, "first", None)
    describe("loggers", BROKER_LOGGER, "1", ["no.such.logger"])
    describe("group", GROUP, peer.name("group"), None)
    describe("nameless group", GROUP, "", None)
    describe("unknown resource type", 99, topic, None)
    peer.ask("no resources")
    answer = peer.call("DescribeConfigs", resources=[resource(TOPIC, topic, configuration_keys=[])])
    peer.keep("empty list of keys", {"lists_settings": bool(answer["results"][0]["configs"])})


@scenario("AlterConfigs", "IncrementalAlterConfigs")
def changes(peer: Peer) -> None:
    def alter(case: str, kind: int, name: str, configs: list[Message], **request: Any) -> None:
        peer.ask(case, resources=[resource(kind, name, configs=configs)], **request)

    topic = peer.topic("a", settings={"retention.ms": "60000"})
    change = entries({"segment.ms": "70000"})
    alter("change", TOPIC, topic, change)
    alter("only validate", TOPIC, topic, entries({"segment.ms": "1"}), validate_only=True)
    keep_settings(peer, "changed", TOPIC, topic, "retention.ms", "segment.ms")
    for case, settings in FAULTY_SETTINGS.items():
        alter(case, TOPIC, topic, entries(settings))
    alter("spaces around a value", TOPIC, topic, entries({"segment.ms": " 80000 "}))
    keep_settings(peer, "trimmed", TOPIC, topic, "segment.ms")
    alter("setting twice", TOPIC, topic, change + change)
    alter("no settings", TOPIC, topic, [])
    # Kafka never answers the older request if it names a resource twice.
    if peer.api == "IncrementalAlterConfigs":
        peer.ask("topic twice", resources=[resource(TOPIC, topic, configs=change)] * 2)
    alter("unknown topic", TOPIC, peer.name("missing"), change)
    alter("invalid name", TOPIC, "no spaces", change)
    alter("no name", TOPIC, "", change)
    alter("internal topic", TOPIC, "__consumer_offsets", change, validate_only=True)
    alter("unknown resource type", 99, topic, change)

    for case, name, setting in (
        ("broker", "1", {"log.retention.ms": "60000"}),
        ("another broker", "7", {"log.retention.ms": "60000"}),
        ("broker by name", "first", {"log.retention.ms": "60000"}),
        ("broker's read-only setting", "1", {"auto.create.topics.enable": "false"}),
        ("broker's unknown setting", "1", {"no.such.setting": "1"}),
        ("broker's invalid value", "", {"log.retention.ms": "soon"}),
    ):
        alter(case, BROKER, name, entries(setting), validate_only=True)


@scenario("AlterConfigs", "IncrementalAlterConfigs")
def changes_of_a_group(peer: Peer) -> None:
    group = peer.name("group")

    def alter(case: str, configs: list[Message], name: str = group, **request: Any) -> None:
        peer.ask(f"group: {case}", resources=[resource(GROUP, name, configs=configs)], **request)

    alter("change", entries(GROUP_SETTINGS))
    for case, settings in FAULTY_GROUP_SETTINGS.items():
        alter(case, entries(settings), validate_only=True)
    alter("no name", entries(GROUP_SETTINGS), "")
    keep_settings(peer, "group: changed", GROUP, group, *GROUP_SETTINGS)
    if peer.api == "IncrementalAlterConfigs":
        alter("append", entries({"share.isolation.level": "more"}, config_operation=APPEND))
        alter("delete", entries({"share.isolation.level": None}, config_operation=DELETE))
    else:
        alter("replace", entries({"share.isolation.level": "read_committed"}))
    keep_settings(peer, "group: changed again", GROUP, group, *GROUP_SETTINGS)


@scenario("IncrementalAlterConfigs")
def operations(peer: Peer) -> None:
    topic = peer.topic("a", settings={"retention.ms": "60000"})

    def alter(case: str, operation: int, key: str, value: str | None, **target: Any) -> None:
        configs = entries({key: value}, config_operation=operation)
        peer.ask(case, resources=[resource(TOPIC, topic, configs=configs) | target])

    for case, operation, value in (
        ("append", APPEND, "compact"),
        ("append again", APPEND, "compact"),
        ("subtract", SUBTRACT, "delete"),
        ("subtract the last", SUBTRACT, "compact"),
        ("delete", DELETE, None),
    ):
        alter(case, operation, "cleanup.policy", value)
        keep_settings(peer, f"after {case}", TOPIC, topic, "cleanup.policy")
    alter("append to a number", APPEND, "retention.ms", "1")
    alter("append an unknown choice", APPEND, "cleanup.policy", "shred")
    alter("delete what is not set", DELETE, "segment.ms", None)
    alter("delete an unknown setting", DELETE, "no.such.setting", None)
    alter("unknown operation", 9, "retention.ms", "1")

    layers = {"all brokers": "", "this broker": "1"}
    for size, (case, name) in enumerate(layers.items(), start=10**12):
        alter(f"set for {case}", SET, "log.retention.bytes", str(size), **resource(BROKER, name))
        keep_settings(peer, f"{case} has it", BROKER, name, "log.retention.bytes")
        keep_settings(peer, f"topic inherits from {case}", TOPIC, topic, "retention.bytes")
    for case, name in layers.items():
        alter(f"delete for {case}", DELETE, "log.retention.bytes", None, **resource(BROKER, name))
    keep_settings(peer, "topic inherits no more", TOPIC, topic, "retention.bytes")


@scenario("ListConfigResources")
def resources(peer: Peer) -> None:
    configure(peer, GROUP_SETTINGS)
    peer.topic("a")
    peer.settle()
    for case, kinds in {"topics": [TOPIC], "groups": [GROUP], "all kinds": []}.items():
        answer = peer.call("ListConfigResources", resource_types=kinds)
        peer.keep(case, peer.only_ours(answer, "config_resources", "resource_name"))
    peer.ask("brokers", resource_types=[BROKER])
    peer.ask("loggers", resource_types=[BROKER_LOGGER])
    peer.ask("client metrics", resource_types=[CLIENT_METRICS])
    peer.ask("unknown resource type", resource_types=[99])
