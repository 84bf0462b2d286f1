"""The README's fenced blocks. Each has to be of a kind that some test runs."""

import re
from collections.abc import Iterator

from .processes import ROOT

# A kind of block is told by how its first line starts.
KINDS = {
    "server": "cargo run ",
    "client": "echo hello | kcat ",
    "metrics": "curl ",
    "cluster": "cargo build ",
    "cargo-install": "cargo install ",
    "package": "tools/packaging/deb",
    "suites": "cargo test ",
}


def blocks() -> Iterator[str]:
    text = (ROOT / "README.md").read_text()
    fenced = re.findall(r"^```sh\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    fences = re.findall(r"^\s*(?:```|~~~)", text, re.MULTILINE)
    assert len(fences) == 2 * len(fenced), "the README has a block that is not a plain ```sh"
    yield from fenced


def block(kind: str) -> str:
    found = [block for block in blocks() if block.startswith(KINDS[kind])]
    assert len(found) == 1, f"the README has {len(found)} blocks that start with {KINDS[kind]!r}"
    return found[0]


def shell(script: str) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", script]
