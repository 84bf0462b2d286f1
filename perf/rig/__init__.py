"""The parts of `perf/compare`, which the other scripts here share."""

from typing import Any

Sample = dict[str, Any]
"""The figures of one run. Most are from the JSON report of corewood-perf."""

Results = dict[str, dict[str, list[Sample]]]
"""By workload, and then by contender or by `MACHINE`."""

MACHINE = "machine"
