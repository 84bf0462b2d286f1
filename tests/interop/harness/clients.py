"""The clients under test: how to start each one's driver, and what each can do."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from contract import Record
from harness.paths import CACHE, INTEROP


def _unchanged(record: Record) -> Record:
    return record


@dataclass(frozen=True)
class Client:
    name: str
    command: tuple[str, ...]
    manages_topics: bool = True
    has_idempotence: bool = True
    idempotent_by_default: bool = False
    mixes_headers: bool = True
    """Whether the records of one batch can have different headers."""
    nearest_record: Callable[[Record], Record] = _unchanged
    """The closest thing to a record that the client can write."""

    def __str__(self) -> str:
        return self.name

    def writable(self, records: Iterable[Record]) -> list[Record]:
        return [self.nearest_record(record) for record in records]


def _without_null_headers(record: Record) -> Record:
    return record._replace(headers=tuple((key, value or b"") for key, value in record.headers))


def _nearest_for_kcat(record: Record) -> Record:
    """kcat cannot set a time, takes headers once for all input, and has one switch for nulls."""
    if {record.key, record.value} == {None, b""}:
        record = record._replace(key=b"key")
    headers = (("text", "größe".encode()), ("empty", b""), ("null", None))
    return record._replace(headers=headers, timestamp=None)


def _nearest_for_kafka_python(record: Record) -> Record:
    """kafka-python refuses null header values, and records with neither key nor value."""
    if record.key is None and record.value is None:
        record = record._replace(key=b"key")
    return _without_null_headers(record)


def _python(script: str, venv: str | None = None) -> tuple[str, ...]:
    interpreter = f"{CACHE}/{venv}/bin/python" if venv else sys.executable
    return (interpreter, f"{INTEROP}/drivers/python/{script}")


def java(main_class: str, libraries: str = "java-libraries") -> tuple[str, ...]:
    """The command for a class in drivers/java, with the options that start a JVM soonest."""
    return (
        *("java", "-Xmx512M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        f"--class-path={CACHE}/java:{CACHE}/{libraries}/*",
        main_class,
    )


JAVA = Client("java", java("Driver"), idempotent_by_default=True)
KCAT = Client(
    "kcat",
    _python("kcat_driver.py"),
    manages_topics=False,
    mixes_headers=False,
    nearest_record=_nearest_for_kcat,
)
CONFLUENT_2_14 = Client(
    "confluent-2.14", _python("confluent_kafka_driver.py", venv="confluent-kafka-2.14")
)
CONFLUENT_2_6 = Client(
    "confluent-2.6", _python("confluent_kafka_driver.py", venv="confluent-kafka-2.6")
)
KAFKA_PYTHON = Client(
    "kafka-python",
    _python("kafka_python_driver.py", venv="kafka-python"),
    has_idempotence=False,
    nearest_record=_nearest_for_kafka_python,
)
FRANZ_GO = Client("franz-go", (f"{CACHE}/franz-go/driver",), idempotent_by_default=True)
KAFKAJS = Client(
    "kafkajs",
    ("node", f"{CACHE}/kafkajs/driver.mjs"),
    nearest_record=_without_null_headers,
)

CLIENTS = (JAVA, KCAT, CONFLUENT_2_14, CONFLUENT_2_6, KAFKA_PYTHON, FRANZ_GO, KAFKAJS)

# Those whose driver can join a group, and of them those with cooperative and static membership.
MEMBERS = (JAVA, CONFLUENT_2_14, FRANZ_GO, KAFKAJS)
MODERN_MEMBERS = (JAVA, CONFLUENT_2_14, FRANZ_GO)
