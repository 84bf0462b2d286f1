"""Logins, ACLs and quotas. All is over TLS, which the clients verify."""

import time

import pytest

from activemq.jms import END, TRANSACTED
from activemq.messages import bodies
from activemq.servers import GUARDED
from activemq.stage import STOMP_VERSIONS, name_of, new_queue, new_topic, refusal, staged
from activemq.stomping import path, texts
from harness.security import PASSWORD, READ, WRITE, settle
from harness.topic import unique

secured = staged(nodes=[1], secured=True)

DENIED = "JMSSecurityException"
WRONG_LOGINS = [("reader", "wrong"), ("reader", ""), ("nobody", PASSWORD), (None, None)]


def existing(stage, new):
    destination = new(GUARDED)
    stage.admin.consumer(destination).close()
    return destination


@secured
def test_a_login_needs_the_password(stage):
    for user, password in WRONG_LOGINS:
        with refusal(DENIED):
            stage.session(user=user, password=password)


@secured
@pytest.mark.parametrize("new", [new_queue, new_topic])
def test_sending_and_consuming_need_their_rights(stage, new):
    destination = existing(stage, new)
    reader, writer = stage.session(user="reader"), stage.session(user="writer")
    consumer = reader.consumer(destination)

    with refusal(DENIED):
        reader.send(destination, "forged")
    with refusal(DENIED):
        writer.consumer(destination)
    with refusal(DENIED):
        reader.consumer(new())
    writer.send(destination, "allowed", END)

    assert bodies(consumer.until_end()) == ["allowed"]


@secured
def test_browsing_needs_the_right_to_read(stage):
    queue = new_queue(GUARDED)
    stage.admin.send(queue, "secret")

    with refusal(DENIED):
        stage.session(user="writer").browse(queue)
    assert bodies(stage.session(user="reader").browse(queue)) == ["secret"]


@secured
def test_creating_and_deleting_a_queue_need_their_rights(stage):
    queue = new_queue(GUARDED)
    writer, keeper = stage.session(user="writer"), stage.session(user="keeper")

    with refusal(DENIED):
        writer.send(queue, "too early")
    keeper.send(queue, "first")
    with refusal(DENIED):
        writer.delete(queue)
    assert bodies(stage.admin.browse(queue)) == ["first"]
    keeper.delete(queue)

    assert stage.drain(queue) == []


@secured
def test_neither_a_list_nor_a_transaction_gets_past_the_rights(stage):
    allowed, forbidden = existing(stage, new_queue), new_queue()
    stage.admin.send(forbidden, "secret")
    writer = stage.session(user="writer")

    with refusal(DENIED):
        writer.send(f"{allowed},{name_of(forbidden)}", "forged")
    with refusal(DENIED):
        writer.sibling(TRANSACTED).send(forbidden, "forged")
    with refusal(DENIED):
        stage.session(user="reader").consumer(f"{allowed},{name_of(forbidden)}")
    with refusal(DENIED):
        stage.session(user="reader").consumer("topic://>")

    assert bodies(stage.drain(forbidden)) == ["secret"]


@secured
def test_temporary_destinations_need_no_right(stage):
    session = stage.session(user="stranger")

    for kind in ("queue", "topic"):
        temporary = session.temporary(kind)
        consumer = session.consumer(temporary)
        session.send(temporary, kind)
        assert bodies(consumer.take()) == [kind]


@secured
def test_a_durable_subscription_needs_only_the_right_to_its_topic(stage):
    topic, options = existing(stage, new_topic), {"clientID": unique("client")}
    session = stage.session(options=options, user="reader")
    session.consumer(topic, None, "news").close()
    stage.admin.send(topic, "kept")

    with refusal(DENIED):
        session.consumer(new_topic(), None, "other")
    consumer = session.consumer(topic, None, "news")
    assert bodies(consumer.take()) == ["kept"]
    consumer.close()
    session.unsubscribe("news")


@pytest.mark.corewood_only
@secured
def test_a_durable_subscription_belongs_to_its_user(stage):
    topic, options = new_topic(), {"clientID": unique("client")}
    owner = stage.session(options=options)
    owner.consumer(topic, None, "news").close()
    stage.admin.send(topic, "secret")
    other = stage.session(options=options, user="reader")

    with refusal():
        other.unsubscribe("news")
    with refusal():
        other.consumer(new_topic(GUARDED), None, "news")

    assert bodies(owner.consumer(topic, None, "news").take()) == ["secret"]


@pytest.mark.corewood_only
@secured
def test_a_wildcard_gets_the_queues_that_its_user_may_read(stage):
    name = unique("queue")
    stage.admin.send(f"queue://hidden.{name}", "secret")
    consumer = stage.session(user="reader").consumer(f"queue://*.{name}")

    stage.admin.send(f"queue://{GUARDED}{name}", "allowed", END)

    assert bodies(consumer.until_end()) == ["allowed"]
    assert bodies(stage.drain(f"queue://hidden.{name}")) == ["secret"]


@pytest.mark.corewood_only
@staged(["6"], nodes=[1], secured=True)
def test_a_certificate_names_the_user(stage):
    queue = existing(stage, new_queue)
    login = {"identity": stage.server.authority.issue("writer"), "user": None, "password": None}
    session, client = stage.session(**login), stage.stomp(**login)

    session.send(queue, "jms")
    client.send(path(queue), "stomp")
    with refusal(DENIED):
        session.consumer(queue)
    with refusal():
        client.subscribe(path(queue))

    assert bodies(stage.drain(queue)) == ["jms", "stomp"]


@pytest.mark.corewood_only
@pytest.mark.lengthy
@staged(["6"], nodes=[1], secured=True)
@pytest.mark.parametrize("side", ["produce", "consume"])
def test_a_quota_slows_its_user_and_refuses_nothing(stage, side):
    queue, user, sent = existing(stage, new_queue), unique("user"), [bytes(100_000)] * 50
    stage.server.add_user(user, [(WRITE, name_of(queue)), (READ, name_of(queue))])
    stage.server.cwctl("quota", "set", user, f"--{side}r-rate", "1000000")
    settle(stage.server.kafka)
    session, began = stage.session(options={"prefetchPolicy.all": 2}, user=user), time.monotonic()

    session.send(queue, *sent)
    got = session.consumer(queue).take(len(sent))

    # Five seconds' worth. A client may be one ahead, and a consumer a further 512 KiB.
    assert time.monotonic() - began > 3
    assert bodies(got) == sent


@staged(STOMP_VERSIONS, nodes=[1], secured=True)
def test_stomp_needs_the_password_and_the_rights(stage):
    queue = path(existing(stage, new_queue))
    for user, password in WRONG_LOGINS:
        with refusal():
            stage.stomp(user=user, password=password)

    with refusal():
        stage.stomp(user="reader").send(queue, "forged")
    with refusal():
        stage.stomp(user="writer").subscribe(queue)
    stage.stomp(user="writer").send(queue, "allowed")

    reader = stage.stomp(user="reader")
    reader.subscribe(queue)
    assert texts(reader.take()) == ["allowed"]
