"""Logins, ACLs and quotas. All is over TLS, which the client verifies."""

import time

import pytest
from pika import spec
from pika.credentials import ExternalCredentials

from amqp.channel import ACCESS_REFUSED, PRECONDITION_FAILED, table, texts
from amqp.raw import GREETING, Raw, entry, sized
from amqp.servers import OTHER_VHOST, address_of
from amqp.stage import staged
from harness.security import ADMIN, CREATE, DELETE, DESCRIBE, PASSWORD, READ, WRITE, settle
from harness.topic import unique

secured = staged(nodes=[1], secured=True)


def new_user(stage, *rights):
    user = unique("user")
    stage.server.add_user(user, rights)
    return user


def amqplain(user, password):
    fields = {"LOGIN": user, "PASSWORD": password}
    return b"".join(entry(name, b"S" + sized(text.encode())) for name, text in fields.items())


@secured
def test_a_login_needs_the_password(stage):
    def answers(user, password):
        plain = stage.raw().log_in("PLAIN", f"\0{user}\0{password}".encode())
        return [plain, stage.raw().log_in("AMQPLAIN", amqplain(user, password))]

    user = new_user(stage)

    for known in (user, ADMIN.user):
        assert [it.NAME for it in answers(known, PASSWORD)] == ["Connection.Tune"] * 2
    for wrong in [(user, "wrong"), (user, ""), ("nobody", PASSWORD), ("guest", "guest")]:
        assert [it.reply_code for it in answers(*wrong)] == [ACCESS_REFUSED] * 2


@secured
def test_nothing_is_served_without_tls(stage):
    raw = Raw(address_of(stage.nodes[0]), tls=None)
    stage.callback(raw.close)

    raw.write(GREETING)

    assert b"PLAIN" not in raw.rest()


@secured
def test_a_certificate_names_the_user(stage):
    queue = stage.queue()
    user = new_user(stage, (READ, queue))
    stage.admin.send(queue, "secret")

    identity = stage.server.authority.issue(user)
    channel = stage.channel(identity=identity, credentials=ExternalCredentials())

    assert texts(channel.drain(queue)) == ["secret"]
    with channel.refusal(ACCESS_REFUSED, spec.Queue.Delete):
        channel.queue_delete(queue)


@secured
def test_external_needs_a_certificate(stage):
    assert stage.raw().log_in("EXTERNAL", b"").reply_code == ACCESS_REFUSED


@secured
def test_the_user_id_has_to_be_that_of_the_publisher(stage):
    exchange = stage.exchange()
    queue, user = stage.bound(exchange), new_user(stage, (WRITE, exchange))
    channel = stage.channel(user=user)

    channel.publish(exchange, "", "genuine", user_id=user)
    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.publish(exchange, "", "forged", user_id=ADMIN.user)

    assert [it.properties.user_id for it in stage.admin.drain(queue)] == [user]


# What is blamed, the rights that it needs, and the call. Q and X exist, and NEW does not.
ACTIONS = {
    "declare a queue": (
        spec.Queue.Declare,
        [(CREATE, "NEW")],
        lambda it, n: it.queue_declare(n["NEW"], durable=True),
    ),
    "declare an exchange": (
        spec.Exchange.Declare,
        [(CREATE, "NEW")],
        lambda it, n: it.exchange_declare(n["NEW"]),
    ),
    "delete a queue": (spec.Queue.Delete, [(DELETE, "Q")], lambda it, n: it.queue_delete(n["Q"])),
    "delete an exchange": (
        spec.Exchange.Delete,
        [(DELETE, "X")],
        lambda it, n: it.exchange_delete(n["X"]),
    ),
    "publish": (spec.Basic.Publish, [(WRITE, "X")], lambda it, n: it.publish(n["X"], "", "body")),
    "consume": (spec.Basic.Consume, [(READ, "Q")], lambda it, n: it.consumer(n["Q"])),
    "get": (spec.Basic.Get, [(READ, "Q")], lambda it, n: it.get(n["Q"])),
    "purge": (spec.Queue.Purge, [(READ, "Q")], lambda it, n: it.queue_purge(n["Q"])),
    "bind": (
        spec.Queue.Bind,
        [(READ, "X"), (WRITE, "Q")],
        lambda it, n: it.queue_bind(n["Q"], n["X"]),
    ),
    "unbind": (
        spec.Queue.Unbind,
        [(READ, "X"), (WRITE, "Q")],
        lambda it, n: it.queue_unbind(n["Q"], n["X"]),
    ),
    "bind an exchange": (
        spec.Exchange.Bind,
        [(READ, "X"), (WRITE, "amq.direct")],
        lambda it, n: it.exchange_bind("amq.direct", n["X"]),
    ),
    "name an alternate exchange": (
        spec.Exchange.Declare,
        [(CREATE, "NEW"), (READ, "NEW"), (WRITE, "X")],
        lambda it, n: it.exchange_declare(n["NEW"], arguments=table(alternate_exchange=n["X"])),
    ),
    "name a dead-letter exchange": (
        spec.Queue.Declare,
        [(CREATE, "NEW"), (READ, "NEW"), (WRITE, "X")],
        lambda it, n: it.queue_declare(
            n["NEW"], durable=True, arguments=table(x_dead_letter_exchange=n["X"])
        ),
    ),
}

# RabbitMQ has no right to describe, and its default exchange has a name to give rights on.
OWN_ACTIONS = {
    "look for a queue": (spec.Queue.Declare, [(DESCRIBE, "Q")], lambda it, n: it.inspect(n["Q"])),
    "look for an exchange": (
        spec.Exchange.Declare,
        [(DESCRIBE, "X")],
        lambda it, n: it.exchange_declare(n["X"], passive=True),
    ),
    "send to a queue": (spec.Basic.Publish, [(WRITE, "Q")], lambda it, n: it.send(n["Q"], "body")),
    "send a copy to a queue": (
        spec.Basic.Publish,
        [(WRITE, "Q"), (WRITE, "NEW")],
        lambda it, n: it.send(n["NEW"], "body", headers={"BCC": [n["Q"]]}),
    ),
    "send dead letters to a queue": (
        spec.Queue.Declare,
        [(CREATE, "NEW"), (READ, "NEW"), (WRITE, "Q")],
        lambda it, n: it.queue_declare(
            n["NEW"], arguments=table(x_dead_letter_exchange="", x_dead_letter_routing_key=n["Q"])
        ),
    ),
}


@secured
@pytest.mark.parametrize(
    "action", [*ACTIONS, *(pytest.param(it, marks=pytest.mark.corewood_only) for it in OWN_ACTIONS)]
)
def test_each_right_is_needed_and_together_they_suffice(stage, action):
    blamed, needs, call = (ACTIONS | OWN_ACTIONS)[action]
    names = {"Q": stage.queue(), "X": stage.exchange(), "NEW": unique("new")}
    rights = [(operation, names.get(name, name)) for operation, name in needs]

    for lacking in rights:
        channel = stage.channel(user=new_user(stage, *(it for it in rights if it != lacking)))
        with channel.refusal(ACCESS_REFUSED, blamed):
            call(channel, names)

    call(stage.channel(user=new_user(stage, *rights)), names)


@pytest.mark.corewood_only
@secured
def test_rights_are_for_one_virtual_host(stage):
    queue = stage.queue()
    stage.channel(virtual_host=OTHER_VHOST).queue_declare(queue, durable=True)
    names = {"/": queue, OTHER_VHOST: f"{OTHER_VHOST}/{queue}"}

    for vhost, name in names.items():
        user, (other,) = new_user(stage, (READ, name)), names.keys() - {vhost}
        assert stage.channel(user=user, virtual_host=vhost).get(queue) is None
        refused = stage.channel(user=user, virtual_host=other)
        with refused.refusal(ACCESS_REFUSED, spec.Basic.Get):
            refused.get(queue)


@pytest.mark.corewood_only
@secured
def test_a_prefix_allows_names_that_the_server_chooses(stage):
    user = new_user(stage)
    channel = stage.channel(user=user)
    refused = channel.sibling()
    with refused.refusal(ACCESS_REFUSED, spec.Queue.Declare):
        refused.queue_declare("", exclusive=True)

    stage.server.cwctl(
        "acl", "allow", user, "--topic", "amq.gen-", "--prefix", "--operation", "all"
    )

    settle(stage.server.kafka)
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.send(queue, "mine")
    assert texts(channel.drain(queue)) == ["mine"]


@pytest.mark.corewood_only
@secured
def test_a_right_that_is_taken_away_is_gone_for_open_channels(stage):
    queue = stage.queue()
    user = new_user(stage, (WRITE, queue))
    channel = stage.channel(user=user)
    channel.send(queue, "allowed")

    stage.server.cwctl("acl", "remove", user)

    settle(stage.server.kafka)
    with channel.refusal(ACCESS_REFUSED, spec.Basic.Publish):
        channel.send(queue, "refused")
    assert texts(stage.admin.drain(queue)) == ["allowed"]


@pytest.mark.corewood_only
@secured
def test_a_deleted_user_loses_its_connections(stage):
    queue = stage.queue()
    user = new_user(stage, (READ, queue))
    stage.admin.send(queue, "held")
    stage.channel(user=user).consumer(queue).wait_for(1)

    stage.server.cwctl("user", "delete", user)

    assert texts(stage.admin.take(queue)) == ["held"]


@pytest.mark.corewood_only
@pytest.mark.lengthy
@secured
@pytest.mark.parametrize("side", ["producer", "consumer"])
def test_a_quota_slows_its_user_and_refuses_nothing(stage, side):
    queue, bodies = stage.queue(), [bytes(100_000)] * 50
    user = new_user(stage, (WRITE, queue), (READ, queue))
    stage.server.cwctl("quota", "set", user, f"--{side}-rate", "1000000")
    settle(stage.server.kafka)
    channel, began = stage.channel(user=user), time.monotonic()

    channel.send(queue, *bodies)
    got = channel.consumer(queue, auto_ack=True).wait_for(len(bodies))

    # Five seconds' worth. A client may be one ahead, and a consumer a further 512 KiB.
    assert time.monotonic() - began > 3
    assert [len(it.body) for it in got] == [len(body) for body in bodies]
