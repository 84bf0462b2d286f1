"""`transact.py BROKER TOPIC ID STEP...` writes in transactions, prints "done", and waits.

A step is `commit`, `abort`, or a value to write.
"""

import sys

from confluent_kafka import Producer

TIMEOUT_SECONDS = 60


def main(broker: str, topic: str, name: str, *steps: str) -> None:
    producer = Producer({"bootstrap.servers": broker, "transactional.id": name})
    producer.list_topics(topic, TIMEOUT_SECONDS)
    producer.init_transactions(TIMEOUT_SECONDS)
    producer.begin_transaction()
    ends = {"commit": producer.commit_transaction, "abort": producer.abort_transaction}
    for step in steps:
        if step in ends:
            ends[step](TIMEOUT_SECONDS)
            producer.begin_transaction()
        else:
            producer.produce(topic, step.encode())
            producer.flush(TIMEOUT_SECONDS)
    print("done", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
