"""Local transactions."""

import pytest

from activemq.jms import END, TRANSACTED
from activemq.messages import bodies, marked, numbers
from activemq.stage import new_queue, new_topic, staged
from harness.topic import unique

HASTY = {"redeliveryPolicy.initialRedeliveryDelay": 0, "redeliveryPolicy.redeliveryDelay": 0}


@staged()
def test_sends_appear_at_the_commit(stage):
    queues, topic, session = [new_queue(), new_queue()], new_topic(), stage.session(TRANSACTED)
    listener = stage.session(options={"clientID": unique("client")})
    consumers = [*map(listener.consumer, [*queues, topic]), listener.consumer(topic, None, "news")]

    for destination in (*queues, topic):
        session.send(destination, "dropped")
    session.rollback()
    for destination in (*queues, topic):
        session.send(destination, "a", "b")
        stage.admin.send(destination, END)
    assert [it.until_end() for it in consumers] == [[]] * 4
    session.commit()

    for destination in (*queues, topic):
        stage.admin.send(destination, END)
    assert [bodies(it.until_end()) for it in consumers] == [["a", "b"]] * 4


@staged()
@pytest.mark.parametrize("end", ["commit", "rollback", "close", "disconnect"])
def test_acks_and_sends_go_together(stage, end):
    source, target, session = new_queue(), new_queue(), stage.session(TRANSACTED)
    stage.admin.send(source, *"abc")
    session.send(target, *bodies(session.consumer(source).take(2)))

    getattr(session, end)()
    session.disconnect()

    wanted = [["c"], ["a", "b"]] if end == "commit" else [["a*", "b*", "c"], []]
    assert [marked(stage.drain(queue)) for queue in (source, target)] == wanted


@staged()
@pytest.mark.parametrize("prefetch", [0, 1, 4])
def test_a_transaction_takes_more_than_the_prefetch_size(stage, prefetch):
    queue = new_queue()
    session = stage.session(TRANSACTED, HASTY | {"prefetchPolicy.all": prefetch})
    stage.admin.send(queue, *numbers(16))
    consumer = session.consumer(queue)

    assert marked(consumer.take(10)) == numbers(10)
    session.rollback()
    assert marked(consumer.take(10)) == [f"{it}*" for it in numbers(10)]
    session.commit()
    assert marked(consumer.take(4)) == numbers(10, 14)
    session.commit()
    session.close()

    assert bodies(stage.drain(queue)) == ["14", "15"]


@staged()
def test_a_commit_covers_several_consumers_and_one_that_has_closed(stage):
    queues, topic = [new_queue(), new_queue()], new_topic()
    session = stage.session(TRANSACTED, {"clientID": unique("client")})
    consumers = [*map(session.consumer, queues), session.consumer(topic, None, "news")]
    for destination, consumer in zip((*queues, topic), consumers, strict=True):
        stage.admin.send(destination, "taken")
        consumer.take()

    consumers[0].close()
    session.commit()
    session.close()

    assert [stage.drain(queue) for queue in queues] == [[], []]
    stage.admin.send(topic, END)
    assert session.sibling().consumer(topic, None, "news").until_end() == []


@staged()
def test_sessions_of_one_connection_commit_apart(stage):
    queue, kept = new_queue(), stage.session(TRANSACTED)
    dropped = kept.sibling(TRANSACTED)
    kept.commit()

    for number in numbers(5):
        dropped.send(queue, "dropped")
        kept.send(queue, number)
        kept.commit()
    dropped.rollback()

    assert bodies(stage.drain(queue)) == numbers(5)


@staged()
def test_a_reply_is_sent_by_the_commit_that_takes_its_request(stage):
    requests, requester = new_queue(), stage.session()
    replies, responder = requester.temporary(), stage.session(TRANSACTED, HASTY)
    requester.send(requests, "request", reply_to=replies)
    consumer = responder.consumer(requests)

    responder.send(consumer.take()[0].reply_to, "dropped")
    responder.rollback()
    responder.send(consumer.take()[0].reply_to, "reply")
    responder.commit()

    assert bodies(stage.drain(replies, requester)) == ["reply"]
