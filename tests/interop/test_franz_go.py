"""franz-go's own integration tests, built from the pinned module.

Only those named here run. The package's other tests need no broker, and some dial fixed addresses.
"""

import re
import subprocess
from pathlib import Path

from harness.broker import running
from harness.paths import CACHE, INTEROP, ROOT
from harness.security import add_user, as_admin, secured, settle
from harness.tools import run

PASSING = [
    "Test848RegexBrokerResolves",
    "TestAddRemovePartitions",
    "TestClient_Produce",
    "TestClient_ProduceLargeMessages",
    "TestConsumeMaxDecompressBatchBytes",
    "TestConsumeRegex",
    "TestConsumeRegexShareSkipsInternal",
    "TestConsumeTopicRetrieval",
    "TestConsumeTopicRetrieval_Many",
    "TestDirectPartitionPurge",
    "TestGroupETL",
    "TestGroupSimple",
    "TestHookPollStart",
    "TestIssue1034",
    "TestIssue325",
    "TestIssue337",
    "TestIssue434",
    "TestIssue523",
    "TestIssue648",
    "TestIssue769",
    "TestIssue810",
    "TestIssue831",
    "TestIssue865",
    "TestIssueFetchLargerThanBrokerMaxReadBytes",
    "TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
    "TestPauseIssue489",
    "TestPauseIssueOct2023",
    "TestPing",
    "TestPooling",
    "TestShareGroup",
    "TestShareGroupAckOnClose",
    "TestShareGroupETL",
    "TestShareGroupOffsetsAdmin",
    "TestTxnEtl",
    "TestUnknownGroupOffsetFetchPinned",
]

WITH_SCRAM = ["TestSCRAMAuth", "TestSCRAMAuthBadCredentials"]

LEFT_OUT = {
    "TestOAuthAuth": "OAUTHBEARER",
    "TestIssueProduceBrokerTooOldFailsRecords": "a broker that hides Produce 2, unlike Kafka",
}

SECONDS_MAX = 300


def pattern(names):
    """Go matches each level of a name by itself."""
    return "|".join("/".join(f"^{level}$" for level in name.split("/")) for name in names)


def check(names, broker, **variables):
    command = (
        *(CACHE / "franz-go" / "kgo.test", "-test.v", "-test.parallel=8"),
        *(f"-test.run={pattern(names)}", f"-test.skip={pattern(LEFT_OUT)}"),
        f"-test.timeout={SECONDS_MAX}s",
    )
    # Nothing is inherited, since other KGO_ variables name other brokers.
    environment = {
        "KGO_SEEDS": broker.address,
        "KGO_TEST_RF": str(len(broker.nodes)),
        "KGO_TEST_RECORDS": "10000",
        "KGO_LOG_LEVEL": "none",
        **variables,
    }

    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)

    print(done.stdout)
    outcomes = {name: word for word, name in re.findall(r"--- ([A-Z]+): (\S+)", done.stdout)}
    assert {name: word for name, word in outcomes.items() if word != "PASS"} == {}
    assert set(names) - outcomes.keys() == set()
    assert done.returncode == 0


def test_the_integration_tests_pass(broker):
    check(PASSING, broker)


def test_those_of_scram_pass(broker):
    with running(secured(broker.program)) as started:
        guarded = as_admin(started)
        login = add_user(guarded, "franz")
        settle(guarded)
        for bits in (256, 512):
            scram = f"{login.user}:{login.password}:{bits}"
            check(WITH_SCRAM, guarded, KGO_TEST_SCRAM=scram, KGO_TEST_SCRAM_SEEDS=guarded.address)


def test_every_integration_test_is_listed():
    """A new release of franz-go may bring more."""
    package = "github.com/twmb/franz-go/pkg/kgo"
    found = run("go", "list", "-C", INTEROP / "drivers" / "go", "-f", "{{.Dir}}", package)
    source = "".join(file.read_text() for file in Path(found.stdout.strip()).glob("*_test.go"))
    tests = re.findall(r"(?ms)^func (Test\w+)\((.*?)^}", source)

    integration = {name for name, body in tests if re.search(r"newTestClient|adm\(|Seeds,", body)}

    assert integration == {*PASSING, *WITH_SCRAM, *(name.split("/")[0] for name in LEFT_OUT)}


def test_the_manual_names_those_left_out():
    manual = (ROOT / "docs" / "kafka.md").read_text()

    assert [name for name in LEFT_OUT if f"`{name}`" not in manual] == []
