"""What the coordinators keep: groups and transactions."""

from comparison.members import Member
from comparison.scenarios.teams import Teammate
from comparison.scenarios.transactions import Transactor
from formats.server import Server
from harness import wire
from harness.group import coordinator
from harness.waiting import wait_until

READ_COMMITTED = 1


def store_members(server: Server, prefix: str) -> None:
    wait_until(lambda: bool(coordinator(f"{prefix}group", server.broker)), "a coordinator")
    with server.kafka(prefix) as peer:
        Member(peer, "classic", "static").alone()
        teammate = Teammate(peer, f"{prefix}records", "teammate")
        wire.checked(teammate.beat("join", **teammate.joining()))
    server.cwctl(f"group seek {prefix}disbanded --topic {prefix}records --to 2")
    server.cwctl(f"group delete {prefix}disbanded")


def check_members(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        (classic,) = peer.call("DescribeGroups", groups=[f"{prefix}classic"])["groups"]
        (team,) = peer.call("ConsumerGroupDescribe", group_ids=[f"{prefix}group"])["groups"]
    assert [it["member_assignment"] for it in classic["members"]] == [b"share 0"]
    assert [it["member_id"] for it in team["members"]] == ["teammate"]
    (share,) = team["members"][0]["assignment"]["topic_partitions"]
    assert (share["topic_name"], share["partitions"]) == (f"{prefix}records", [0])
    assert f"{prefix}disbanded" not in [it["name"] for it in server.cwctl("group list")]


def store_transactions(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        topic, producer = peer.topic("transacted"), Transactor(peer, renews=True)
        for is_committed in (False, True):
            wire.checked(producer.write(topic)["responses"][0]["partition_responses"][0])
            ending = producer.identity() | {"committed": is_committed}
            producer.take(wire.checked(producer.call("EndTxn", ending)))


def check_transactions(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:

        def is_ended() -> bool:
            answer = peer.call("DescribeTransactions", transactional_ids=[f"{prefix}id"])
            return bool(answer["transaction_states"][0]["transaction_state"] == "CompleteCommit")

        wait_until(is_ended, "the last transaction to end")
        request = peer.reading(f"{prefix}transacted") | {"isolation_level": READ_COMMITTED}
        (partition,) = peer.exchange("Fetch", 12, request)["responses"][0]["partitions"]
    assert [it["first_offset"] for it in partition["aborted_transactions"]] == [0]
    assert partition["last_stable_offset"] == 8


def store_open_transaction(server: Server, prefix: str) -> None:
    with server.kafka(prefix) as peer:
        topic, producer = peer.topic("undecided"), Transactor(peer, "open", renews=True)
        for offset in (1, 2):
            wire.checked(producer.write(topic)["responses"][0]["partition_responses"][0])
            staged = producer.stage(f"{prefix}copiers", topic, offset)
            wire.checked(staged["topics"][0]["partitions"][0])
            if offset == 1:
                wire.checked(producer.end(True))


def check_open_transaction(server: Server, prefix: str) -> None:
    """Its timeout aborts it, or else the producer's successor does."""
    with server.kafka(prefix) as peer:
        Transactor(peer, "open")
        request = peer.reading(f"{prefix}undecided") | {"isolation_level": READ_COMMITTED}
        (partition,) = peer.exchange("Fetch", 12, request)["responses"][0]["partitions"]
    assert [it["first_offset"] for it in partition["aborted_transactions"]] == [4]
    assert partition["last_stable_offset"] == 8
    (place,) = server.cwctl(f"group describe {prefix}copiers")["partitions"]
    assert place["committed_offset"] == 1
