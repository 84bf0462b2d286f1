"""Things are stored twice, under names with these prefixes.

The old ones end up in the manifests and in the metadata's snapshot. The new ones are left in the
journals and in Raft's log.
"""

from formats.server import Server

OLD, NEW = ROUNDS = ("old-", "new-")

ENTRIES_PER_SNAPSHOT = 1000


def force_snapshot(server: Server) -> None:
    with server.amqp() as channel:
        for _ in range(ENTRIES_PER_SNAPSHOT // 2):
            channel.queue_delete(channel.queue_declare("brief", exclusive=True).method.queue)
