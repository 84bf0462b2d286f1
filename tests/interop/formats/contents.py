"""One of each thing that a server stores, and how to see that it is still there.

Every name begins with `prefix`. The checks also run on old archives, so they may not ask for more
than was stored in those.
"""

import json

import pika

from activemq.stomping import texts
from comparison.members import Member
from comparison.peer import batch
from comparison.scenarios.teams import Teammate
from comparison.scenarios.transactions import Transactor
from comparison.workers import ACCEPT, Worker, configure, verdict
from formats.server import Server
from harness import wire
from harness.group import coordinator
from harness.waiting import wait_until

SEND, PULL, END_TRANSACTION, LOCK = 10, 11, 37, 41
COMMIT = 8
READ_COMMITTED = 1
HALF = "TRAN_MSG\1true\2PGROUP\1makers\2"
HEADERS = {"text": "a", "number": 7, "truth": True, "table": {"list": [1, "b"]}}


def store_policy(server: Server, prefix: str) -> None:
    user = f"{prefix}user"
    server.cwctl(f"user create {user} --new-password-file {server.password_file}", "admin")
    server.cwctl(f"user secret-key {user}", "admin")
    server.cwctl(f"acl allow {user} --operation read --topic {prefix}rec --prefix", "admin")
    server.cwctl(f"quota set {user} --producer-rate 1MB", "admin")


def check_policy(server: Server, prefix: str) -> None:
    user = f"{prefix}user"
    assert [it["name"] for it in server.cwctl("topic list", user)] == [f"{prefix}records"]
    (quota,) = server.cwctl(f"quota list {user}", "admin")
    assert quota["producer_byte_rate"] == 1_000_000


def store_records(server: Server, prefix: str) -> None:
    topic = f"{prefix}records"
    server.cwctl(f"topic create {topic} --set max.message.bytes=54321")
    server.cwctl(f"produce {topic}", stdin="trimmed\nread\nunread\n")
    server.cwctl(f"topic trim {topic} --to 1")
    server.cwctl(f"group seek {prefix}readers --topic {topic} --to 2")


def check_records(server: Server, prefix: str) -> None:
    topic = f"{prefix}records"
    assert server.values(topic) == ["read", "unread"]
    assert [it["value"] for it in server.cwctl(f"topic describe {topic}")["settings"]] == ["54321"]
    (partition,) = server.cwctl(f"group describe {prefix}readers")["partitions"]
    assert partition["committed_offset"] == 2


def store_members(server: Server, prefix: str) -> None:
    wait_until(lambda: bool(coordinator(f"{prefix}group", server.broker)), "a coordinator")
    with server.kafka(prefix) as peer:
        Member(peer, "classic", "static").alone()
        teammate = Teammate(peer, f"{prefix}records", "teammate")
        wire.checked(teammate.beat("join", **teammate.joining()))


def check_members(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        (classic,) = peer.call("DescribeGroups", groups=[f"{prefix}classic"])["groups"]
        (team,) = peer.call("ConsumerGroupDescribe", group_ids=[f"{prefix}group"])["groups"]
    assert [it["member_assignment"] for it in classic["members"]] == [b"share 0"]
    assert [it["member_id"] for it in team["members"]] == ["teammate"]


def store_transactions(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        topic, producer = peer.topic("transacted"), Transactor(peer, renews=True)
        for is_committed in (False, True):
            wire.checked(producer.write(topic)["responses"][0]["partition_responses"][0])
            ending = producer.identity() | {"committed": is_committed}
            producer.take(wire.checked(producer.call("EndTxn", ending)))


def check_transactions(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:

        def is_ended() -> bool:
            answer = peer.call("DescribeTransactions", transactional_ids=[f"{prefix}id"])
            return bool(answer["transaction_states"][0]["transaction_state"] == "CompleteCommit")

        wait_until(is_ended, "the last transaction to end")
        request = peer.reading(f"{prefix}transacted") | {"isolation_level": READ_COMMITTED}
        (partition,) = peer.exchange("Fetch", 12, request)["responses"][0]["partitions"]
    assert [it["first_offset"] for it in partition["aborted_transactions"]] == [0]
    assert partition["last_stable_offset"] == 8


def store_cursor(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        topic = peer.topic("shared")
        peer.write(topic, batch(4))
        configure(peer, {"share.auto.offset.reset": "earliest"}, "workers")
        worker = Worker(peer, topic, group="workers").join()
        worker.fetch()
        wire.checked(worker.acknowledge(verdict(0, 0, ACCEPT), verdict(2, 2, ACCEPT)))


def check_cursor(server: Server, prefix: str) -> None:
    queue = server.cwctl(f"queue describe {prefix}workers")
    assert [(it["start_offset"], it["lag"]) for it in queue["partitions"]] == [(1, 2)]
    assert [it["value"] for it in queue["settings"]] == ["earliest"]


def store_delayed(server: Server, prefix: str) -> None:
    topic = f"{prefix}delayed"
    server.cwctl(f"topic create {topic} --set delayed.delivery.enable=true")
    server.cwctl(f"produce {topic} --delay 1ms", stdin="released\n")
    wait_until(lambda: server.values(topic) == ["released"], "the release")
    server.cwctl(f"produce {topic} --delay 365d", stdin="cancelled\nheld\n")
    first = server.cwctl(f"queue pending {topic}")["messages"][0]
    server.cwctl(f"queue cancel {topic} --partition 0 {first['id']}")


def check_delayed(server: Server, prefix: str) -> None:
    def found() -> list[str]:
        """In an archive that is a year old, both are due."""
        pending = server.cwctl(f"queue pending {prefix}delayed")["messages"]
        return server.values(f"{prefix}delayed") + [it["value"] for it in pending]

    wait_until(lambda: found() == ["released", "held"], "each message to be there once")


def _lock(server: Server, topic: str, client: str) -> bool:
    queue = {"topic": topic, "brokerName": f"{topic}@00000", "queueId": 0}
    wish = {"consumerGroup": "orderly", "clientId": client, "mqSet": [queue]}
    return bool(json.loads(server.rocketmq(LOCK, json.dumps(wish).encode())[1])["lockOKMQSet"])


def store_rocketmq(server: Server, prefix: str) -> None:
    topic = f"{prefix}rocket"
    server.cwctl(f"topic create {topic}")
    server.rocketmq(SEND, b"half", topic=topic, properties=HALF)
    server.rocketmq(SEND, b"whole", topic=topic, properties="TAGS\1red\2", bornTimestamp=0x1234567)
    assert _lock(server, topic, "holder")


def check_rocketmq(server: Server, prefix: str) -> None:
    topic = f"{prefix}rocket"
    assert [_lock(server, topic, it) for it in ("rival", "holder")] == [False, True]
    place = {"topic": topic, "queueId": 0, "queueOffset": 0}
    _, pulled = server.rocketmq(PULL, b"", consumerGroup="pullers", maxMsgNums=9, **place)
    assert all(it in pulled for it in (b"whole", b"TAGS\1red", (0x1234567).to_bytes(8)))
    assert b"half" not in pulled

    # The id of any half message ends in what stands for its partition.
    ticket = int(server.rocketmq(SEND, b"", topic=topic, properties=HALF)[0]["msgId"][-16:], 16)
    half = {"commitLogOffset": ticket, "tranStateTableOffset": 0, "producerGroup": "makers"}
    server.rocketmq(END_TRANSACTION, b"", commitOrRollback=COMMIT, **half)
    wait_until(lambda: server.values(topic) == ["whole", "half"], "the half's release")


def store_amqp(server: Server, prefix: str) -> None:
    exchange, queue = f"{prefix}exchange", f"{prefix}ranked"
    with server.amqp() as channel:
        channel.exchange_declare(exchange, "topic", durable=True)
        channel.queue_declare(queue, durable=True, arguments={"x-max-priority": 5})
        channel.queue_bind(queue, exchange, "a.#")
        for body, priority in (("low", 0), ("unacked", 3), ("acked", 3)):
            properties = pika.BasicProperties(priority=priority, headers=HEADERS)
            channel.basic_publish(exchange, "a.b", body, properties)
        channel.basic_get(queue)
        channel.basic_ack(channel.basic_get(queue)[0].delivery_tag)


def check_amqp(server: Server, prefix: str) -> None:
    with server.amqp() as channel:
        properties = pika.BasicProperties(priority=1, headers=HEADERS)
        channel.basic_publish(f"{prefix}exchange", "a.b", "later", properties)
        for expected in (b"unacked", b"later", b"low"):
            method, properties, body = channel.basic_get(f"{prefix}ranked")
            assert (body, method.routing_key, properties.headers) == (expected, "a.b", HEADERS)
        assert channel.basic_get(f"{prefix}ranked")[0] is None


_DURABLE = {"activemq.subscriptionName": "durable", "selector": "colour = 'red'"}


def store_jms(server: Server, prefix: str) -> None:
    topic = f"/topic/{prefix}news"
    with server.stomp(prefix) as client:
        client.subscribe(topic, "client-individual", **_DURABLE)
        client.send(topic, "unacked", "acked", colour="red", JMSXGroupID="g")
        client.request("BEGIN", {"transaction": "t"})
        client.settle("ACK", client.take(2)[1], transaction="t")
        client.send(topic, "committed", colour="red", transaction="t")
        client.request("COMMIT", {"transaction": "t"})


def check_jms(server: Server, prefix: str) -> None:
    topic = f"/topic/{prefix}news"
    with server.stomp(prefix) as client:
        client.send(topic, "unwanted", colour="blue")
        client.send(topic, "later", colour="red")
        client.subscribe(topic, "auto", **_DURABLE)
        found = [it.removesuffix("*") for it in texts(client.take(3))]
    assert found == ["unacked", "committed", "later"]


CONTENTS = (
    (store_records, check_records),
    (store_members, check_members),
    (store_transactions, check_transactions),
    (store_cursor, check_cursor),
    (store_delayed, check_delayed),
    (store_rocketmq, check_rocketmq),
    (store_amqp, check_amqp),
    (store_jms, check_jms),
)
