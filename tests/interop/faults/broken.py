"""A build with a deliberate mistake, which the check of a storm has to notice."""

import shutil
import subprocess
from pathlib import Path

from harness.paths import ROOT

FILE = "server/src/partitions/replication/leader.rs"
RIGHT = "offset < self.high_watermark.max(self.promised)"
WRONG = "offset < self.ends.durable.max(self.promised)"
"""With this, `acks=all` does not wait for the followers."""


def build() -> Path:
    place = ROOT / "target" / "broken"
    source = place / "source"
    skipped = shutil.ignore_patterns("target", ".git")
    shutil.copytree(ROOT, source, ignore=skipped, dirs_exist_ok=True)
    (source / FILE).write_text((ROOT / FILE).read_text().replace(RIGHT, WRONG))
    subprocess.run(["cargo", "build", "--offline", "--target-dir", place], cwd=source, check=True)
    return place / "debug" / "corewood"
