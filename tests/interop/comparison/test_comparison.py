"""Every version of every API answers as Kafka's does, but for the intended differences."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from comparison import manual, scenarios  # noqa: F401
from comparison.answers import differences
from comparison.intended import INTENDED, Difference
from comparison.peer import SCENARIOS, Peer
from harness import messages, wire
from harness.broker import APACHE_KAFKA, COREWOOD, PROGRAMS, running
from harness.security import as_admin, secured
from harness.topic import unique
from harness.waiting import wait_until

OWN_KEYS = (11000, 11001, 11002, 11003)
TRANSACTION, SHARE = 1, 2


@pytest.fixture(scope="module")
def brokers(broker):
    """A node of the program under test and the reference, by whether they are secured.

    Scenarios change their settings. One Kafka serves as both, since it has a listener for each.
    """
    program = PROGRAMS[broker.program.name]
    with (
        running(program) as ours,
        running(secured(program)) as guarded,
        running(secured(APACHE_KAFKA)) as reference,
    ):
        pairs = {False: (ours, reference), True: (as_admin(guarded), as_admin(reference))}
        for each in (ours, reference, pairs[True][0]):
            warm_up(each)
        yield pairs
        # A clean end would sync each of its thousand partitions.
        reference.kill()


def warm_up(broker):
    """Kafka refuses groups, transactions and idempotent producers while it prepares for them."""

    def is_ready():
        answers = [
            wire.call(broker, "FindCoordinator", 0, key="any"),
            wire.call(broker, "OffsetFetch", 2, group_id="any"),
            wire.call(broker, "InitProducerId", 0, transactional_id=None),
            wire.call(broker, "FindCoordinator", 1, key="any", key_type=TRANSACTION),
            wire.call(broker, "ListTransactions", 0),
        ]
        if broker.program.name == APACHE_KAFKA.name:
            keys = [f"any:{'A' * 22}:0"]
            found = wire.call(broker, "FindCoordinator", 6, key_type=SHARE, coordinator_keys=keys)
            answers += found["coordinators"]
        return not any(answer["error_code"] for answer in answers)

    wait_until(is_ready, "the coordinators", 60)


def compare(brokers, scenario, api, version):
    prefix = unique("compare") + "-"

    def play(broker):
        with Peer(broker, api, version, prefix) as peer:
            try:
                scenario(peer)
            except Exception as error:
                error.add_note(
                    f"{broker.program.name}, version {version}, after {[*peer.answers][-1:]}"
                )
                raise
            return peer.answers

    with ThreadPoolExecutor() as pool:
        ours, kafkas = pool.map(play, brokers)
    assert ours.keys() == kafkas.keys()
    return [
        Difference(case, *found) for case in ours for found in differences(ours[case], kafkas[case])
    ]


@pytest.mark.parametrize("api", manual.VERSIONS)
def test_answers_as_kafka_does(brokers, api):
    assert SCENARIOS[api]
    # Kafka against itself shows that the scenarios leave nothing to chance.
    is_corewood = brokers[False][0].program == COREWOOD
    intended = [each for each in INTENDED if is_corewood and api in each.apis.split()]
    unseen = {each: each.names() for each in intended}
    unexplained = defaultdict(list)

    for version in manual.VERSIONS[api]:
        for scenario, is_secured in SCENARIOS[api]:
            for found in compare(brokers[is_secured], scenario, api, version):
                for each in intended:
                    unseen[each] -= each.explain(found)
                if not any(each.explain(found) for each in intended):
                    values = f"{found.ours!s:.60}, but Kafka has {found.kafkas!s:.60}"
                    unexplained[f"{found.case}: {found.path} is {values}"].append(version)

    problems = [f"{text} (versions {seen[0]}-{seen[-1]})" for text, seen in unexplained.items()]
    problems += [
        f"{each.subject}: {names} no longer differ" for each, names in unseen.items() if names
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def test_the_manual_lists_the_versions_served(broker):
    listed = {messages.api_key(api): versions for api, versions in manual.VERSIONS.items()}
    produce = messages.api_key("Produce")
    listed[produce] = range(listed[produce].stop)

    served = {
        api["api_key"]: range(api["min_version"], api["max_version"] + 1)
        for api in wire.call(broker, "ApiVersions", 0)["api_keys"]
    }

    if broker.program.name == COREWOOD.name:
        assert [served.pop(key) for key in OWN_KEYS] == [range(1)] * len(OWN_KEYS)
        assert listed == served
    else:
        assert all(set(versions) <= set(served[key]) for key, versions in listed.items())


def test_the_manual_lists_every_intended_difference():
    assert [each.subject for each in INTENDED if f"\n| {each.subject} |" not in manual.TEXT] == []
