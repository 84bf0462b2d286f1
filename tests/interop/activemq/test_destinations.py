"""Queues, topics, temporary destinations, wildcards and lists."""

import pytest

from activemq.jms import CLIENT, END, TRANSACTED, take_among
from activemq.messages import bodies, marked, numbers
from activemq.stage import name_of, new_queue, new_topic, staged
from harness.driver import ClientError
from harness.waiting import wait_until


@staged()
def test_a_queue_keeps_messages_in_order_for_a_later_consumer(stage):
    queue = new_queue()

    stage.session().send(queue, *numbers(20))

    assert marked(stage.drain(queue)) == numbers(20)
    assert stage.drain(queue) == []


@staged()
def test_consumers_share_a_queue(stage):
    queue = new_queue()
    consumers = [stage.session(options={"prefetchPolicy.all": 2}).consumer(queue) for _ in "abc"]

    stage.admin.send(queue, *numbers(30))
    for consumer in consumers:
        consumer.wait_until_buffered(2)

    shares = take_among(consumers, 30)
    assert sorted((it.body for share in shares for it in share), key=int) == numbers(30)


@staged()
def test_a_deleted_queue_loses_its_messages(stage):
    queue = new_queue()
    stage.admin.send(queue, "lost")

    stage.admin.delete(queue)

    assert stage.drain(queue, stage.session()) == []


@staged()
def test_each_subscriber_gets_what_is_sent_from_then_on(stage):
    topic = new_topic()
    stage.admin.send(topic, "unheard")
    first = stage.session().consumer(topic)
    stage.admin.send(topic, "early")
    later = [stage.session().consumer(topic, listens=listens) for listens in (False, True)]

    stage.admin.send(topic, "stored")
    stage.admin.send(topic, "transient", END, persistent=False)

    assert bodies(first.until_end()) == ["early", "stored", "transient"]
    assert [bodies(it.until_end()) for it in later] == [["stored", "transient"]] * 2


@staged()
def test_no_local_leaves_out_what_its_connection_sends(stage):
    topic, session = new_topic(), stage.session()
    choosy, plain = session.consumer(topic, no_local=True), session.consumer(topic)

    session.sibling().send(topic, "local")
    stage.admin.send(topic, "remote", END)

    assert bodies(choosy.until_end()) == ["remote"]
    assert bodies(plain.until_end()) == ["local", "remote"]


@staged()
@pytest.mark.parametrize("kind", ["queue", "topic"])
@pytest.mark.parametrize("first", ["requester", "responder"])
def test_request_and_reply(stage, kind, first):
    requests = new_queue()
    responder = stage.session() if first == "responder" else None
    requester = stage.session()
    replies = requester.temporary(kind)
    consumer = requester.consumer(replies)

    for number in numbers(3):
        requester.send(requests, number, reply_to=replies, correlation_id=f"call {number}")
    responder = responder or stage.session()
    for request in responder.consumer(requests).take(3):
        responder.send(request.reply_to, request.body * 2, correlation_id=request.correlation_id)

    got = [(it.body, it.correlation_id, it.destination) for it in consumer.take(3)]
    assert got == [(number * 2, f"call {number}", replies) for number in numbers(3)]


def is_refused(session, destination):
    try:
        session.send(destination, "late")
    except ClientError as error:
        if "InvalidDestinationException" not in str(error) and "not exist" not in str(error):
            raise
        return True
    return False


@staged()
@pytest.mark.parametrize("kind", ["queue", "topic"])
@pytest.mark.parametrize("end", ["delete", "disconnect"])
def test_a_temporary_destination_ends(stage, kind, end):
    owner, other = stage.session(), stage.session()
    temporary = owner.temporary(kind)
    wait_until(lambda: not is_refused(other, temporary), "the other to learn of it")

    if end == "delete":
        owner.delete(temporary)
    else:
        owner.disconnect()

    wait_until(lambda: is_refused(other, temporary), "the other to learn of its end")


@staged(nodes=[1])
@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_a_reply_to_one_that_has_left_spoils_no_transaction(stage, kind):
    requests, requester = new_queue(), stage.session()
    replies = requester.temporary(kind)
    requester.send(requests, "request")
    requester.delete(replies)
    responder = stage.session(TRANSACTED, {"watchTopicAdvisories": False})
    responder.consumer(requests).take()

    assert is_refused(responder, replies)
    responder.commit()

    responder.close()
    assert stage.drain(requests) == []


@staged()
def test_a_temporary_queue_is_known_before_a_message_that_names_it(stage):
    requests, requester, responder = new_queue(), stage.session(), stage.session()
    consumer = responder.consumer(requests)

    for _ in range(3):
        replies = requester.temporary()
        requester.send(requests, replies)
        responder.knock(consumer.take()[0].body)
        assert bodies(requester.consumer(replies).take()) == [None]


@staged()
def test_a_temporary_queue_outlasts_its_consumers(stage):
    session = stage.session(CLIENT)
    queue = session.temporary()
    session.send(queue, "acked", "unacked")
    consumer = session.consumer(queue)
    session.acknowledge(consumer.take()[0])
    consumer.take()

    session.close()

    assert marked(stage.drain(queue, session.sibling())) == ["unacked*"]


@staged()
@pytest.mark.parametrize("new", [new_queue, new_topic])
@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("{0}.*", ["a", "b"]),
        ("{0}.*.x", ["a.x", "b.x"]),
        ("{0}.a.>", ["a", "a.x", "a.x.y"]),
        ("{0}.b,{0}.a.x", ["a.x", "b"]),
        ("{0}.b,{0}.*.*.y", ["a.x.y", "b"]),
    ],
    ids=["star", "inner-star", "rest", "list", "list-with-star"],
)
def test_wildcards_and_lists_choose_destinations(stage, new, pattern, matched):
    kind, _, root = new().partition("://")
    names = ["a", "a.x", "a.x.y", "b", "b.x"]
    consumer = stage.session().consumer(f"{kind}://{pattern.format(root)}")

    for name in names:
        stage.admin.send(f"{kind}://{root}.{name}", name, END)

    got = [it for _ in matched for it in consumer.until_end()]
    assert sorted((it.body, it.destination) for it in got) == [
        (name, f"{kind}://{root}.{name}") for name in matched
    ]
    assert consumer.receive(timeout_ms=100) == []


@staged()
def test_a_wildcard_reads_and_acks_queues_that_were_there(stage):
    root = new_queue()
    for name in "ab":
        stage.admin.send(f"{root}.{name}", name)
    session = stage.session()

    assert sorted(bodies(session.consumer(f"{root}.>").take(2))) == ["a", "b"]
    session.close()

    assert [stage.drain(f"{root}.{name}") for name in "ab"] == [[], []]


@staged()
def test_a_producer_sends_to_each_of_a_list(stage):
    queues, topic = [new_queue(), new_queue()], new_topic()
    subscriber = stage.session().consumer(topic)

    stage.admin.send(",".join([queues[0], name_of(queues[1]), topic]), "a", "b")

    assert [bodies(stage.drain(queue)) for queue in queues] == [["a", "b"]] * 2
    assert bodies(subscriber.take(2)) == ["a", "b"]


@staged()
def test_browsing_takes_nothing(stage):
    queue = new_queue()
    session = stage.session(options={"prefetchPolicy.queueBrowserPrefetch": 4})
    assert session.browse(queue) == []
    for number in range(25):
        stage.admin.send(queue, str(number), properties={"number": number})
    taker = stage.session(options={"prefetchPolicy.all": 0})
    taker.consumer(queue).take(2)
    taker.close()

    assert marked(session.browse(queue)) == numbers(2, 25)
    assert bodies(session.browse(queue, "number > 19")) == numbers(20, 25)
    assert marked(stage.drain(queue)) == numbers(2, 25)


@staged()
def test_a_browser_pulls(stage):
    queue = new_queue()
    stage.admin.send(queue, *numbers(5))

    assert bodies(stage.session(options={"prefetchPolicy.all": 0}).browse(queue)) == numbers(5)
