"""Corewood as the faults meet it."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from faults import network
from harness.broker import Node, Program, corewood, secret_file


def in_namespaces(binary: Path, encrypts: bool) -> Program:
    """Three nodes that know each other by a secret, and serve any client."""
    program, secret = corewood(binary), secrets.token_hex(16)

    def command(node: Node, nodes: Sequence[Node]) -> list[str]:
        words = [*program.command(node, nodes), "--allow-anonymous"]
        words += ["--cluster-secret-file", secret_file(node, secret)]
        return [*words, "--cluster-encrypt"] if encrypts else words

    return replace(program, command=command, hosts=network.NODES)
