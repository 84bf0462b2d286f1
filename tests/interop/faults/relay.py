"""What a read-process-write job was told and what its reader saw, and the faults in that. No I/O.

The job copies keys from one topic to another. The value of each copy is the name of its
transaction, which ends in a slash and the number of its records. They print these lines:

    committing NAME
    committed NAME
    aborted NAME
    copy KEY PARTITION OFFSET NAME
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from faults.history import Placed


@dataclass
class Relayed:
    told: dict[str, str] = field(default_factory=dict)
    """The last word on each transaction."""
    copies: dict[Placed, str] = field(default_factory=dict)
    """With their transactions, as a reader of committed records has seen them."""

    def keys(self) -> set[str]:
        return {record.key for record in self.copies}


def anomalies(relayed: Relayed, sources: set[str]) -> Iterator[tuple[str, object]]:
    """`sources` are the keys that were there to be copied."""
    copies = Counter(record.key for record in relayed.copies)
    yield from (("not relayed", key) for key in sources - copies.keys())
    yield from (("relayed from nothing", key) for key in copies.keys() - sources)
    yield from (("relayed twice", key) for key, count in copies.items() if count > 1)

    seen = Counter(relayed.copies.values())
    for name, count in seen.items():
        if relayed.told.get(name) not in ("committing", "committed"):
            yield "aborted reads", name
        elif count != int(name.rpartition("/")[2]):
            yield "torn transactions", name
    committed = (name for name, word in relayed.told.items() if word == "committed")
    yield from (("lost transactions", name) for name in committed if name not in seen)
