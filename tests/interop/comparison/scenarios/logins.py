"""SASL, in the right order and in wrong ones."""

from collections.abc import Callable
from dataclasses import replace

from comparison.peer import CLOSED, Peer, scenario
from harness import wire
from harness.messages import Message
from harness.sasl import HASHES, MECHANISMS, Login
from harness.security import ADMIN, add_user, settle

Say = Callable[[bytes], Message]

BAD_OPENINGS = {
    "PLAIN": {
        "empty": b"",
        "two parts": b"admin\0secret",
        "four parts": b"\0admin\0secret\0more",
        "no user": b"\0\0secret",
        "no password": b"\0admin\0",
        "for another": b"other\0admin\0" + ADMIN.password.encode(),
    },
    "SCRAM-SHA-256": {
        "empty": b"",
        "not UTF-8": b"\xff\xfe",
        "no nonce": b"n,,n=admin",
        "for another": b"n,a=other,n=admin,r=nonce",
        "channel binding": b"p=tls-unique,,n=admin,r=nonce",
        "bad escape": b"n,,n=ad=min,r=nonce",
    },
}


def _is_served(peer: Peer) -> bool:
    """In the midst of a login, Kafka sends an answer that holds nothing before it hangs up."""
    return bool(peer.exchange("Metadata", 12, {"topics": []}).get("brokers"))


def _handshake(peer: Peer, mechanism: str) -> Message:
    answer = peer.call("SaslHandshake", mechanism=mechanism)
    return answer if answer == CLOSED else answer | {"mechanisms": sorted(answer["mechanisms"])}


def _begin(peer: Peer, mechanism: str) -> Say:
    """Gives the way to send a token, which after a handshake in version 0 has no wrapping."""

    def bare(token: bytes) -> Message:
        try:
            peer.connection.send_frame(token)
            return {"auth_bytes": peer.connection.receive_frame()}
        except ConnectionError:
            return CLOSED

    def wrapped(token: bytes) -> Message:
        return peer.call("SaslAuthenticate", auth_bytes=token)

    peer.become(None)
    wire.checked(_handshake(peer, mechanism))
    return wrapped if peer.version_of("SaslHandshake") else bare


def _log_in(peer: Peer, login: Login, spoil: Callable[[bytes], bytes] = bytes) -> Message:
    """The last answer, how many there were, and whether the connection is then of use."""
    say, opening = _begin(peer, login.mechanism), login.opening()
    answer, steps = say(opening), 1
    if login.mechanism in HASHES and answer.get("auth_bytes"):
        proof, expected = login.proof(opening, answer["auth_bytes"])
        answer, steps = say(spoil(proof)), 2
        if answer.get("auth_bytes") == expected:
            answer |= {"auth_bytes": "the server's proof"}
    return answer | {"steps": steps, "served": _is_served(peer)}


@scenario("SaslHandshake", "SaslAuthenticate")
def without_sasl(peer: Peer) -> None:
    request = {"mechanism": "PLAIN"} if peer.api == "SaslHandshake" else {"auth_bytes": b"\0a\0b"}
    peer.keep("no login wanted", peer.call(peer.api, **request) | {"served": _is_served(peer)})


@scenario("SaslHandshake", secured=True)
def handshakes(peer: Peer) -> None:
    peer.keep("after the login", _handshake(peer, ADMIN.mechanism) | {"served": _is_served(peer)})
    for mechanism in (*MECHANISMS, "GSSAPI", "plain", ""):
        peer.become(None)
        peer.keep(f"mechanism {mechanism!r}", _handshake(peer, mechanism))
    peer.keep("after a refusal", _handshake(peer, "PLAIN"))

    peer.become(None)
    for case in ("versions first", "versions twice"):
        answer = peer.exchange("ApiVersions", 0, {})
        peer.keep(case, {"error_code": answer.get("error_code", "closed")})
    peer.become(None)
    peer.keep("no handshake", {"served": _is_served(peer)})
    _begin(peer, "PLAIN")
    peer.keep("no token", {"served": _is_served(peer)})
    _begin(peer, "PLAIN")
    peer.keep("handshake twice", _handshake(peer, "PLAIN"))


@scenario("SaslAuthenticate", secured=True)
def tokens_out_of_turn(peer: Peer) -> None:
    token = replace(ADMIN, mechanism="PLAIN").opening()
    for case, login in {"after the login": ADMIN, "no handshake": None}.items():
        peer.become(login)
        answer = peer.call("SaslAuthenticate", auth_bytes=token)
        peer.keep(case, answer | {"served": _is_served(peer)})
    _begin(peer, ADMIN.mechanism)(ADMIN.opening())
    peer.keep("half a login", {"served": _is_served(peer)})


@scenario("SaslHandshake", "SaslAuthenticate", secured=True)
def logins(peer: Peer) -> None:
    user = add_user(peer.broker, peer.name("a,b=c"), ["SCRAM-SHA-256"])
    settle(peer.broker)

    for mechanism in MECHANISMS:
        login = replace(ADMIN, mechanism=mechanism)
        peer.keep(mechanism, _log_in(peer, login))
        peer.keep(f"{mechanism}: wrong password", _log_in(peer, replace(login, password="wrong")))
        peer.keep(f"{mechanism}: unknown user", _log_in(peer, replace(login, user="unknown")))
    peer.keep("escaped name", _log_in(peer, user))
    peer.keep("the other hash", _log_in(peer, replace(user, mechanism="SCRAM-SHA-512")))
    peer.keep("PLAIN with a SCRAM credential", _log_in(peer, replace(user, mechanism="PLAIN")))
    peer.keep("another nonce", _log_in(peer, user, lambda it: it.replace(b",p=", b"x,p=")))
    peer.keep("short proof", _log_in(peer, user, lambda it: it[:-8]))
    # Each refusal costs a pause, and the versions of SaslAuthenticate differ only in their fields.
    if (peer.api, peer.version) not in (("SaslHandshake", 0), ("SaslAuthenticate", 2)):
        return
    for mechanism, openings in BAD_OPENINGS.items():
        for case, opening in openings.items():
            answer = _begin(peer, mechanism)(opening)
            peer.keep(f"{mechanism}: {case}", answer | {"served": _is_served(peer)})
