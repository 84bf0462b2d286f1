"""Where the suite's sources and installed things are."""

import os
from pathlib import Path

INTEROP = Path(__file__).resolve().parents[1]
ROOT = INTEROP.parents[1]
_BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
BINARIES = Path(os.environ.get("INTEROP_BINARIES") or _BUILT).resolve()
CACHE = ROOT / "target" / "interop"
ACTIVEMQ_SCRIPT = INTEROP / "activemq" / "activemq"
KAFKA = INTEROP / "kafka"
RABBITMQ_SCRIPT = INTEROP / "amqp" / "rabbitmq"
