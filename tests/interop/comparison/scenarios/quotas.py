"""Quotas. All rates are too high to slow anybody."""

from collections.abc import Sequence

from comparison.peer import CLOSED, Peer, scenario
from harness import wire
from harness.messages import Message
from harness.security import settle

EXACT, DEFAULT, SPECIFIED = range(3)
USER, CLIENT = "user", "client-id"
WRITING, READING = "producer_byte_rate", "consumer_byte_rate"
RATE = 1e12

Entity = Sequence[tuple[str, str | None]]


def _entry(entity: Entity, *changes: tuple[str, float | None]) -> Message:
    return {
        "entity": [{"entity_type": kind, "entity_name": name} for kind, name in entity],
        "ops": [{"key": key, "value": it or 0.0, "remove": it is None} for key, it in changes],
    }


def _named(answer: Message) -> Message:
    """Gives each entry one name in place of its entity, whose parts come in any order."""
    for entry in answer.get("entries") or []:
        parts = (f"{it['entity_type']}={it['entity_name']}" for it in entry.pop("entity"))
        entry["name"] = " ".join(sorted(set(parts)))
    return answer


def _described(
    peer: Peer, *components: tuple[str, int, str | None], strict: bool = False
) -> Message:
    fields = ("entity_type", "match_type", "match")
    wanted = [dict(zip(fields, each, strict=True)) for each in components]
    return _named(peer.call("DescribeClientQuotas", components=wanted, strict=strict))


def _remove_all(peer: Peer) -> None:
    settle(peer.broker)
    for entry in peer.call("DescribeClientQuotas")["entries"]:
        removals = [{"key": each["key"], "remove": True} for each in entry["values"]]
        entries = [{"entity": entry["entity"], "ops": removals}]
        wire.checked(peer.call("AlterClientQuotas", entries=entries)["entries"][0])


@scenario("DescribeClientQuotas", secured=True)
def descriptions(peer: Peer) -> None:
    user, client = peer.name("user"), peer.name("client")
    users: list[Entity] = [[], [(USER, user)], [(USER, None)]]
    clients: list[Entity] = [[], [(CLIENT, client)], [(CLIENT, None)]]
    entities = [[*one, *other] for one in users for other in clients if one or other]
    entries = [_entry(it, (WRITING, RATE), (READING, 2 * RATE)) for it in entities]
    for answer in peer.call("AlterClientQuotas", entries=entries)["entries"]:
        wire.checked(answer)
    settle(peer.broker)

    cases: dict[str, list[tuple[str, int, str | None]]] = {
        "everything": [],
        "a user": [(USER, EXACT, user)],
        "a client": [(CLIENT, EXACT, client)],
        "both": [(CLIENT, EXACT, client), (USER, EXACT, user)],
        "the default user": [(USER, DEFAULT, None)],
        "any user": [(USER, SPECIFIED, None)],
        "any client of a user": [(USER, EXACT, user), (CLIENT, SPECIFIED, None)],
        "unknown user": [(USER, EXACT, "unknown")],
    }
    for case, components in cases.items():
        peer.keep(case, _described(peer, *components))
        peer.keep(f"{case}, strictly", _described(peer, *components, strict=True))
    cases = {
        "exact without a name": [(USER, EXACT, None)],
        "default with a name": [(USER, DEFAULT, user)],
        "any with a name": [(USER, SPECIFIED, user)],
        "unknown match type": [(USER, 9, None)],
        "type twice": [(USER, EXACT, user), (USER, DEFAULT, None)],
        "no type": [("", SPECIFIED, None)],
        "unknown type": [("colour", SPECIFIED, None)],
        "addresses": [("ip", SPECIFIED, None)],
        "addresses and users": [("ip", SPECIFIED, None), (USER, SPECIFIED, None)],
    }
    for case, components in cases.items():
        peer.keep(case, _described(peer, *components))
    _remove_all(peer)


@scenario("AlterClientQuotas", secured=True)
def changes(peer: Peer) -> None:
    def ask(case: str, *entries: Message, validate_only: bool = False) -> None:
        answer = peer.call(peer.api, entries=entries, validate_only=validate_only)
        peer.keep(case, answer if answer == CLOSED else _named(answer))

    a, b, c, odd = ([(USER, peer.name(it))] for it in ("a", "b", "c", "odd"))
    ask("nothing")
    ask("set", _entry(a, (WRITING, RATE), (READING, RATE)), _entry(b, (READING, RATE)))
    ask("changed", _entry(a, (WRITING, 2 * RATE), (READING, None)))
    ask("removed", _entry(b, (READING, None)))
    ask("removed again", _entry(b, (READING, None)))
    ask("no changes", _entry(b))
    ask("only validate", _entry(b, (WRITING, RATE)), validate_only=True)
    ask("good beside bad", _entry(c, (WRITING, RATE)), _entry(b, ("colour", 1)))
    settle(peer.broker)
    peer.keep("afterwards", _described(peer))

    ask("half bad", _entry(odd, (WRITING, RATE), ("colour", 1)))
    ask("key twice", _entry(odd, (WRITING, RATE), (WRITING, None)))
    ask("entity twice", _entry(odd, (WRITING, RATE)), _entry(odd, (READING, RATE)))
    ask("removes an unknown key", _entry(odd, ("colour", None)))
    for rate in (0, -1, 1.5, 1e19, float("inf"), float("nan")):
        ask(f"rate {rate}", _entry(odd, (WRITING, rate)))
    for key in ("request_percentage", "controller_mutation_rate", "connection_creation_rate"):
        ask(key, _entry(odd, (key, 1000)))
    ask("an address", _entry([("ip", "127.0.0.2")], ("connection_creation_rate", 1000)))
    entities: dict[str, Entity] = {
        "no entity": [],
        "no name": [(USER, "")],
        "long name": [(USER, "x" * 256)],
        "unknown type": [("colour", "red")],
        "type twice": [*a, *a],
        "an address and a user": [("ip", "127.0.0.2"), *a],
    }
    for case, entity in entities.items():
        ask(case, _entry(entity, (WRITING, RATE)))
    _remove_all(peer)
