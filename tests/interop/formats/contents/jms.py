"""The messages and durable subscriptions of OpenWire and STOMP."""

from activemq.messages import Message, Serialized, Typed, bodies
from activemq.stomping import texts
from formats.server import CENTURY_MS, Server

PROPERTIES = {
    **{"boolean": True, "byte": Typed("Byte", "-128"), "short": Typed("Short", "-300")},
    **{"int": -(2**31), "long": Typed("Long", str(2**62)), "float": Typed("Float", "0.1")},
    **{"double": -2.5e-300, "größe": "大", "digits": "7", "empty": "", "nothing": None},
    **{"JMSXGroupID": "group", "JMSXGroupSeq": 3},
}
FULL = Message("full", PROPERTIES, True, 7, CENTURY_MS, "correlation", "order", "topic://replies")
BARE = Message("bare", persistent=False)
BODIES = [None, "größe", b"\xff\0", {"a": 1, "b": b"\xff"}, [True, 2.5], Serialized("object")]
SELECTOR = "size > 5 AND colour IN ('red', 'green') AND JMSType IS NULL"
STOMP_HEADERS = {"correlation-id": "c", "type": "t", "priority": "6", "own": "a:b", "digits": "7"}
DURABLE = {"activemq.subscriptionName": "durable", "selector": "colour = 'red'"}


def store_messages(server: Server, prefix: str) -> None:
    with server.openwire(prefix) as session:
        session.send(f"queue://{prefix}typed", FULL, BARE, *BODIES)
    with server.openwire(prefix, compresses=True) as session:
        session.send(f"queue://{prefix}typed", *BODIES)
    with server.stomp(prefix) as client:
        client.send(f"/queue/{prefix}stomped", "text", b"\xff\0", **STOMP_HEADERS)


def check_messages(server: Server, prefix: str) -> None:
    queue = f"queue://{prefix}typed"
    with server.openwire(prefix) as session:
        assert bodies(session.browse(queue, "short = -300 AND digits = '7'")) == ["full"]
        full, bare, *others = session.consumer(queue).take(2 + 2 * len(BODIES))
        stomped = session.browse(f"queue://{prefix}stomped")
    fields = set(Message._fields) - {"time_to_live"}
    for sent, got in ((FULL, full), (BARE, bare)):
        assert {it: getattr(got, it) for it in fields} == {it: getattr(sent, it) for it in fields}
        assert got.destination == queue
        assert got.expiration == (sent.time_to_live and got.timestamp + sent.time_to_live)
    assert full.id.startswith("ID:client-6-")
    assert bodies(others) == BODIES * 2

    assert bodies(stomped) == ["text", b"\xff\0"]
    with server.stomp(prefix) as client:
        client.subscribe(f"/queue/{prefix}stomped")
        for frame in client.take(2):
            assert frame.headers == frame.headers | STOMP_HEADERS


def _sized(body: str, size: object) -> Message:
    return Message(body, {"size": size, "colour": "red"})


def store_openwire_subscription(server: Server, prefix: str) -> None:
    topic = f"topic://{prefix}sizes.all"
    with server.openwire(prefix) as session:
        session.consumer(f"topic://{prefix}sizes.>", SELECTOR, "large", no_local=True).close()
    with server.openwire("other") as session:
        session.send(topic, _sized("small", 5), _sized("kept", 6))


def check_openwire_subscription(server: Server, prefix: str) -> None:
    topic = f"topic://{prefix}sizes.all"
    with server.openwire("other") as session:
        session.send(topic, _sized("small", 5), _sized("text", "9"), _sized("later", 6))
    with server.openwire(prefix) as session:
        consumer = session.consumer(f"topic://{prefix}sizes.>", SELECTOR, "large", no_local=True)
        found = [(it.body, it.destination) for it in consumer.take(2)]
    assert found == [("kept", topic), ("later", topic)]


def store_stomp_subscription(server: Server, prefix: str) -> None:
    topic = f"/topic/{prefix}news"
    with server.stomp(prefix) as client:
        client.subscribe(topic, "client-individual", **DURABLE)
        client.send(topic, "unacked", "acked", colour="red", JMSXGroupID="g")
        client.request("BEGIN", {"transaction": "t"})
        client.settle("ACK", client.take(2)[1], transaction="t")
        client.send(topic, "committed", colour="red", transaction="t")
        client.request("COMMIT", {"transaction": "t"})


def check_stomp_subscription(server: Server, prefix: str) -> None:
    topic = f"/topic/{prefix}news"
    with server.stomp(prefix) as client:
        client.send(topic, "unwanted", colour="blue")
        client.send(topic, "later", colour="red")
        client.subscribe(topic, "auto", **DURABLE)
        found = [it.removesuffix("*") for it in texts(client.take(3))]
    assert found == ["unacked", "committed", "later"]
