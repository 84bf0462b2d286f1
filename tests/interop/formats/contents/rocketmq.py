"""RocketMQ's messages, half messages and locks."""

import json
import struct

from formats.server import Server
from harness.waiting import wait_until

SEND, PULL, END_TRANSACTION, LOCK = 10, 11, 37, 41
COMMIT = 8
HALF = "TRAN_MSG\1true\2PGROUP\1makers\2"
BORN, FLAG, RECONSUME_TIMES = 0x1234567, 0x7654321, 11


def _lock(server: Server, topic: str, client: str) -> bool:
    queue = {"topic": topic, "brokerName": f"{topic}@00000", "queueId": 0}
    wish = {"consumerGroup": "orderly", "clientId": client, "mqSet": [queue]}
    return bool(json.loads(server.rocketmq(LOCK, json.dumps(wish).encode())[1])["lockOKMQSet"])


def store_rocketmq(server: Server, prefix: str) -> None:
    topic = f"{prefix}rocket"
    server.cwctl(f"topic create {topic}")
    server.rocketmq(SEND, b"half", topic=topic, properties=HALF)
    fields = {
        "bornTimestamp": BORN,
        "flag": FLAG,
        "reconsumeTimes": RECONSUME_TIMES,
    }
    server.rocketmq(SEND, b"whole", topic=topic, properties="TAGS\1red\2KEYS\1k\2", **fields)
    assert _lock(server, topic, "holder")


def check_rocketmq(server: Server, prefix: str) -> None:
    topic = f"{prefix}rocket"
    assert [_lock(server, topic, it) for it in ("rival", "holder")] == [False, True]
    place = {"topic": topic, "queueId": 0, "queueOffset": 0}
    _, pulled = server.rocketmq(PULL, b"", consumerGroup="pullers", maxMsgNums=9, **place)
    assert all(it in pulled for it in (b"whole", b"TAGS\1red", b"KEYS\1k"))
    assert struct.unpack_from(">16xi20xq24xi", pulled) == (FLAG, BORN, RECONSUME_TIMES)
    assert b"half" not in pulled

    # The id of any half message ends in what stands for its partition.
    ticket = int(server.rocketmq(SEND, b"", topic=topic, properties=HALF)[0]["msgId"][-16:], 16)
    half = {"commitLogOffset": ticket, "tranStateTableOffset": 0, "producerGroup": "makers"}
    server.rocketmq(END_TRANSACTION, b"", commitOrRollback=COMMIT, **half)
    wait_until(lambda: server.values(topic) == ["whole", "half"], "the half's release")
