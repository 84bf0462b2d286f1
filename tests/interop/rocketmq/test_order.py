"""Queue selectors, orderly consumers and their locks."""

import time

import pytest

from rocketmq.clients import wait_for_all, wait_until_shared
from rocketmq.driver import GO, JAVA
from rocketmq.messages import bodies, spread
from rocketmq.order import assert_none_overtakes, assert_stored_in_order, flowing, numbered
from rocketmq.servers import LOCK_SECONDS
from rocketmq.stage import QUEUES, staged

pytestmark = pytest.mark.lengthy


@staged()
def test_order_holds_while_members_come_and_go(stage):
    stage.create_topic()
    members = [stage.consumer("orderly")]

    # A Go member does not unlock what it gives up, and the next tries again only after 20 s.
    pause_seconds = 0.5 if stage.client == GO else 0.05
    with flowing(stage.producer(), QUEUES, pause_seconds=pause_seconds) as acknowledged:
        members[0].wait_for(numbered(lane, 0) for lane in range(QUEUES))
        members.append(stage.consumer("orderly"))
        wait_until_shared(members, QUEUES)
        members[1].wait_for_count(1)
        members[0].stop()

    deliveries = wait_for_all(members, (message for message, _ in acknowledged))
    assert_none_overtakes(deliveries)
    assert_stored_in_order(deliveries)
    assert {each.receipt for each in deliveries} == {receipt for _, receipt in acknowledged}


@staged()
def test_a_lock_keeps_out_a_rival_for_as_long_as_it_is_renewed(stage):
    stage.create_topic()
    producer = stage.producer()
    first, second, third = (spread(label, QUEUES) for label in ("first", "second", "third"))
    # Each claims every queue, so only the locks keep them apart.
    holder = stage.consumer("orderly", greedy=True)
    producer.send(first)
    holder.wait_for(first)
    rival = stage.consumer("orderly", greedy=True, driver=stage.drivers[JAVA])

    time.sleep(LOCK_SECONDS + 1)
    rival.wait_for_rebalance()
    producer.send(second)

    assert bodies(holder.wait_for(second)) == bodies(first + second)
    stage.wait_until_stored(holder)
    assert rival.received == []
    holder.stop()
    producer.send(third)
    assert bodies(rival.wait_for(third)) == bodies(third)


@staged(clients=[JAVA])
def test_the_locks_of_a_dead_member_run_out(stage):
    stage.create_topic()
    producer, early, late = stage.producer(), spread("early", QUEUES), spread("late", QUEUES)
    victim = stage.consumer("orderly", greedy=True, driver=stage.own_driver(GO))
    producer.send(early)
    victim.wait_for(early)
    heir = stage.consumer("orderly")

    victim.driver.kill()
    producer.send(late)

    assert set(bodies(heir.wait_for(late))) <= set(bodies(early + late))
