"""Brokers that are measured in another protocol than Kafka's."""

from typing import ClassVar

from rig.brokers import Broker
from rig.options import HOST


class Adapted(Broker):
    """Corewood with one more listener. Its Kafka port stays the one that is asked if it is up."""

    protocol: ClassVar[str]

    @property
    def listener(self) -> str:
        return f"{HOST}:{self.port(1) + 1}"

    def aim(self, words: list[str]) -> list[str]:
        return [self.protocol, *words, f"--broker={self.listener}"]

    def _command(self, node: int) -> list[str]:
        return [*super()._command(node), f"--{self.protocol}-listen", self.listener]


class Native(Broker):
    """The broker whose protocol it is."""

    protocol: ClassVar[str]
    settings: tuple[str, ...] = ()
    """Each is KEY=VALUE, and overrides what the rig sets."""

    def aim(self, words: list[str]) -> list[str]:
        return [self.protocol, *words, f"--broker={self.address}"]

    def port(self, node: int) -> int:
        return self.options.port + 7 + node
