"""Brokers that serve OpenWire."""

from rig.options import ROOT
from rig.protocols import Adapted, Native

ACTIVEMQ = ROOT / "tests/interop/activemq/activemq"
ACTIVEMQ_SETTINGS = [
    # These are its defaults. The tests' launcher turns both on, which costs time.
    "policy.prioritizedMessages=false",
    "broker.schedulerSupport=false",
    # By default one thread stores each send and waits for its sync. This lets sends share a sync.
    "kahadb.concurrentStoreAndDispatchQueues=false",
]


class Corewood(Adapted):
    protocol = "openwire"


class ActiveMq(Native):
    """The process is the JVM."""

    protocol = "openwire"

    @property
    def is_jvm(self) -> bool:
        return True

    def _answers(self, _node: int) -> bool:
        return "ActiveMQ is ready" in (self.data / "output").read_text(errors="replace")

    def _command(self, node: int) -> list[str]:
        command = [str(ACTIVEMQ), "start", "--data-dir", str(self.data)]
        command += ["--port", str(self.port(node)), "--heap", f"{self.memory_mebibytes}M"]
        return [*command, *ACTIVEMQ_SETTINGS, *self.settings]
