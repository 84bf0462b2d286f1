"""Consumers share a topic, and skip nothing when members die or the broker restarts.

Most of the time goes into waiting for timeouts, so each test takes a step in all of its groups
before it takes the next.
"""

from collections import Counter
from contextlib import ExitStack

import pytest

from contract import Record
from harness.clients import CONFLUENT_2_14, FRANZ_GO, JAVA, MEMBERS, MODERN_MEMBERS
from harness.group import SHORT_SESSION_MS, Group
from harness.topic import Topic

PARTITIONS = 8
ROUND_RECORDS = 25
"""How many records a round of writing adds to each partition."""


@pytest.fixture
def new_group(broker):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Group(Topic(broker, PARTITIONS).create()))


@pytest.fixture
def write_round(drivers):
    def write(groups, number):
        records = [Record(partition, None, value) for partition, _, value in rounds(number)]
        for group in groups:
            drivers[FRANZ_GO].produce(group.topic, records, idempotent=True)

    return write


def rounds(*numbers, partitions=range(PARTITIONS)):
    """The partition, offset and value of each record of these rounds."""
    return [
        (partition, offset, f"{partition}/{offset}".encode())
        for number in numbers
        for partition in partitions
        for offset in range(number * ROUND_RECORDS, (number + 1) * ROUND_RECORDS)
    ]


def read_by(*members):
    return Counter((r.partition, r.offset, r.value) for member in members for r in member.read)


def finish(groups, *numbers):
    """Waits until the living members have read these rounds, and committed them."""
    wanted = set(rounds(*numbers))
    for group in groups:
        group.wait_until(lambda g=group: wanted <= read_by(*g.members).keys(), "every record")
        group.wait_until_committed()


def share(groups):
    for group in groups:
        group.wait_until_shared()


def assert_read_once(members, *numbers):
    read = read_by(*members)
    assert {record: read[record] for record in rounds(*numbers) if read[record] != 1} == {}, members


def test_all_clients_share_one_topic_and_each_group_gets_every_record(new_group, write_round):
    mixed = new_group()
    for client in MEMBERS:
        mixed.join(client)
    with Group(mixed.topic) as other:
        other.join(FRANZ_GO)
        share([mixed, other])

        write_round([mixed], 0)

        finish([mixed, other], 0)
        for member in mixed.members + other.members:
            assert read_by(member) == Counter(rounds(0, partitions=member.owned)), member


def test_a_killed_members_uncommitted_records_go_to_the_survivor(new_group, write_round):
    groups = [new_group() for _ in MEMBERS]
    survivors = [group.join(client) for group, client in zip(groups, MEMBERS, strict=True)]
    write_round(groups, 0)
    finish(groups, 0)
    victims = {
        group: group.join(survivor.client, commits=False, session_ms=SHORT_SESSION_MS)
        for group, survivor in zip(groups, survivors, strict=True)
    }
    share(groups)
    write_round(groups, 1)

    for group, victim in victims.items():
        group.wait_until(lambda victim=victim: bool(victim.read), "the victim to read")
        group.kill(victim)
    write_round(groups, 2)

    share(groups)
    finish(groups, 1, 2)
    for survivor, victim in zip(survivors, victims.values(), strict=True):
        assert_read_once([survivor, victim], 0)
        assert read_by(survivor).keys() == set(rounds(0, 1, 2))


def test_members_carry_on_when_the_broker_is_killed(broker, new_group, write_round):
    groups = [new_group() for _ in MEMBERS]
    for group, client in zip(groups, MEMBERS, strict=True):
        for _ in range(2):
            group.join(client, session_ms=30_000)
    share(groups)
    write_round(groups, 0)
    finish(groups, 0)

    write_round(groups, 1)
    broker.kill()
    broker.start()
    groups[-1].topic.wait_until_served()
    write_round(groups, 2)

    finish(groups, 1, 2)
    share(groups)
    for group in groups:
        assert_read_once(group.members, 0)
        assert read_by(*group.members).keys() == set(rounds(0, 1, 2))


def test_a_new_member_resumes_from_the_committed_offsets(broker, new_group, write_round):
    groups = {new_group(): client for client in MEMBERS}
    for number, interrupt in enumerate([broker.stop, broker.kill, None]):
        write_round(groups, number)
        members = [group.join(client) for group, client in groups.items()]
        finish(groups, number)
        for group, member in zip(groups, members, strict=True):
            group.leave(member)
            assert read_by(member) == Counter(rounds(number)), member
        if interrupt:
            interrupt()
            broker.start()
            group.topic.wait_until_served()


def test_a_cooperative_rebalance_takes_only_the_partitions_that_move(new_group, write_round):
    groups = {new_group(): client for client in MODERN_MEMBERS}
    firsts = [group.join(client, cooperative=True) for group, client in groups.items()]
    write_round(groups, 0)
    finish(groups, 0)

    seconds = [group.join(client, cooperative=True) for group, client in groups.items()]
    share(groups)
    write_round(groups, 1)
    finish(groups, 1)
    for group, first, second in zip(groups, firsts, seconds, strict=True):
        assert sorted(first.revoked) == sorted(second.owned), first
        assert len(second.owned) == PARTITIONS // 2, second
        group.leave(second)
    share(groups)
    write_round(groups, 2)
    finish(groups, 2)

    for first, second in zip(firsts, seconds, strict=True):
        assert len(first.revoked) == PARTITIONS // 2, first
        assert_read_once([first, second], 0, 1, 2)


def test_a_static_member_is_replaced_without_a_rebalance(new_group, write_round):
    groups = {new_group(): client for client in MODERN_MEMBERS}
    steady = [group.join(client, instance="steady") for group, client in groups.items()]
    share(groups)
    killed = [group.join(client, instance="replaced") for group, client in groups.items()]
    share(groups)
    write_round(groups, 0)
    finish(groups, 0)
    revoked_before = [list(member.revoked) for member in steady]

    for group, member in zip(groups, killed, strict=True):
        group.kill(member)
    write_round(groups, 1)
    successors = [group.join(client, instance="replaced") for group, client in groups.items()]
    finish(groups, 1)

    assert [member.revoked for member in steady] == revoked_before
    for old, new in zip(killed, successors, strict=True):
        assert read_by(new) == Counter(rounds(1, partitions=old.owned)), new


def test_the_server_assigns_across_a_crash_a_death_and_a_change_of_protocol(
    broker, tools, new_group, write_round
):
    group = new_group()
    classic = group.join(JAVA)
    write_round([group], 0)
    finish([group], 0)
    group.leave(classic)

    members = [group.join(client, session_ms=None) for client in (JAVA, CONFLUENT_2_14, JAVA)]
    share([group])
    write_round([group], 1)
    finish([group], 1)
    described = tools.run(f"kafka-consumer-groups --describe --state --group {group.name}")
    assert "uniform" in described

    broker.kill()
    broker.start()
    group.topic.wait_until_served()
    write_round([group], 2)
    finish([group], 2)
    group.kill(members[0])
    write_round([group], 3)
    finish([group], 3)

    assert_read_once([classic, *members], 0, 1, 2, 3)
