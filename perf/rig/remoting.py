"""Brokers that serve RocketMQ's protocol. They have a network namespace, so any port is free."""

from rig.options import ROOT
from rig.protocols import Adapted, Native

REFERENCE = ROOT / "tests/interop/rocketmq/reference"
ROCKETMQ_SETTINGS = [
    # By default it refuses sends that have waited for 200 ms, or while an append takes a second.
    "brokerFastFailureEnable=false",
    "osPageCacheBusyTimeOutMills=60000",
    "syncFlushTimeout=60000",
    # On one CPU, these spare it some hops between threads. They were measured to help.
    "serverNettyWorkerGroupEnable=false",
    "useEpollNativeSelector=true",
    "serverSelectorThreads=1",
]


class Corewood(Adapted):
    protocol = "rocketmq"


class RocketMq(Native):
    """The process is the broker. Its name server is its child, and has the same CPU."""

    protocol = "rocketmq"

    @property
    def is_jvm(self) -> bool:
        return True

    def _answers(self, _node: int) -> bool:
        lines = (self.data / "output").read_text(errors="replace").splitlines()
        return any("broker" in line and "boot success" in line for line in lines)

    def _command(self, node: int) -> list[str]:
        command = [str(REFERENCE), "start", "--data-dir", str(self.data), "--sync-flush"]
        command += ["--port", str(self.port(node)), "--heap", f"{self.memory_mebibytes}M"]
        return [*command, *ROCKETMQ_SETTINGS, *self.settings]
