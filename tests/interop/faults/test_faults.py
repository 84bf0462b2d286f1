"""A short storm, and the checker's own sight."""

import subprocess

import pytest

from faults import broken, queued, relay
from faults.history import Ack, Disk, History, Placed, anomalies
from harness.paths import INTEROP, ROOT

A, B, C = (Placed(f"writer-{number}", 0, number) for number in range(3))
BATCHES = [(0, 0, 2, 1, 99)]


@pytest.mark.parametrize("command", ["--seed 1 storm --faults 11", "--encrypt rolling"])
def test_three_nodes_come_through(command):
    done = subprocess.run(
        [INTEROP / "faults" / "run", *command.split()],
        stdout=subprocess.PIPE,
        text=True,
        timeout=600,
        check=False,
    )

    print(done.stdout)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "no anomalies")


@pytest.mark.parametrize(
    ("acked", "read", "stored", "other_batches", "expected"),
    [
        ([A, B], [A, B], [A, B, C], BATCHES, set()),
        ([A, B._replace(offset=-1)], [A, B], [A, B], BATCHES, set()),
        ([A, B], [A], [A], BATCHES, {"lost"}),
        ([A, B._replace(offset=-1)], [A], [A], BATCHES, {"lost"}),
        ([A, B._replace(offset=2)], [A, B], [A, B], BATCHES, {"lost"}),
        ([A], [A], [A, A._replace(offset=1)], BATCHES, {"duplicated"}),
        ([], [], [B._replace(offset=0), A._replace(offset=1)], BATCHES, {"reordered"}),
        ([A], [A], [A], [(0, 0, 2, 2, 99)], {"diverging"}),
        ([A], [A], [A], [], {"diverging"}),
        ([A], [A, B], [A], BATCHES, {"taken back"}),
        ([A, B], [B], [A, B], BATCHES, {"skipped"}),
    ],
)
def test_the_checker_names_each_anomaly(acked, read, stored, other_batches, expected):
    history = History([Ack(record, 0, 0) for record in acked], set(read))

    found = anomalies(history, [Disk(stored, BATCHES), Disk(stored, other_batches)])

    assert found.keys() == expected


@pytest.mark.parametrize(
    ("told", "copies", "expected"),
    [
        ({"x/2": "committed", "y/2": "aborted"}, {A: "x/2", B: "x/2"}, set()),
        ({"x/2": "committing"}, {A: "x/2", B: "x/2"}, set()),
        ({"x/2": "aborted"}, {A: "x/2", B: "x/2"}, {"aborted reads"}),
        ({}, {A: "x/2", B: "x/2"}, {"aborted reads"}),
        ({"x/2": "committed"}, {A: "x/2"}, {"torn transactions", "not relayed"}),
        ({"x/2": "committed", "y/1": "committed"}, {A: "x/2", B: "x/2"}, {"lost transactions"}),
        ({"x/3": "committed"}, {A: "x/3", B: "x/3", C: "x/3"}, {"relayed from nothing"}),
        (
            {"x/2": "committed", "y/1": "committed"},
            {A: "x/2", B: "x/2", A._replace(offset=9): "y/1"},
            {"relayed twice"},
        ),
    ],
)
def test_the_checker_names_each_anomaly_of_transactions(told, copies, expected):
    found = relay.anomalies(relay.Relayed(told, copies), {A.key, B.key})

    assert {kind for kind, _ in found} == expected


@pytest.mark.parametrize(
    ("deliveries", "expected"),
    [
        ([(A, 10), (B, 10), (B, 11)], set()),
        ([(A, 10)], {"never delivered"}),
        ([(A, 10), (B, 9)], {"early"}),
        ([(A, 10), (B, 10), (B._replace(offset=9), 10)], {"released twice"}),
        ([(A, 10), (B, 10), (C, 10)], {"forgotten acks"}),
    ],
)
def test_the_checker_names_each_anomaly_of_delays_and_queues(deliveries, expected):
    worked = queued.Queued({A.key: 10, B.key: 10}, accepted={C})
    for record, time in deliveries:
        worked.deliver(record, time)
    for record, _ in deliveries:
        worked.accept(record)

    assert {kind for kind, _ in queued.anomalies(worked)} == expected


def test_a_late_delivery_whose_verdict_is_refused_is_no_forgotten_ack():
    worked = queued.Queued({A.key: 10}, accepted={A})
    worked.deliver(A, 10)

    assert list(queued.anomalies(worked)) == []


def test_the_broken_build_still_has_its_line_to_break():
    assert (ROOT / broken.FILE).read_text().count(broken.RIGHT) == 1
