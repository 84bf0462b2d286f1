"""Brokers that serve AMQP 0-9-1."""

import socket
from contextlib import suppress

from rig.brokers import PATIENCE_SECONDS
from rig.options import HOST, ROOT
from rig.protocols import Adapted, Native

RABBITMQ = ROOT / "tests/interop/amqp/rabbitmq"
GREETING = b"AMQP\x00\x00\x09\x01"
# A thread that spins for work would take the one CPU from the thread that has some.
ERLANG_FLAGS = "+S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"


class Corewood(Adapted):
    protocol = "amqp"


class RabbitMq(Native):
    """The process is the Erlang VM."""

    protocol = "amqp"
    erlang_flags: str = ERLANG_FLAGS

    def stop(self) -> None:
        """A clean stop would spend its time on data that is about to be deleted."""
        self.kill()

    def _answers(self, node: int) -> bool:
        address = (HOST, self.port(node))
        with suppress(ConnectionError), socket.create_connection(address, PATIENCE_SECONDS) as it:
            it.sendall(GREETING)
            return bool(it.recv(4096))
        return False

    def _command(self, node: int) -> list[str]:
        command = [str(RABBITMQ), "start", "--data-dir", str(self.data)]
        command += ["--port", str(self.port(node)), "--erlang-port", str(self.port(node) + 1)]
        return [*command, "--erlang-flags", self.erlang_flags, *self.settings]
