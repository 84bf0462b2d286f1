"""Java's share consumer and Kafka's tools work on queues."""

import time
from contextlib import ExitStack

import pytest

from harness import samples
from harness.clients import FRANZ_GO, JAVA
from harness.driver import Driver
from harness.group import coordinator
from harness.queue import Queue
from harness.tools import table
from harness.topic import Topic
from harness.waiting import wait_until

RECORDS = samples.numbered(10)
TWO_AT_A_TIME = {"share.acquire.mode": "record_limit", "max.poll.records": 2}


@pytest.fixture
def new_queue(broker, drivers):
    def create(*batches):
        topic = Topic(broker).create()
        for records in batches:
            drivers[FRANZ_GO].produce(topic, records, idempotent=True)
        return stack.enter_context(Queue(topic, drivers[JAVA]))

    with ExitStack() as stack:
        yield create


def delivered(*workers):
    """The offset and the number of each delivery."""
    return sorted((it.record.offset, it.number) for worker in workers for it in worker.deliveries)


def test_four_workers_drain_one_partition(new_queue):
    records = samples.numbered(200)
    queue = new_queue(*(records[start : start + 10] for start in range(0, 200, 10)))
    workers = [queue.hire({"max.poll.records": 10}) for _ in range(4)]

    # All four hold messages at once.
    for worker in workers:
        worker.take()
    queue.drain(workers)

    assert delivered(*workers) == [(offset, 1) for offset in range(200)]
    for record, _ in (each for worker in workers for each in worker.deliveries):
        assert record == records[record.offset]._replace(offset=record.offset)


def test_a_killed_workers_messages_go_to_the_others(broker, new_queue):
    queue, process = new_queue(RECORDS), Driver(JAVA, broker.address)
    queue.callback(process.stop)
    assert len(queue.hire_in(process).take()) == 10
    others = [queue.hire(TWO_AT_A_TIME) for _ in range(2)]
    assert [worker.poll() for worker in others] == [[], []]

    process.stop()

    for worker in others:
        worker.take()
    queue.drain(others)
    assert delivered(*others) == [(offset, 2) for offset in range(10)]


@pytest.mark.corewood_only
@pytest.mark.parametrize(
    ("verdict", "count", "reason"),
    [("release", 3, "reached share.delivery.count.limit"), ("reject", 1, "rejected by a worker")],
    ids=["released", "rejected"],
)
def test_only_the_poison_message_becomes_a_dead_letter(
    broker, drivers, new_queue, verdict, count, reason
):
    poison = RECORDS[4]._replace(key=b"poison", headers=(("own", b"header"),))
    queue, letters = new_queue([*RECORDS[:4], poison, *RECORDS[5:]]), Topic(broker)
    queue.configure(
        {"share.delivery.count.limit": 3, "errors.deadletterqueue.topic.name": letters.name}
    )
    workers = [queue.hire(TWO_AT_A_TIME) for _ in range(2)]

    queue.drain(workers, lambda it: verdict if it.record.key == poison.key else "accept")

    repeats = [(4, number) for number in range(2, count + 1)]
    assert delivered(*workers) == sorted([(offset, 1) for offset in range(10)] + repeats)
    assert letters.end_offsets() == [1]
    (letter,) = drivers[JAVA].consume(letters, 1)
    assert (letter.key, letter.value) == (poison.key, poison.value)
    assert {key: value.decode() for key, value in letter.headers} == {
        "own": "header",
        "__dlq.errors.topic": queue.topic.name,
        "__dlq.errors.partition": "0",
        "__dlq.errors.offset": "4",
        "__dlq.errors.group": queue.name,
        "__dlq.errors.delivery.count": str(count),
        "__dlq.errors.message": reason,
    }


@pytest.mark.corewood_only
def test_a_released_message_waits_twice_as_long_each_time(new_queue):
    queue = new_queue(RECORDS[:1])
    queue.configure({"share.retry.backoff.ms": 250})
    worker = queue.hire()
    worker.take()

    for seconds in (0.25, 0.5):
        released = time.time()
        worker.settle(lambda _: "release")
        worker.take()
        assert time.time() >= released + seconds

    queue.drain([worker])
    assert delivered(worker) == [(0, 1), (0, 2), (0, 3)]


def test_a_renewed_message_stays_with_its_worker(new_queue):
    queue = new_queue(RECORDS[:1])
    worker, other = queue.hire(), queue.hire()
    held = worker.take()

    worker.settle(lambda _: "renew")

    assert other.poll() == []
    assert worker.take() == held
    queue.drain([worker, other])
    assert delivered(other) == []


@pytest.mark.corewood_only
def test_a_renewal_begins_a_new_lock(new_queue):
    """The new lock is the shorter one, since a test cannot be sure to renew a short one in time."""
    queue = new_queue(RECORDS[:1])
    queue.configure({"share.record.lock.duration.ms": 3_600_000, "share.delivery.count.limit": 999})
    worker, other = queue.hire(), queue.hire()
    worker.take()
    queue.configure({"share.record.lock.duration.ms": 500})

    renewed = time.monotonic()
    worker.settle(lambda _: "renew")

    (again,) = other.take()
    assert time.monotonic() >= renewed + 0.5
    assert again.number > 1


def test_console_share_consumer(tools, new_queue):
    queue = new_queue(RECORDS)

    output = tools.run(
        f"kafka-console-share-consumer --topic {queue.topic.name} --group {queue.name}"
        " --max-messages 10 --formatter-property print.delivery=true"
    )

    lines = [f"Delivery:1\t{record.value.decode()}" for record in RECORDS]
    assert output.splitlines() == [*lines, "Processed a total of 10 messages"]
    wait_until(queue.is_drained, "the messages to be accepted")


def test_share_groups_with_a_member(broker, tools, new_queue):
    queue = new_queue(RECORDS)
    command = f"kafka-share-groups --group {queue.name}"
    worker = queue.hire({"client.id": "worker"})
    worker.take()
    worker.settle(lambda it: "accept" if it.record.offset not in (4, 7) else "release")

    assert queue.name in tools.run("kafka-share-groups --list").splitlines()
    assert queue.name not in tools.run("kafka-consumer-groups --list")
    stable = table(tools.run("kafka-share-groups --list --state stable"))
    assert {"GROUP": queue.name, "STATE": "Stable"} in stable
    (row,) = table(tools.run(f"{command} --describe --offsets"))
    assert (row["TOPIC"], row["START-OFFSET"], row["LAG"]) == (queue.topic.name, "4", "2")
    (member,) = table(tools.run(f"{command} --describe --members"))
    assert (member["HOST"], member["CLIENT-ID"]) == ("/127.0.0.1", "worker")
    assert member["ASSIGNMENT"] == f"{queue.topic.name}:0"
    node = coordinator(queue.name, broker)
    state = tools.run(f"{command} --describe --state").split()[-4:]
    assert state == [node.address, f"({node.id})", "Stable", "1"]

    assert "is not EMPTY" in tools.run(f"{command} --delete")
    reset = f"{command} --reset-offsets --all-topics --to-latest --execute"
    assert "is not empty" in tools.run(reset, status=1)
    assert queue.standing()["lag"] == 2


def test_share_groups_without_members(tools, new_queue):
    queue = new_queue(RECORDS)
    command = f"kafka-share-groups --group {queue.name}"
    reset = f"{command} --reset-offsets --topic {queue.topic.name} --execute"

    for how, offset in (("--to-latest", 10), ("--to-earliest", 0), ("--to-offset 7", 7)):
        tools.run(f"{reset} {how}")
        assert queue.standing()["start_offset"] == offset
    with queue:
        worker = queue.hire()
        queue.drain([worker])
    assert delivered(worker) == [(7, 1), (8, 1), (9, 1)]
    wait_until(lambda: "Empty" in tools.run(f"{command} --describe --state"), "the worker to go")

    assert "Successful" in tools.run(f"{command} --delete-offsets --topic {queue.topic.name}")
    assert "has no offset information" in tools.run(f"{command} --describe")
    assert "was successful" in tools.run(f"{command} --delete")
    assert queue.name not in tools.run("kafka-share-groups --list")


def test_configs_of_a_group(tools, new_queue):
    queue = new_queue()
    command = f"kafka-configs --group {queue.name}"

    altered = tools.run(f"{command} --alter --add-config share.delivery.count.limit=7")
    assert altered == f"Completed updating config for group {queue.name}.\n"
    tools.wait_for(f"{command} --describe", "  share.delivery.count.limit=7 ")
    tools.wait_for("kafka-configs --entity-type groups --describe", queue.name)

    tools.run(f"{command} --alter --delete-config share.delivery.count.limit")
    tools.wait_for(f"{command} --describe --all", "  share.delivery.count.limit=5 ")

    refusal = tools.run(f"{command} --alter --add-config share.auto.offset.reset=soon", status=1)
    assert "InvalidConfigurationException" in refusal
