"""SCRAM credentials."""

from comparison.peer import Peer, scenario
from harness.messages import Message
from harness.security import SCRAM_CODES, add_user, credential, settle

SHA_256, SHA_512 = SCRAM_CODES


def _described(peer: Peer) -> Message:
    settle(peer.broker)
    return peer.only_ours(peer.call("DescribeUserScramCredentials", users=None), "results", "user")


@scenario("DescribeUserScramCredentials", secured=True)
def descriptions(peer: Peer) -> None:
    both, one, unknown = (peer.name(it) for it in ("both", "one", "unknown"))
    add_user(peer.broker, both)
    add_user(peer.broker, one, [SHA_512])
    peer.keep("everyone", _described(peer))
    peer.keep("empty list", peer.only_ours(peer.call(peer.api, users=[]), "results", "user"))
    cases = {
        "named": [both, one],
        "unknown": [unknown, one],
        "twice": [both, both, one],
        "unknown twice": [unknown, unknown],
        "no name": [""],
    }
    for case, names in cases.items():
        peer.ask(case, users=[{"name": name} for name in names])


@scenario("AlterUserScramCredentials", secured=True)
def changes(peer: Peer) -> None:
    def new(user: str, mechanism: str = SHA_256, **changes: object) -> Message:
        return credential(peer.name(user), mechanism) | changes

    def old(user: str, mechanism: int = SCRAM_CODES[SHA_256]) -> Message:
        return {"name": peer.name(user), "mechanism": mechanism}

    peer.ask("nothing")
    peer.ask("new", upsertions=[new("a"), new("b", SHA_512), new("c"), new("d")])
    peer.ask("second hash", upsertions=[new("a", SHA_512)])
    peer.ask("replaced", upsertions=[new("a", iterations=16384)])
    peer.ask("twice", upsertions=[new("twice"), new("twice"), new("e")])
    for iterations in (-1, 0, 4095, 16385):
        peer.ask(f"{iterations} iterations", upsertions=[new("bad", iterations=iterations)])
    peer.ask("no name", upsertions=[new("", name="")])
    for mechanism in (0, 9):
        peer.ask(f"mechanism {mechanism}", upsertions=[new("bad") | {"mechanism": mechanism}])
        peer.ask(f"deletes mechanism {mechanism}", deletions=[old("a", mechanism)])
    peer.ask("deletes", deletions=[old("c")])
    peer.ask("deletes again", deletions=[old("c")])
    peer.ask("deletes the other hash", deletions=[old("b")])
    peer.ask("deletes no name", deletions=[old("") | {"name": ""}])
    peer.ask("deletes twice", deletions=[old("d"), old("d")])
    peer.ask("deletes and sets", deletions=[old("d")], upsertions=[new("d")])
    peer.keep("afterwards", _described(peer))

    peer.ask("both hashes", upsertions=[new("f"), new("f", SHA_512)])
    peer.ask("deletes both hashes", deletions=[old("a"), old("a", SCRAM_CODES[SHA_512])])
    peer.ask("no salt", upsertions=[new("g", salt=b"")])
    peer.ask("no password", upsertions=[new("h", salted_password=b"")])
    peer.ask("short password", upsertions=[new("i", salted_password=b"short")])
    peer.ask("long name", upsertions=[new("x" * 256)])
