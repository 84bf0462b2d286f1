"""Brokers that serve RocketMQ's protocol. They have a network namespace, so any port is free."""

from rig.brokers import Broker
from rig.options import HOST, ROOT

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


class Corewood(Broker):
    """Its Kafka port stays the one that is asked whether it is up."""

    @property
    def name_server(self) -> str:
        return f"{HOST}:{self.port(1) + 1}"

    def aim(self, words: list[str]) -> list[str]:
        return ["rocketmq", *words, f"--name-server={self.name_server}"]

    def _command(self, node: int) -> list[str]:
        return [*super()._command(node), "--rocketmq-listen", self.name_server]


class RocketMq(Broker):
    """The process is the broker. Its name server is its child, and has the same CPU."""

    settings: tuple[str, ...] = ()
    """They override `ROCKETMQ_SETTINGS`."""

    @property
    def is_jvm(self) -> bool:
        return True

    def aim(self, words: list[str]) -> list[str]:
        return ["rocketmq", *words, f"--name-server={self.address}"]

    def port(self, node: int) -> int:
        return self.options.port + 7 + node

    def _answers(self, _node: int) -> bool:
        lines = (self.data / "output").read_text(errors="replace").splitlines()
        return any("broker" in line and "boot success" in line for line in lines)

    def _command(self, node: int) -> list[str]:
        command = [str(REFERENCE), "start", "--data-dir", str(self.data), "--sync-flush"]
        command += ["--port", str(self.port(node)), "--heap", f"{self.memory_mebibytes}M"]
        return [*command, *ROCKETMQ_SETTINGS, *self.settings]
