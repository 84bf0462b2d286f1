"""stomp.py, with each version of the protocol."""

import socket
import time
from contextlib import suppress

import pytest

from activemq.driver import WAIT_SECONDS
from activemq.jms import END
from activemq.messages import Message, Typed, bodies, marked, numbers
from activemq.stage import DEAD_LETTERS, STOMP_VERSIONS, new_queue, new_topic, refusal, staged
from activemq.stomping import path, texts
from harness import samples
from harness.topic import unique

each_version = staged(STOMP_VERSIONS)
since_1_1 = staged(STOMP_VERSIONS[1:])


@each_version
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_bodies_and_headers_arrive(stage, new):
    destination, sender, receiver = path(new()), stage.stomp(), stage.stomp()
    subscription = receiver.subscribe(destination)
    headers = {"content-type": "image/png", "correlation-id": "call", "type": "order"}
    headers |= {"reply-to": "/topic/replies", "priority": "7", "größe": "大", "empty": ""}
    headers["expires"] = str(time.time_ns() // 1_000_000 + 600_000)

    sender.send(destination, samples.NOT_UTF_8, **headers)
    sender.request("SEND", {"destination": destination}, "größe")

    full, bare = receiver.take(2)
    assert receiver.connected["version"] == stage.plan.stomp
    assert (full.body, bare.body) == (samples.NOT_UTF_8, "größe".encode())
    assert full.headers.pop("message-id") != bare.headers.pop("message-id")
    for frame in (full, bare):
        assert abs(int(frame.headers.pop("timestamp")) / 1000 - time.time()) < 600
    common = {"destination": destination, "subscription": subscription}
    assert full.headers == common | headers | {"persistent": "true", "content-length": "6"}
    assert bare.headers == common | {"expires": "0", "priority": "4"}


@each_version
def test_empty_and_large_bodies(stage):
    queue, client, sent = path(new_queue()), stage.stomp(), ["", b"", samples.text(300_000)]

    client.send(queue, *sent)

    client.subscribe(queue)
    assert [frame.body for frame in client.take(3)] == [b"", b"", sent[2]]


@since_1_1
def test_headers_are_escaped(stage):
    queue, client = new_queue(), stage.stomp()
    value = " a:b\\c\nd " + "\r" * (stage.plan.stomp == "1.2") + "e"
    client.subscribe(path(queue), selector="JMSPriority = 9")

    client.send(path(queue), "for JMS", odd=value)
    stage.admin.send(queue, "for STOMP", properties={"odd": value}, priority=9)

    assert client.take()[0].headers["odd"] == value
    assert [it.properties for it in stage.drain(queue)] == [{"odd": value}]


@staged(["1.0"])
@pytest.mark.parametrize("name", [{}, {"id": "unused"}])
def test_the_first_version_needs_no_ids(stage, name):
    queue, client = new_queue(), stage.stomp()
    client.request("SUBSCRIBE", {"destination": path(queue)} | name)
    client.send(path(queue), "heard", odd="a:b")
    assert [(it.body, it.headers["odd"]) for it in client.take()] == [(b"heard", "a:b")]

    client.request("UNSUBSCRIBE", {"destination": path(queue)})
    client.send(path(queue), "unheard")

    assert bodies(stage.drain(queue)) == ["unheard"]


@each_version
@pytest.mark.parametrize(
    ("ack", "left"), [("auto", ""), ("client", "cd"), ("client-individual", "acd")]
)
@pytest.mark.parametrize("end", ["unsubscribe", "disconnect", "drop"])
def test_what_is_not_acked_comes_again(stage, ack, left, end):
    queue, client, heir = path(new_queue()), stage.stomp(), stage.stomp()
    client.send(queue, *"abcd")
    subscription = client.subscribe(queue, ack)
    frames = client.take(4)

    if ack != "auto":
        client.settle("ACK", frames[1])
    if end == "unsubscribe":
        client.request("UNSUBSCRIBE", {"id": subscription})
    elif end == "disconnect" or ack == "auto":
        client.disconnect()
    else:
        client.drop()

    heir.subscribe(queue)
    assert texts(heir.take(len(left))) == [f"{it}*" for it in left]
    heir.send(queue, "end")
    assert texts(heir.take()) == ["end"]


@each_version
def test_the_prefetch_size_holds_messages_back(stage):
    queue, client = new_queue(), stage.stomp()
    client.send(path(queue), *numbers(6))
    client.subscribe(path(queue), "client-individual", **{"activemq.prefetchSize": 2})

    client.settle("ACK", client.take(2)[0])

    assert texts(client.take()) == ["2"]
    assert bodies(stage.drain(queue)) == numbers(3, 6)


@each_version
def test_automatic_acks_go_past_the_prefetch_size(stage):
    queue, client = path(new_queue()), stage.stomp()
    client.subscribe(queue, **{"activemq.prefetchSize": 2})

    client.send(queue, *numbers(10))

    assert texts(client.take(10)) == numbers(10)


@since_1_1
def test_a_nack_makes_a_dead_letter(stage):
    queue, client, undertaker = new_queue(), stage.stomp(), stage.stomp()
    client.send(path(queue), "poison", "fine", origin=queue)
    client.subscribe(path(queue), "client-individual")

    client.settle("NACK", client.take(2)[0])
    client.disconnect()

    undertaker.subscribe(path(DEAD_LETTERS), selector=f"origin = '{queue}'")
    (dead,) = undertaker.take()
    assert (dead.body, dead.headers["original-destination"]) == (b"poison", path(queue))
    assert bodies(stage.session().consumer(queue).take()) == ["fine"]


@each_version
@pytest.mark.parametrize("end", ["COMMIT", "ABORT", None])
def test_a_transaction_covers_sends_and_acks(stage, end):
    source, target, client = new_queue(), new_queue(), stage.stomp()
    client.send(path(source), "a", "b")
    client.subscribe(path(source), "client-individual")
    client.request("BEGIN", {"transaction": "move"})
    client.settle("ACK", client.take(2)[0], transaction="move")
    client.send(path(target), "moved", transaction="move")
    assert stage.drain(target) == []

    if end:
        client.request(end, {"transaction": "move"})
    client.disconnect()

    left, moved = (["b*"], ["moved"]) if end == "COMMIT" else (["a*", "b*"], [])
    assert marked(stage.session().consumer(source).take(len(left))) == left
    assert bodies(stage.drain(target)) == moved


@each_version
def test_selectors_and_wildcards(stage):
    topic, client = path(new_topic()), stage.stomp()
    client.subscribe(f"{topic}.*", selector="colour = 'red' AND JMSPriority > 4")

    client.send(f"{topic}.a", "blue", colour="blue", priority=5)
    client.send(f"{topic}.a", "low", colour="red")
    client.send(f"{topic}.a.b", "deep", colour="red", priority=5)
    client.send(f"{topic}.b", "chosen", colour="red", priority=5)

    assert [(it.body, it.headers["destination"]) for it in client.take()] == [
        (b"chosen", f"{topic}.b")
    ]


@each_version
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_a_selector_reads_headers_as_numbers_and_booleans(stage, new):
    destination, client = path(new()), stage.stomp()
    client.subscribe(destination, selector="size > 9 AND fresh = TRUE AND price < 2.5")

    client.send(destination, "small", size=2, fresh="true", price=1.5)
    client.send(destination, "stale", size=10, fresh="false", price=1.5)
    client.send(destination, "chosen", size=10, fresh="true", price=1.5)

    assert texts(client.take()) == ["chosen"]


@each_version
def test_an_exclusive_subscriber_gets_everything(stage):
    queue, clients = path(new_queue()), [stage.stomp(), stage.stomp()]
    names = [client.subscribe(queue, **{"activemq.exclusive": "true"}) for client in clients]

    for client, name in zip(clients, names, strict=True):
        client.send(queue, *numbers(4))
        assert texts(client.take(4)) == numbers(4)
        client.request("UNSUBSCRIBE", {"id": name})


@each_version
def test_a_durable_subscription(stage):
    topic, sender = path(new_topic()), stage.stomp()
    client = stage.stomp({"client-id": unique("client")})
    durable = {"activemq.subscriptionName": "news"}
    client.request("UNSUBSCRIBE", {"id": client.subscribe(topic, **durable)})

    sender.send(topic, "kept")
    name = client.subscribe(topic, **durable)
    assert texts(client.take()) == ["kept"]
    client.request("UNSUBSCRIBE", {"id": name})
    client.request("UNSUBSCRIBE", {"id": name} | durable)
    sender.send(topic, "unheard")

    client.subscribe(topic, **durable)
    sender.send(topic, "end")
    assert texts(client.take()) == ["end"]


@each_version
def test_a_durable_subscription_in_use_is_not_deleted(stage):
    topic, identity = path(new_topic()), {"client-id": unique("client")}
    client, durable = stage.stomp(identity), {"activemq.subscriptionName": "news"}
    name = client.subscribe(topic, "client", **durable)
    client.send(topic, "unacked")
    client.take()

    with refusal():
        client.request("UNSUBSCRIBE", {"id": name} | durable)

    client.errors.clear()
    client.request("UNSUBSCRIBE", {"id": name})
    client.subscribe(topic, **durable)
    assert [it.body for it in client.take()] == [b"unacked"]


@each_version
def test_the_header_of_artemis_makes_nothing_durable(stage):
    topic, client = path(new_topic()), stage.stomp({"client-id": unique("client")})
    foreign = {"durable-subscription-name": "news"}
    client.request("UNSUBSCRIBE", {"id": client.subscribe(topic, **foreign)})
    client.send(topic, "unheard")

    client.subscribe(topic, **foreign)
    client.send(topic, "end")

    assert texts(client.take()) == ["end"]


@each_version
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_options_are_no_part_of_a_name(stage, new):
    destination, client = path(new()), stage.stomp()
    client.subscribe(f"{destination}?consumer.prefetchSize=5", **{"activemq.retroactive": "false"})

    client.send(destination, "plain")
    client.send(f"{destination}?any=1", "with options")

    assert texts(client.take(2)) == ["plain", "with options"]


@each_version
def test_a_message_for_a_list_of_topics_comes_once(stage):
    topic, client = path(new_topic()), stage.stomp()
    client.subscribe(f"{topic}.*")

    client.send(f"{topic}.a,{topic}.b", "both")
    client.send(f"{topic}.a", "end")

    assert texts(client.take(2)) == ["both", "end"]


@each_version
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_no_local_withholds_the_connections_own(stage, new):
    destination, client = path(new()), stage.stomp()
    client.subscribe(destination, **{"activemq.noLocal": "true"})

    client.send(destination, "own")
    stage.stomp().send(destination, "foreign")

    assert texts(client.take()) == ["foreign"]


@each_version
def test_a_topics_subscriber_has_a_larger_prefetch_size(stage):
    topic, client = path(new_topic()), stage.stomp()
    client.subscribe(topic, "client")

    for body in numbers(1100):
        client.client.send(topic, body)

    assert texts(client.take(1100)) == numbers(1100)


@staged(["1.0", "1.1"])
def test_a_transaction_may_ack_what_it_has_covered_already(stage):
    queue, client = new_queue(), stage.stomp()
    client.send(path(queue), "a", "b")
    client.subscribe(path(queue), "client")
    client.request("BEGIN", {"transaction": "both"})

    for frame in reversed(client.take(2)):
        client.settle("ACK", frame, transaction="both")
    client.request("COMMIT", {"transaction": "both"})
    client.disconnect()

    assert stage.drain(queue) == []


@each_version
@pytest.mark.parametrize("kind", ["queue", "topic"])
@pytest.mark.parametrize("responder", ["stomp", "jms"])
def test_request_and_reply(stage, kind, responder):
    requests, replies = new_queue(), f"/temp-{kind}/replies"
    requesters = {name: stage.stomp() for name in "ab"}
    for name, requester in requesters.items():
        requester.subscribe(replies)
        requester.send(path(requests), name, **{"reply-to": replies})

    if responder == "jms":
        for request in stage.admin.consumer(requests).take(2):
            stage.admin.send(request.reply_to, request.body * 2)
    else:
        client = stage.stomp()
        client.subscribe(path(requests))
        for request in client.take(2):
            client.send(request.headers["reply-to"], request.body * 2)

    for name, requester in requesters.items():
        (reply,) = requester.take()
        assert (reply.body.decode(), reply.headers["destination"]) == (name * 2, replies)


@each_version
def test_a_request_of_jms_is_answered(stage):
    requests, replies, client = new_queue(), stage.admin.temporary(), stage.stomp()
    client.subscribe(path(requests))

    stage.admin.send(requests, "request", reply_to=replies)
    client.send(client.take()[0].headers["reply-to"], "reply")

    assert bodies(stage.drain(replies)) == ["reply"]


@since_1_1
def test_a_browser_ends_and_takes_nothing(stage):
    queue, client = new_queue(), stage.stomp()
    client.send(path(queue), "a", "b")

    name = client.subscribe(path(queue), browser="true")

    *found, end = client.take(3)
    assert texts(found) == ["a", "b"]
    assert (end.headers["browser"], end.headers["subscription"]) == ("end", name)
    assert marked(stage.drain(queue)) == ["a", "b"]


@since_1_1
def test_a_browser_may_ack(stage):
    queue, client = new_queue(), stage.stomp()
    client.send(path(queue), "a", "b")
    client.subscribe(path(queue), "client", browser="true", **{"activemq.prefetchSize": 1})

    for _ in "ab":
        client.settle("ACK", client.take()[0])

    assert client.take()[0].headers["browser"] == "end"
    assert marked(stage.drain(queue)) == ["a", "b"]


@pytest.mark.lengthy
@each_version
def test_scheduling_and_expiry(stage):
    queue, client = path(new_queue()), stage.stomp()
    client.send(queue, "expired", expires=1, persistent="false")
    client.send(queue, "never", AMQ_SCHEDULED_DELAY=3_600_000)
    client.send(queue, "tick", AMQ_SCHEDULED_PERIOD=200, AMQ_SCHEDULED_REPEAT=1)

    client.subscribe(queue)

    assert texts(client.take(2)) == ["tick"] * 2


@each_version
def test_jms_and_stomp_read_each_other(stage):
    topic, client = new_topic(), stage.stomp()
    consumer = stage.session().consumer(topic)
    headers = {"correlation-id": "call", "type": "order", "priority": "7", "reply-to": "/queue/r"}
    client.send(path(topic), "größe", samples.NOT_UTF_8, own="7", **headers)
    client.subscribe(path(topic))

    typed = {"own": 7, "flag": True, "long": Typed("Long", "-8"), "part": 2.5}
    sent = Message("größe", typed, True, 7, 0, "call", "order", "queue://r")
    ids = stage.admin.send(topic, sent, sent._replace(body=samples.NOT_UTF_8), END)

    got = consumer.until_end()[:2]
    assert bodies(got) == ["größe", samples.NOT_UTF_8]
    for it in got:
        assert (it.properties, it.persistent, it.priority) == ({"own": "7"}, True, 7)
        assert (it.correlation_id, it.type, it.reply_to) == ("call", "order", "queue://r")
    text, binary = client.take(2)
    assert (text.body, binary.body) == ("größe".encode(), samples.NOT_UTF_8)
    assert ["content-length" in it.headers for it in (text, binary)] == [False, True]
    headers |= {"own": "7", "flag": "true", "long": "-8", "part": "2.5", "message-id": ids[0]}
    assert text.headers.items() >= headers.items()


@each_version
def test_a_property_of_jms_takes_the_place_of_a_header(stage):
    queue, client = new_queue(), stage.stomp()
    own = {"content-type": "application/json", "type": "own", "priority": "high"}
    own |= {"transaction": "42", "timestamp": "noon"}

    stage.admin.send(queue, "{}", properties=own | {"subscription": "forged"}, type="order")

    name = client.subscribe(path(queue))
    assert client.take()[0].headers.items() >= (own | {"subscription": name}).items()


@each_version
@pytest.mark.parametrize("mode", ["2", "PERSISTENT"])
def test_the_fields_of_jms_can_be_given_by_their_names(stage, mode):
    queue, client = new_queue(), stage.stomp()
    fields = {"JMSCorrelationID": "call", "JMSType": "order", "JMSReplyTo": "topic://r"}
    fields |= {"JMSPriority": "7", "JMSDeliveryMode": mode, "JMSXUserID": "forged"}

    client.send(path(queue), "", persistent="false", **fields, **{"content-type": "text/csv"})

    (it,) = stage.drain(queue)
    assert (it.properties, it.persistent, it.priority) == ({"content-type": "text/csv"}, True, 7)
    assert (it.correlation_id, it.type, it.reply_to) == ("call", "order", "topic://r")


@each_version
def test_a_reply_to_without_a_prefix_is_only_text(stage):
    topic, client = new_topic(), stage.stomp()
    consumer = stage.session().consumer(topic)
    client.subscribe(path(topic))

    client.send(path(topic), "", **{"reply-to": "plain"})

    assert client.take()[0].headers["reply-to"] == "plain"
    assert [(it.reply_to, it.properties) for it in consumer.take()] == [
        (None, {"reply-to": "plain"})
    ]


@each_version
def test_connected_names_the_client_and_its_request(stage):
    name = unique("client")

    connected = stage.stomp({"client-id": name, "request-id": "first"}).connected

    assert (connected["session"], connected["response-id"]) == (name, "first")


@each_version
def test_what_jms_has_compressed_arrives_plain(stage):
    queue, client = new_queue(), stage.stomp()

    stage.session(options={"useCompression": True}).send(queue, "größe", samples.NOT_UTF_8)

    client.subscribe(path(queue))
    assert [frame.body for frame in client.take(2)] == ["größe".encode(), samples.NOT_UTF_8]


@pytest.mark.lengthy
@since_1_1
def test_the_server_sends_heartbeats(stage):
    client = stage.stomp(heartbeats=(0, 500), heart_beat_receive_scale=2 * WAIT_SECONDS)

    client.wait_until(lambda: client.heartbeats >= 3, "heart-beats")

    assert int(client.connected["heart-beat"].split(",")[0]) > 0
    client.send(path(new_topic()), "alive")


def answer_to(stage, frame):
    """All that the server says until it closes the connection."""
    answer, address = b"", stage.server.address(stage.next_node(), "stomp")
    with socket.create_connection(address, WAIT_SECONDS) as raw, suppress(ConnectionResetError):
        raw.sendall(frame)
        while more := raw.recv(4096):
            answer += more
    return answer


@pytest.mark.lengthy
@staged(["1.2"], nodes=[1])
def test_a_client_whose_heartbeats_stop_is_dropped(stage):
    frame = b"CONNECT\naccept-version:1.2\nhost:any\nheart-beat:500,0\n\n\0"

    assert answer_to(stage, frame).startswith(b"CONNECTED\n")


@staged(["1.2"], nodes=[1])
def test_an_unknown_version_is_refused(stage):
    assert answer_to(stage, b"CONNECT\naccept-version:2.0\n\n\0").startswith(b"ERROR\n")


MISTAKES = {
    "unknown command": ("SHOUT", {}),
    "no destination": ("SEND", {}),
    "bad selector": ("SUBSCRIBE", {"id": 1, "destination": "/queue/news", "selector": "a = ="}),
    "unknown subscription": ("UNSUBSCRIBE", {"id": "none"}),
    "unknown message": ("ACK", {"id": "none", "message-id": "none", "subscription": "none"}),
    "commit of nothing": ("COMMIT", {"transaction": "none"}),
    "send in nothing": ("SEND", {"destination": "/queue/news", "transaction": "none"}),
    "second begin": ("BEGIN", {"transaction": "open"}),
}


@staged(STOMP_VERSIONS, nodes=[1])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gets_an_error(stage, mistake):
    client = stage.stomp()
    client.request("BEGIN", {"transaction": "open"})

    with refusal():
        client.request(*MISTAKES[mistake])

    assert client.errors[0].headers.keys() >= {"message", "receipt-id"}
