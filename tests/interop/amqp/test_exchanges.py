"""Exchanges, bindings, and where messages go."""

import pytest
from pika import spec
from pika.exceptions import UnroutableError

from amqp.channel import (
    ACCESS_REFUSED,
    NOT_FOUND,
    PRECONDITION_FAILED,
    table,
    texts,
)
from amqp.stage import on_one_node, staged, with_each_queue
from harness.topic import unique

PREDECLARED = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.topic": "topic",
    "amq.headers": "headers",
    "amq.match": "headers",
}

KEYS = ["", "a", "b", "a.b", "a.c", "b.a", "a.b.c", "a.b.b.c", "a..c", "a.", "ab", "*"]
MATCHES = {
    "": [""],
    "a.b": ["a.b"],
    "#": KEYS,
    "#.#": KEYS,
    "*": ["a", "b", "ab", "*"],
    "*.*": ["a.b", "a.c", "b.a", "a."],
    "a.*": ["a.b", "a.c", "a."],
    "a.#": ["a", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c", "a."],
    "#.c": ["a.c", "a.b.c", "a.b.b.c", "a..c"],
    "a.*.c": ["a.b.c", "a..c"],
    "a.#.c": ["a.c", "a.b.c", "a.b.b.c", "a..c"],
    "#.b.#": ["b", "a.b", "b.a", "a.b.c", "a.b.b.c"],
    "*.#.*.c": ["a.b.c", "a.b.b.c", "a..c"],
    "a*": [],
}

HEADERS = {
    "none": None,
    "a": {"a": "1"},
    "ab": {"a": "1", "b": 2},
    "other b": {"b": 3},
    "b as text": {"b": "2"},
    "x": {"x-a": "1"},
    "ax": {"a": "1", "x-a": "1"},
}
HEADER_MATCHES = [
    ({"a": "1", "b": 2}, ["ab"]),
    ({"x-match": "all", "a": "1"}, ["a", "ab", "ax"]),
    ({"x-match": "any", "a": "1", "b": 3}, ["a", "ab", "other b", "ax"]),
    ({"x-match": "all", "a": "1", "x-a": "1"}, ["a", "ab", "ax"]),
    ({"x-match": "any", "b": 2, "x-a": "1"}, ["ab"]),
    ({"x-match": "all-with-x", "a": "1", "x-a": "1"}, ["ax"]),
    ({"x-match": "any-with-x", "b": 2, "x-a": "1"}, ["ab", "x", "ax"]),
    ({"x-match": "all", "b": None}, ["ab", "other b", "b as text"]),
    ({"x-match": "all"}, list(HEADERS)),
    ({"x-match": "any"}, []),
]


def routed(stage, exchange, keys, queues):
    """What each queue has, once a message has been published with each key."""
    channel = stage.channel()
    for key in keys:
        channel.publish(exchange, key, key)
    return [texts(channel.drain(queue)) for queue in queues]


def private_queue(stage):
    """The cheapest kind, for tests that need many. Only `stage.admin` can read it."""
    return stage.admin.queue_declare("", exclusive=True).method.queue


@with_each_queue
def test_direct(stage):
    exchange = stage.exchange("direct")
    queues = [stage.bound(exchange, "a"), stage.bound(exchange, "a", "b", "#")]

    assert routed(stage, exchange, ["a", "b", "c", "A"], queues) == [["a"], ["a", "b"]]


@with_each_queue
def test_fanout(stage):
    exchange = stage.exchange("fanout")
    queues = [stage.bound(exchange), stage.bound(exchange, "a", "b")]

    assert routed(stage, exchange, ["a", "c"], queues) == [["a", "c"]] * 2


@staged()
def test_topic(stage):
    exchange, queues = stage.exchange("topic"), {it: private_queue(stage) for it in MATCHES}
    for pattern, queue in queues.items():
        stage.admin.queue_bind(queue, exchange, pattern)

    routed(stage, exchange, KEYS, [])

    assert {it: texts(stage.admin.drain(queue)) for it, queue in queues.items()} == MATCHES


@staged()
def test_headers(stage):
    exchange, queues = stage.exchange("headers"), [private_queue(stage) for _ in HEADER_MATCHES]
    for queue, (arguments, _) in zip(queues, HEADER_MATCHES, strict=True):
        stage.admin.queue_bind(queue, exchange, "ignored", arguments)

    channel = stage.channel()
    for body, headers in HEADERS.items():
        channel.publish(exchange, "", body, headers=headers)

    for queue, (arguments, matches) in zip(queues, HEADER_MATCHES, strict=True):
        assert texts(stage.admin.drain(queue)) == matches, arguments


@on_one_node
def test_an_unknown_way_to_match_is_refused(stage):
    queue, exchange, channel = stage.queue(), stage.exchange("headers"), stage.channel()

    with channel.refusal(PRECONDITION_FAILED, spec.Queue.Bind):
        channel.queue_bind(queue, exchange, arguments={"x-match": "most"})


@staged()
def test_one_message_reaches_queues_of_both_kinds_once_each(stage):
    exchange, temporary = stage.exchange("topic"), private_queue(stage)
    durable = stage.bound(exchange, "#", "a.*", "*.b")
    for pattern in ("#", "a.b"):
        stage.admin.queue_bind(temporary, exchange, pattern)

    stage.channel().publish(exchange, "a.b", "once")

    for queue in (durable, temporary):
        (got,) = stage.admin.drain(queue)
        assert (got.method.exchange, got.method.routing_key, got.text) == (exchange, "a.b", "once")


@staged()
def test_the_predeclared_exchanges(stage):
    queue, channel = stage.queue(), stage.channel()

    for exchange, kind in PREDECLARED.items():
        channel.exchange_declare(exchange, kind, durable=True)
        channel.queue_bind(queue, exchange, queue, {"for": queue})
        channel.publish(exchange, queue, queue, headers={"for": queue})
        channel.queue_unbind(queue, exchange, queue, {"for": queue})

    assert [it.method.exchange for it in channel.drain(queue)] == list(PREDECLARED)


@staged()
def test_binding_and_unbinding_are_idempotent(stage):
    exchange = stage.exchange()
    queue = stage.bound(exchange, "a", "a", "b")

    for key in ("a", "a", "never"):
        stage.admin.queue_unbind(queue, exchange, key)
    stage.admin.queue_unbind(queue, exchange, "b", {"other": "arguments"})
    stage.admin.queue_unbind("missing", exchange, "b")
    stage.admin.queue_unbind(queue, "missing", "b")

    assert routed(stage, exchange, ["a", "b"], [queue]) == [["b"]]


@staged()
def test_bindings_go_with_their_exchange_or_their_queue(stage):
    exchange = stage.exchange("fanout")
    first, second = stage.bound(exchange), stage.bound(exchange)

    stage.admin.queue_delete(first)
    stage.queue(first)
    assert routed(stage, exchange, ["a"], [first, second]) == [[], ["a"]]

    stage.admin.exchange_delete(exchange)
    stage.admin.exchange_declare(exchange, "fanout")
    assert routed(stage, exchange, ["a"], [first, second]) == [[], []]


@staged()
def test_exchanges_bound_to_exchanges(stage):
    outer, middle, inner = stage.exchange("topic"), stage.exchange("fanout"), unique("exchange")
    stage.admin.exchange_declare(inner, "direct", internal=True)
    # There are two ways to the inner one, and one from there back to the start.
    links = [
        (middle, outer, "a.*"),
        (inner, middle, ""),
        (inner, outer, "a.b"),
        (outer, inner, "a.b"),
    ]
    for link in links:
        stage.admin.exchange_bind(*link)
    queues = [stage.bound(middle), stage.bound(inner, "a.b", "b")]

    assert routed(stage, outer, ["a.b", "a.c", "b"], queues) == [["a.b", "a.c"], ["a.b"]]

    stage.admin.exchange_unbind(*links[0])
    stage.admin.publish(outer, "a.b", "again")
    assert stage.admin.drain(queues[0]) == []
    assert [it.method.exchange for it in stage.admin.drain(queues[1])] == [outer]


@staged()
def test_alternate_exchanges_take_what_has_no_route(stage):
    last = stage.exchange("topic")
    second = stage.exchange(alternate_exchange=last)
    first = stage.exchange(alternate_exchange=second)
    queues = [stage.bound(first, "a"), stage.bound(second, "a", "b"), stage.bound(last, "*")]
    channel = stage.channel()

    for key in "abc":
        channel.publish(first, key, key, mandatory=True)
    with pytest.raises(UnroutableError):
        channel.publish(first, "d.e", "nowhere", mandatory=True)

    got = [[(it.method.exchange, it.text) for it in channel.drain(queue)] for queue in queues]
    assert got == [[(first, key)] for key in "abc"]


@on_one_node
def test_an_alternate_exchange_may_be_missing_or_lead_back(stage):
    second, channel = unique("exchange"), stage.channel()
    first = stage.exchange(alternate_exchange=second)

    with pytest.raises(UnroutableError):
        channel.publish(first, "", "missing", mandatory=True)
    channel.exchange_declare(second, arguments=table(alternate_exchange=first))
    with pytest.raises(UnroutableError):
        channel.publish(first, "", "cycle", mandatory=True)


@with_each_queue
def test_cc_and_bcc(stage):
    exchange, channel = stage.exchange(), stage.channel()
    queues = [stage.bound(exchange, *keys) for keys in (["to", "cc"], ["cc"], ["bcc"], ["other"])]

    channel.publish(exchange, "to", "bound", headers={"CC": ["cc"], "BCC": ["bcc"]})
    channel.send(queues[0], "named", headers={"CC": queues[:2], "BCC": [queues[2]]})

    wanted = [("to", {"CC": ["cc"]}), (queues[0], {"CC": queues[:2]})]
    got = [[(it.method.routing_key, it.headers) for it in channel.drain(each)] for each in queues]
    assert got == [wanted, wanted, wanted, []]
    with channel.refusal(PRECONDITION_FAILED, spec.Basic.Publish):
        channel.publish(exchange, "to", "refused", headers={"CC": "no array"})


@staged()
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("type", {"exchange_type": "fanout"}),
        ("durable", {"durable": False}),
        ("auto_delete", {"auto_delete": True}),
        ("internal", {"internal": True}),
        ("alternate-exchange", {"arguments": {"alternate-exchange": "other"}}),
    ],
)
def test_an_exchange_is_declared_again_only_as_it_is(stage, name, change):
    exchange, channel = stage.exchange(), stage.channel()
    channel.exchange_declare(exchange, durable=True)
    channel.exchange_declare(exchange, passive=True, **change)

    with channel.refusal(PRECONDITION_FAILED, spec.Exchange.Declare, f"inequivalent arg '{name}'"):
        channel.exchange_declare(exchange, **{"durable": True} | change)


@staged()
def test_deleting_an_exchange(stage):
    exchange, channel = stage.exchange(), stage.channel()
    queue = stage.bound(exchange, "key")

    with channel.refusal(PRECONDITION_FAILED, spec.Exchange.Delete, "in use"):
        channel.exchange_delete(exchange, if_unused=True)
    stage.admin.queue_unbind(queue, exchange, "key")
    for _ in range(2):
        stage.admin.exchange_delete(exchange, if_unused=True)

    assert not channel.sibling().has_exchange(exchange)


@with_each_queue
def test_an_auto_delete_exchange_goes_with_its_last_binding(stage):
    outer, inner, channel = unique("exchange"), unique("exchange"), stage.admin
    for exchange in (outer, inner):
        channel.exchange_declare(exchange, auto_delete=True)
    channel.exchange_bind(inner, outer)
    queue = stage.bound(inner, "a", "b")

    channel.queue_unbind(queue, inner, "a")
    assert [channel.has_exchange(it) for it in (outer, inner)] == [True, True]
    channel.queue_delete(queue)
    assert [channel.has_exchange(it) for it in (outer, inner)] == [False, False]


# Each call is given a channel, a queue and an internal exchange.
REFUSALS = {
    "declare a missing one passively": (
        *(NOT_FOUND, spec.Exchange.Declare),
        lambda it, *_: it.exchange_declare("missing", passive=True),
    ),
    "declare a reserved name": (
        *(ACCESS_REFUSED, spec.Exchange.Declare),
        lambda it, *_: it.exchange_declare("amq.mine"),
    ),
    "declare the default": (
        *(ACCESS_REFUSED, spec.Exchange.Declare),
        lambda it, *_: it.exchange_declare(""),
    ),
    "declare an unknown type": (
        *(PRECONDITION_FAILED, spec.Exchange.Declare),
        lambda it, *_: it.exchange_declare("odd", "odd"),
    ),
    "delete the default": (
        *(ACCESS_REFUSED, spec.Exchange.Delete),
        lambda it, *_: it.exchange_delete(""),
    ),
    "delete a predeclared one": (
        *(ACCESS_REFUSED, spec.Exchange.Delete),
        lambda it, *_: it.exchange_delete("amq.topic"),
    ),
    "bind to the default": (
        *(ACCESS_REFUSED, spec.Queue.Bind),
        lambda it, queue, _: it.queue_bind(queue, "", "key"),
    ),
    "unbind from the default": (
        *(ACCESS_REFUSED, spec.Queue.Unbind),
        lambda it, queue, _: it.queue_unbind(queue, "", queue),
    ),
    "bind to a missing one": (
        *(NOT_FOUND, spec.Queue.Bind),
        lambda it, queue, _: it.queue_bind(queue, "missing"),
    ),
    "bind a missing queue": (
        *(NOT_FOUND, spec.Queue.Bind),
        lambda it, _, exchange: it.queue_bind("missing", exchange),
    ),
    "bind a missing one": (
        *(NOT_FOUND, spec.Exchange.Bind),
        lambda it, _, exchange: it.exchange_bind("missing", exchange),
    ),
    "bind the default": (
        *(ACCESS_REFUSED, spec.Exchange.Bind),
        lambda it, _, exchange: it.exchange_bind("", exchange),
    ),
    "publish to a missing one": (
        *(NOT_FOUND, spec.Basic.Publish),
        lambda it, *_: it.publish("missing", "", "body"),
    ),
    "publish to an internal one": (
        *(ACCESS_REFUSED, spec.Basic.Publish),
        lambda it, _, exchange: it.publish(exchange, "", "body"),
    ),
}


@on_one_node
@pytest.mark.parametrize("name", REFUSALS)
def test_what_is_refused(stage, name):
    code, blamed, call = REFUSALS[name]
    queue, exchange, channel = private_queue(stage), unique("exchange"), stage.admin
    channel.exchange_declare(exchange, internal=True)

    with channel.refusal(code, blamed):
        call(channel, queue, exchange)
