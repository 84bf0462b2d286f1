"""What became of delayed messages that a queue's worker reads, and the faults in that. No I/O.

The writer and the worker print these lines, with times in milliseconds since 1970. A message is
`accepted` once its acknowledgement is confirmed, and the worker has nothing left from before that.

    held KEY DUE
    delivered KEY PARTITION OFFSET TIME
    accepted KEY PARTITION OFFSET
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from faults.history import Placed


@dataclass
class Queued:
    dues: dict[str, int] = field(default_factory=dict)
    delivered: dict[Placed, int] = field(default_factory=dict)
    """With the time of the first delivery."""
    accepted: set[Placed] = field(default_factory=set)
    revived: list[Placed] = field(default_factory=list)
    _repeated: set[Placed] = field(default_factory=set)

    def deliver(self, record: Placed, time: int) -> None:
        self.delivered.setdefault(record, time)
        if record in self.accepted:
            self._repeated.add(record)

    def accept(self, record: Placed) -> None:
        """A former leader's answer can be late on the wire. The verdict on that one is refused."""
        if record in self._repeated:
            self.revived.append(record)
        self.accepted.add(record)

    def undelivered(self) -> set[str]:
        return self.dues.keys() - {record.key for record in self.delivered}


def anomalies(queued: Queued) -> Iterator[tuple[str, object]]:
    yield from (("never delivered", key) for key in queued.undelivered())
    copies = Counter(record.key for record in queued.delivered)
    yield from (("released twice", key) for key, count in copies.items() if count > 1)
    for record, time in queued.delivered.items():
        if time < queued.dues.get(record.key, 0):
            yield "early", record
    yield from (("forgotten acks", record) for record in queued.revived)
