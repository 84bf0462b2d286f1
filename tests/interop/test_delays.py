"""Every client can ask for a delay, and reads past the gaps that delayed records leave."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from contract import Record
from harness import batches, samples, wire
from harness.clients import CLIENTS, FRANZ_GO, JAVA
from harness.driver import ClientError
from harness.topic import Topic

pytestmark = pytest.mark.corewood_only

DELAY, DELIVER_AT = "corewood-delay-ms", "corewood-deliver-at"
DAY_MS = 86_400_000
# What the clients fetch from a partition at once.
FETCH_BYTES = 1 << 20


def new_topic(broker):
    return Topic(broker).create({"delayed.delivery.enable": "true"})


def now_ms():
    return time.time_ns() // 1_000_000


def message(value, header="plain", number=0):
    return Record(0, b"key", value, ((header, str(number).encode()),))


def check_released(record, due_ms):
    """Gives its id."""
    headers = dict(record.headers)
    assert headers.keys() == {"corewood-held-id", "corewood-due-at"}
    assert record.timestamp >= int(headers["corewood-due-at"]) >= due_ms
    return int(headers["corewood-held-id"])


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_delayed_and_plain_records_share_a_batch(broker, drivers, client):
    topic, sent_ms = new_topic(broker), now_ms()
    # So many that a client cannot help sending several at once.
    rounds = range(200 if client.mixes_headers else 1)
    kinds = {b"plain": (), b"soon": (DELAY, 200), b"late": (DELIVER_AT, sent_ms + DAY_MS)}
    records = [message(b"%s %d" % (kind, n), *kinds[kind]) for n in rounds for kind in kinds]

    drivers[client].produce(topic, records, "gzip", idempotent=client.has_idempotence)
    read = drivers[client].consume(topic, 2 * len(rounds))

    assert now_ms() >= sent_ms + 200
    plain = [record for record in read if record.value.startswith(b"plain")]
    released = [record for record in read if record not in plain]
    assert [record[:4] for record in plain] == [record[:4] for record in records[0::3]]
    assert [record[:3] for record in released] == [record[:3] for record in records[1::3]]
    # A record's id is its offset, and all that were sent have those that no release has taken.
    end = len(records) + len(released)
    offsets = sorted(set(range(end)) - {record.offset for record in released})
    assert [record.offset for record in plain] == offsets[0::3]
    assert [check_released(record, sent_ms + 200) for record in released] == offsets[1::3]
    assert topic.end_offsets() == [end]
    is_mixed = any(0 < it.record_count <= it.last_offset_delta for it in topic.batches())
    assert is_mixed == client.mixes_headers


def read_with_all(drivers, topic, count, offset=0):
    """What each client reads, and when it has."""

    def read(client):
        return drivers[client].consume(topic, count, offset), now_ms()

    with ThreadPoolExecutor(len(CLIENTS)) as pool:
        return dict(zip(map(str, CLIENTS), pool.map(read, CLIENTS), strict=True))


def test_every_client_waits_at_the_end_of_a_partition_that_ends_in_gaps(broker, drivers):
    topic, producer = new_topic(broker), drivers[FRANZ_GO]
    producer.produce(topic, [message(b"plain")])
    for codec in batches.CODECS:
        producer.produce(topic, [message(samples.text(60_000), DELAY, DAY_MS)] * 2, codec)
    due_ms = now_ms() + 1500
    producer.produce(topic, [message(b"soon", DELIVER_AT, due_ms)])

    for client, (read, read_ms) in read_with_all(drivers, topic, 2).items():
        assert [(it.offset, it.value) for it in read] == [(0, b"plain"), (12, b"soon")], client
        assert check_released(read[1], due_ms) == 11
        assert read_ms >= due_ms, client
    assert topic.end_offsets() == [13]


def test_every_client_reads_past_more_gaps_than_one_fetch_holds(broker, drivers):
    topic = new_topic(broker)
    drivers[FRANZ_GO].produce(topic, [message(b"first")])
    record = batches.record(0, headers=[(DELAY, b"%d" % DAY_MS)])
    entries = [{"index": 0, "records": batches.build([record], samples.START_MS)}] * 500
    request = {
        "timeout_ms": 60_000,
        "topic_data": [{"name": topic.name, "partition_data": entries}],
    }
    leader = broker.nodes[topic.placement()[0]["leader_id"] - 1]
    gaps = 0
    while gaps * len(bytes(batches.Batch())) <= FETCH_BYTES:
        (answer,) = wire.call(leader, "Produce", 9, acks=-1, **request)["responses"]
        gaps += len([wire.checked(each) for each in answer["partition_responses"]])
    drivers[FRANZ_GO].produce(topic, [message(b"last")])

    read = read_with_all(drivers, topic, 2)

    offsets = {client: [it.offset for it in records] for client, (records, _) in read.items()}
    assert offsets == {client: [0, gaps + 1] for client in read}


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_malformed_header_is_refused(broker, drivers, client):
    topic = new_topic(broker)

    with pytest.raises(ClientError):
        drivers[client].produce(topic, [message(b"value", DELAY, "soon")])

    assert topic.end_offsets() == [0]


@pytest.mark.parametrize(
    ("header", "value"), [(DELAY, "5s"), (DELAY, 367 * DAY_MS), (DELIVER_AT, -1)]
)
def test_the_refusal_names_the_header(broker, drivers, header, value):
    with pytest.raises(ClientError, match=f"InvalidRecordException.*{header}"):
        drivers[JAVA].produce(new_topic(broker), [message(b"value", header, value)])
