"""`corewood-perf openwire` gets back all that it counts."""

import json

from activemq.stage import staged
from harness.paths import BINARIES
from harness.tools import run
from harness.topic import unique


@staged(["6"])
def test_what_is_counted_is_drained(stage):
    host, port = stage.server.address(stage.next_node(), "openwire")
    target = f"--json --quiet --connections 4 --broker {host}:{port} --queue {unique('queue')}"

    def counts(line):
        done = run(BINARIES / "corewood-perf", "openwire", *f"{line} {target}".split())
        report = json.loads(done.stdout)
        return report["records"], report["bytes"], report["check"]

    produce = "produce --record-size 100 --bytes 30KB"
    assert counts(produce) == (300, 30_000, "read_back")
    assert counts(f"{produce} --no-read-back") == (300, 30_000, "acks")
    assert counts("consume --messages 300 --prefetch 10") == (300, 30_000, "sequences")
