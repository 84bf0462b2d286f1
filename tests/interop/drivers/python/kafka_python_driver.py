"""Drives kafka-python, which speaks old protocol versions and guesses the broker's release."""

import time
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import NewTopic
from kafka.consumer.fetcher import ConsumerRecord

from contract import FETCH_WAIT_MS, TIMEOUT_SECONDS, Access, Json, Record, serve


class Verbs:
    def __init__(self, broker: str) -> None:
        self._settings: Json = {"bootstrap_servers": broker}

    def log_in(self, access: Json) -> None:
        given = Access(**access)
        self._settings = {
            "bootstrap_servers": given.broker,
            "security_protocol": "SASL_SSL" if given.mechanism else "SSL",
            "ssl_cafile": given.authority,
            "ssl_certfile": given.identity,
            "ssl_keyfile": given.identity,
            "sasl_mechanism": given.mechanism,
            "sasl_plain_username": given.user,
            "sasl_plain_password": given.password,
        }

    def produce(
        self, topic: str, codec: str, acks: int, idempotent: bool, records: list[Json]
    ) -> None:
        if idempotent:
            raise ValueError("kafka-python has no idempotent producer")
        producer = KafkaProducer(
            **self._settings,
            compression_type=None if codec == "none" else codec,
            acks=acks,
            max_block_ms=TIMEOUT_SECONDS * 1000,
        )
        try:
            deliveries = [
                producer.send(
                    topic,
                    partition=record.partition,
                    key=record.key,
                    value=record.value,
                    headers=list(record.headers),
                    timestamp_ms=record.timestamp,
                )
                for record in map(Record.from_json, records)
            ]
            producer.flush(TIMEOUT_SECONDS)
            for delivery in deliveries:
                delivery.get(TIMEOUT_SECONDS)
        finally:
            producer.close(TIMEOUT_SECONDS)

    def consume(self, topic: str, partitions: int, offset: int, count: int) -> list[Json]:
        records: list[Json] = []
        assignment = [TopicPartition(topic, index) for index in range(partitions)]
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with closing(self._consumer()) as consumer:
            consumer.assign(assignment)
            for partition in assignment:
                consumer.seek(partition, offset)
            while len(records) < count and time.monotonic() < deadline:
                for messages in consumer.poll(timeout_ms=100).values():
                    records += (_record(message).to_json() for message in messages)
        return records

    def offset_for_time(self, topic: str, partition: int, timestamp: int) -> int | None:
        query = {TopicPartition(topic, partition): timestamp}
        with closing(self._consumer()) as consumer:
            (found,) = consumer.offsets_for_times(query).values()
        return None if found is None else int(found.offset)

    def create_topic(self, topic: str, partitions: int) -> None:
        with closing(self._admin()) as admin:
            admin.create_topics([NewTopic(topic, partitions, replication_factor=1)])

    def delete_topic(self, topic: str) -> None:
        with closing(self._admin()) as admin:
            admin.delete_topics([topic])

    def list_topics(self) -> list[str]:
        with closing(self._admin()) as admin:
            return list(admin.list_topics())

    def count_partitions(self, topic: str) -> int:
        with closing(self._admin()) as admin:
            (description,) = admin.describe_topics([topic])
        return len(description["partitions"])

    def _consumer(self) -> KafkaConsumer:
        return KafkaConsumer(
            **self._settings,
            auto_offset_reset="none",
            fetch_max_wait_ms=FETCH_WAIT_MS,
            request_timeout_ms=TIMEOUT_SECONDS * 1000,
        )

    def _admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(**self._settings, request_timeout_ms=TIMEOUT_SECONDS * 1000)


def _record(message: ConsumerRecord) -> Record:
    return Record(
        partition=message.partition,
        key=message.key,
        value=message.value,
        headers=tuple(message.headers),
        timestamp=message.timestamp,
        offset=message.offset,
    )


if __name__ == "__main__":
    serve(Verbs)
