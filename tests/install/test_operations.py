"""The operations page, held against the server."""

import re

from .processes import ROOT


def test_the_alerts_use_metrics_that_the_server_has():
    used = set(re.findall(r"corewood_[a-z_]+", (ROOT / "docs/operations.md").read_text()))
    # From the source, since a server leaves out a metric for as long as it has no series.
    source = (ROOT / "server/src/protocols/http/metrics.rs").read_text()
    served = set(re.findall(r'"(corewood_[a-z_]+)"', source))
    assert used
    assert {name.removesuffix("_bucket") for name in used} - served == set()
