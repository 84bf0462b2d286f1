"""Users, and what they may do. These need a server that asks for logins."""

import pytest

from activemq.stomping import texts
from formats.contents.rocketmq import SEND
from formats.server import Server
from harness.driver import ClientError

SECRET_KEY = "a key for this test"
DURABLE = {"activemq.subscriptionName": "owned"}


def store_users(server: Server, prefix: str) -> None:
    user, gone = f"{prefix}user", f"{prefix}gone"
    for name in (user, gone):
        server.cwctl(f"user create {name} --new-password-file {server.password_file}", "admin")
    server.cwctl(f"user delete {gone}", "admin")
    server.cwctl(f"user secret-key {user} --secret-key-file -", "admin", SECRET_KEY)
    for command in (
        f"topic create {prefix}signed",
        f"acl allow {user} --operation read --topic {prefix}rec --prefix",
        f"acl allow {user} --operation write --topic {prefix}signed",
        f"acl deny {user} --operation delete --group {prefix}g --host ::1",
        f"acl allow {user} --operation describe --transactional-id {prefix}id",
        f"acl allow {user} --operation alter --cluster",
        f"acl remove {user} --cluster",
        f"quota set {user} --producer-rate 1MB",
        f"quota set --default-user --client-id {prefix}client --consumer-rate 2MB",
    ):
        server.cwctl(command, "admin")


def check_users(server: Server, prefix: str) -> None:
    user = f"{prefix}user"
    assert f"{prefix}gone" not in [it["name"] for it in server.cwctl("user list", "admin")]
    for mechanism in ("scram-sha-256", "scram-sha-512"):
        topics = server.cwctl(f"--mechanism {mechanism} topic list", user)
        assert [it["name"] for it in topics] == [f"{prefix}records", f"{prefix}signed"]
    server.rocketmq(SEND, b"signed", SECRET_KEY, AccessKey=user, topic=f"{prefix}signed")

    fields = ("permission", "operation", "resource", "name", "pattern", "host")
    rules = server.cwctl(f"acl list {user}", "admin")
    assert sorted(" ".join(it[field] for field in fields) for it in rules) == [
        f"allow describe transactional-id {prefix}id literal *",
        f"allow read topic {prefix}rec prefixed *",
        f"allow write topic {prefix}signed literal *",
        f"deny delete group {prefix}g literal ::1",
    ]
    (quota,) = server.cwctl(f"quota list {user}", "admin")
    assert (quota["producer_byte_rate"], quota["consumer_byte_rate"]) == (1_000_000, None)
    (quota,) = server.cwctl(f"quota list --default-user --client-id {prefix}client", "admin")
    assert (quota["producer_byte_rate"], quota["consumer_byte_rate"]) == (None, 2_000_000)


def store_owner(server: Server, prefix: str) -> None:
    for user in (f"{prefix}owner", f"{prefix}rival"):
        server.cwctl(f"user create {user} --new-password-file {server.password_file}", "admin")
        server.cwctl(
            f"acl allow {user} --operation read,write --topic topic://{prefix}own", "admin"
        )
    with server.stomp(prefix, f"{prefix}owner") as client:
        client.subscribe(f"/topic/{prefix}own", "client", **DURABLE)
        client.send(f"/topic/{prefix}own", "mine")


def check_owner(server: Server, prefix: str) -> None:
    with (
        pytest.raises(ClientError, match="allows delete on"),
        server.stomp(prefix, f"{prefix}rival") as client,
    ):
        client.subscribe(f"/topic/{prefix}own", "auto", **DURABLE)
    with server.stomp(prefix, f"{prefix}owner") as client:
        client.subscribe(f"/topic/{prefix}own", "auto", **DURABLE)
        assert texts(client.take())[0].removesuffix("*") == "mine"
