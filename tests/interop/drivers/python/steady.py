"""A steady writer (see faults/clients.py) on confluent-kafka."""

import sys
import threading
import time
import zlib
from functools import partial
from itertools import count
from typing import Any

from confluent_kafka import KafkaError, Producer

FLUSH_SECONDS = 120
DELAY_MS_MAX = 3000


def delay_of(key: str) -> int:
    return zlib.crc32(key.encode()) % DELAY_MS_MAX


def now() -> int:
    return time.time_ns() // 1_000_000


def write(brokers: str, topic: str, partitions: int, per_second: int, *, delays: bool) -> None:
    def on_delivery(key: str, sent: int, error: KafkaError | None, message: Any) -> None:
        if error is None and delays:
            print("held", key, sent + delay_of(key))
        elif error is None:
            offset = -1 if message.offset() is None else message.offset()
            print("acked", key, message.partition(), offset, sent, now())
        else:
            print("failed", key, error)

    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    waiting_for_input = threading.Thread(target=sys.stdin.read, daemon=True)
    waiting_for_input.start()
    start = time.monotonic()
    for number in count():
        if not waiting_for_input.is_alive():
            break
        producer.poll(0)
        time.sleep(max(0, start + number / per_second - time.monotonic()))
        key = f"librdkafka-{number}"
        delivered = partial(on_delivery, key, now())
        headers = {"corewood-delay-ms": str(delay_of(key))} if delays else {}
        partition = number % partitions
        producer.produce(
            topic, key, key, partition, on_delivery=delivered, headers=[*headers.items()]
        )
    sys.exit(producer.flush(FLUSH_SECONDS) > 0)


if __name__ == "__main__":
    write(
        sys.argv[1],
        sys.argv[2],
        int(sys.argv[3]),
        int(sys.argv[4]),
        delays="delays" in sys.argv[5:],
    )
