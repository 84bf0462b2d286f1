"""Messages that are sent without a pause while something happens, and the check of their order."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.driver import ClientError
from rocketmq.clients import WAIT_SECONDS, Producer
from rocketmq.messages import Delivery, Message, Receipt

# So many are sent in each lane before the event, and again after it.
MARGIN = 8

Maker = Callable[[int, int], Message]
"""Gives the message with a number in a lane."""


def numbered(lane: int, number: int) -> Message:
    return Message(f"{lane} {number}".encode(), queue=lane)


def place(message: Message | Delivery) -> tuple[int, int]:
    lane, number = message.body.split()
    return int(lane), int(number)


@contextmanager
def flowing(
    producer: Producer, lanes: int, make: Maker = numbered, pause_seconds: float = 0
) -> Iterator[list[tuple[Message, Receipt]]]:
    """Sends in each lane before, during and after the block, and gives what is acknowledged.

    As an application that needs order must, it repeats a message until that is acknowledged.
    """
    acknowledged: list[tuple[Message, Receipt]] = []
    under_way: set[int] = set()
    is_over = threading.Event()

    def send(lane: int, number: int) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            message = make(lane, number)
            try:
                (receipt,) = producer.send([message])
                acknowledged.append((message, receipt))
                return
            except ClientError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def fill(lane: int) -> None:
        numbers = itertools.count()
        for number in itertools.islice(numbers, MARGIN):
            send(lane, number)
        under_way.add(lane)
        while not is_over.wait(pause_seconds):
            send(lane, next(numbers))
        for number in itertools.islice(numbers, MARGIN):
            send(lane, number)

    with ThreadPoolExecutor(lanes) as pool:
        senders = [pool.submit(fill, lane) for lane in range(lanes)]
        try:
            producer.wait_until(
                lambda: len(under_way) == lanes or any(it.done() for it in senders), "first acks"
            )
            yield acknowledged
        finally:
            is_over.set()
            for sender in senders:
                sender.result()


def assert_none_overtakes(deliveries: Iterable[Delivery]) -> None:
    """A message may come again, but never before all that precede it in its lane have come."""
    expected: dict[int, int] = {}
    for lane, number in map(place, deliveries):
        assert number <= expected.get(lane, 0), f"in lane {lane}"
        expected[lane] = max(expected.get(lane, 0), number + 1)


def assert_stored_in_order(deliveries: Iterable[Delivery]) -> None:
    """Each lane is in one queue, where a message that was sent again follows its first copy."""
    lanes: dict[int, list[Delivery]] = {}
    for each in sorted(deliveries, key=lambda each: each.offset):
        lanes.setdefault(place(each)[0], []).append(each)
    for lane, stored in lanes.items():
        numbers = [place(each)[1] for each in stored]
        assert numbers == sorted(numbers), f"in lane {lane}"
        assert len({each.queue for each in stored}) == 1, f"in lane {lane}"
