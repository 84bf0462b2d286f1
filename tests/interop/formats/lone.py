"""The life of a lone server, which leaves all of `contents` in its directory."""

from pathlib import Path

from activemq.driver import Driver
from formats.contents import amqp, cursors, damage, groups, held, jms, policy, rocketmq, topics
from formats.rounds import NEW, OLD, ROUNDS, force_snapshot
from formats.server import Server

_SETTINGS = ("--cores", "0,1")

# In each round.
CONTENTS = (
    (topics.store_producer, topics.check_producer),
    (topics.store_records, topics.check_records),
    (topics.store_codecs, topics.check_codecs),
    (topics.store_changes, topics.check_changes),
    (topics.store_indexed, topics.check_indexed),
    (groups.store_members, groups.check_members),
    (groups.store_transactions, groups.check_transactions),
    (groups.store_open_transaction, groups.check_open_transaction),
    (cursors.store_cursor, cursors.check_cursor),
    (held.store_delayed, held.check_delayed),
    (rocketmq.store_rocketmq, rocketmq.check_rocketmq),
    (amqp.store_messages, amqp.check_messages),
    (amqp.store_routes, amqp.check_routes),
    (amqp.store_rules, amqp.check_rules),
    (amqp.store_topic_reader, amqp.check_topic_reader),
    (jms.store_messages, jms.check_messages),
    (jms.store_openwire_subscription, jms.check_openwire_subscription),
    (jms.store_stomp_subscription, jms.check_stomp_subscription),
)
SECURED = (
    (policy.store_users, policy.check_users),
    (policy.store_owner, policy.check_owner),
)
# Between the rounds, since these cause checkpoints or wait for one.
SETTLED = (
    (held.store_runs, held.check_runs),
    (cursors.store_snapshot, cursors.check_snapshot),
    (amqp.store_straggler, amqp.check_straggler),
    (topics.store_compacted, topics.check_compacted),
)


def _store_secured(server: Server, prefix: str) -> None:
    server.start(is_secured=True)
    for store, _ in SECURED:
        store(server, prefix)
    server.broker.stop()


def write(directory: Path, driver: Driver) -> None:
    with Server(directory, driver, *_SETTINGS) as server:
        damage.store(server)
        _store_secured(server, OLD)
        server.start()
        for store, _ in CONTENTS:
            store(server, OLD)
        force_snapshot(server)
        server.broker.stop()

        _store_secured(server, NEW)
        # With the least memory, the fewest delayed messages make a run.
        server.start(memory="128MiB")
        for store, _ in SETTLED:
            store(server, OLD)
        server.broker.stop()
        server.start()
        topics.wait_until_compacted(server, OLD)
        for store, _ in CONTENTS:
            store(server, NEW)


def check(directory: Path, driver: Driver) -> None:
    with Server(directory, driver, *_SETTINGS) as server:
        damage.check_files(server)
        server.start()
        for _, check in CONTENTS:
            for prefix in ROUNDS:
                check(server, prefix)
        for _, check in SETTLED:
            check(server, OLD)
        damage.check(server)
        server.start(is_secured=True)
        for _, check in SECURED:
            for prefix in ROUNDS:
                check(server, prefix)
        server.broker.stop()
