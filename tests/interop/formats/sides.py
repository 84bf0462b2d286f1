"""A look into side topics, by which a writer knows that it has caused what it meant to."""

import base64
import re

from formats.server import Server
from harness.waiting import wait_until

# The format version and the bytes before, as varints, and then no earlier snapshot.
_SNAPSHOT_PAGE = re.compile(rb"([\x80-\xff]*[\x00-\x7f]){2}\x00")


def wait_for_snapshot(server: Server, side: str, topic: str) -> None:
    def has_one() -> bool:
        return any(
            _SNAPSHOT_PAGE.match(
                it["value"].encode() if "value" in it else base64.b64decode(it["value_base64"])
            )
            for it in server.records(f"__{side}-{server.topic_id(topic).hex()}")
        )

    wait_until(has_one, f"a snapshot beside {topic}")
