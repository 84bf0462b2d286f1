"""Drives confluent-kafka, the Python binding of librdkafka."""

import sys
import threading
import time
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from contract import FETCH_WAIT_MS, TIMEOUT_SECONDS, Access, Json, Record, report, serve

HEARTBEAT_MS = 500
COMMIT_MS = 100


class Verbs:
    def __init__(self, broker: str) -> None:
        self._settings: dict[str, Any] = {"bootstrap.servers": broker}

    def log_in(self, access: Json) -> None:
        given = Access(**access)
        settings = {
            "bootstrap.servers": given.broker,
            "security.protocol": "sasl_ssl" if given.mechanism else "ssl",
            "ssl.ca.location": given.authority,
            "ssl.certificate.location": given.identity,
            "ssl.key.location": given.identity,
            "sasl.mechanism": given.mechanism,
            "sasl.username": given.user,
            "sasl.password": given.password,
            "error_cb": _give_up_if_refused,
        }
        self._settings = {name: value for name, value in settings.items() if value}

    def produce(
        self, topic: str, codec: str, acks: int, idempotent: bool, records: list[Json]
    ) -> None:
        settings = {"compression.type": codec, "acks": acks, "enable.idempotence": idempotent}
        _write(Producer(self._settings | settings), topic, records)

    def transact(self, topic: str, transaction: str, records: list[Json]) -> None:
        producer = Producer(self._settings | {"transactional.id": transaction})
        producer.list_topics(topic, TIMEOUT_SECONDS)
        producer.init_transactions(TIMEOUT_SECONDS)
        producer.begin_transaction()
        _write(producer, topic, records)
        producer.commit_transaction(TIMEOUT_SECONDS)

    def consume(self, topic: str, partitions: int, offset: int, count: int) -> list[Json]:
        with closing(self._consumer()) as consumer:
            consumer.assign([TopicPartition(topic, index, offset) for index in range(partitions)])
            return _read(consumer, count)

    def consume_in_group(self, topic: str, group: str, count: int) -> Json:
        settings = {
            "group.id": group,
            "group.protocol": "consumer" if topic.startswith("^") else "classic",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": FETCH_WAIT_MS,
        }
        with closing(Consumer(self._settings | settings)) as consumer:
            consumer.subscribe([topic])
            records = _read(consumer, count)
            consumer.commit(asynchronous=False)
            return {"records": records, "topics": [each.topic for each in consumer.assignment()]}

    def join(
        self,
        topic: str,
        group: str,
        instance: str | None,
        cooperative: bool,
        commits: bool,
        session_ms: int | None,
    ) -> None:
        classic = {
            "partition.assignment.strategy": "cooperative-sticky" if cooperative else "roundrobin",
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": HEARTBEAT_MS,
        }
        settings = {
            "group.id": group,
            "group.instance.id": instance,
            **(classic if session_ms else {"group.protocol": "consumer"}),
            "enable.auto.commit": commits,
            "auto.commit.interval.ms": COMMIT_MS,
            "auto.offset.reset": "earliest",
            "reconnect.backoff.max.ms": 1000,
        }
        waiting_for_input = threading.Thread(target=sys.stdin.read, daemon=True)
        waiting_for_input.start()
        with closing(Consumer(self._settings | settings)) as consumer:
            consumer.subscribe(
                [topic],
                on_assign=lambda _, moved: report(assigned=[each.partition for each in moved]),
                on_revoke=lambda _, moved: report(revoked=[each.partition for each in moved]),
            )
            while waiting_for_input.is_alive():
                if (message := consumer.poll(0.1)) is not None:
                    report(read=_record(message).to_json())

    def offset_for_time(self, topic: str, partition: int, timestamp: int) -> int | None:
        with closing(self._consumer()) as consumer:
            query = TopicPartition(topic, partition, timestamp)
            (found,) = consumer.offsets_for_times([query], TIMEOUT_SECONDS)
        if found.error is not None:
            raise KafkaException(found.error)
        return None if found.offset == -1 else found.offset

    def create_topic(self, topic: str, partitions: int) -> None:
        admin = AdminClient(self._settings)
        admin.create_topics([NewTopic(topic, partitions)])[topic].result(TIMEOUT_SECONDS)

    def delete_topic(self, topic: str) -> None:
        admin = AdminClient(self._settings)
        admin.delete_topics([topic])[topic].result(TIMEOUT_SECONDS)

    def list_topics(self) -> list[str]:
        return list(AdminClient(self._settings).list_topics(timeout=TIMEOUT_SECONDS).topics)

    def count_partitions(self, topic: str) -> int:
        metadata = AdminClient(self._settings).list_topics(topic, TIMEOUT_SECONDS)
        return len(metadata.topics[topic].partitions)

    def _consumer(self) -> Consumer:
        return Consumer(
            self._settings
            | {
                # The binding insists on a group id, but assigned partitions never join the group.
                "group.id": "unused",
                "enable.auto.commit": False,
                "auto.offset.reset": "error",
                "check.crcs": True,
                "fetch.wait.max.ms": FETCH_WAIT_MS,
            }
        )


def _give_up_if_refused(error: Any) -> None:
    """librdkafka only reports a failed login, and would try again for ever."""
    if error.name() == "_AUTHENTICATION":
        raise KafkaException(error)


def _write(producer: Producer, topic: str, records: list[Json]) -> None:
    errors: list[KafkaError] = []

    def on_delivery(error: KafkaError | None, _: Message) -> None:
        if error is not None:
            errors.append(error)

    for record in map(Record.from_json, records):
        producer.produce(
            topic,
            partition=record.partition,
            key=record.key,
            value=record.value,
            headers=list(record.headers),
            timestamp=record.timestamp or 0,
            on_delivery=on_delivery,
        )
    if undelivered := producer.flush(TIMEOUT_SECONDS):
        raise TimeoutError(f"{undelivered} records were not delivered")
    if errors:
        raise KafkaException(errors[0])


def _read(consumer: Consumer, count: int) -> list[Json]:
    records: list[Json] = []
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while len(records) < count and time.monotonic() < deadline:
        if (message := consumer.poll(0.1)) is not None:
            records.append(_record(message).to_json())
    return records


def _record(message: Any) -> Record:
    if message.error() is not None:
        raise KafkaException(message.error())
    return Record(
        partition=message.partition(),
        key=message.key(),
        value=message.value(),
        headers=tuple(message.headers() or ()),
        timestamp=message.timestamp()[1],
        offset=message.offset(),
    )


if __name__ == "__main__":
    serve(Verbs)
