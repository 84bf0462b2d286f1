"""Clients that keep working, each in a thread, while nodes are killed."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from activemq.driver import WAIT_SECONDS
from activemq.jms import Session
from activemq.messages import bodies
from harness.driver import ClientError
from harness.waiting import wait_until


class Worker:
    """Repeats a step, and leaves it to the client's `failover:` URL to find a node."""

    def __init__(self) -> None:
        self.done: list[str] = []
        self.errors: list[str] = []
        self._ending = threading.Event()
        self._pool = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._work = self._pool.submit(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._pool.shutdown()
        self._work.result()

    def wait_for_more(self, count: int) -> None:
        enough = len(self.done) + count
        self.wait_until(lambda: len(self.done) >= enough, f"{count} more")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        try:
            wait_until(lambda: condition() or self._work.done(), what, WAIT_SECONDS)
        except TimeoutError as error:
            error.add_note(f"{len(self.done)} are done, and the last errors: {self.errors[-3:]}")
            raise

    def _run(self) -> None:
        while not self._ending.is_set():
            try:
                self._step()
            except ClientError as error:
                self.errors.append(str(error))
                self._ending.wait(0.05)

    def _step(self) -> None:
        raise NotImplementedError


class Sender(Worker):
    """Sends numbers, each once. One is done if its send has returned."""

    def __init__(self, session: Session, queue: str) -> None:
        super().__init__()
        self._session, self._queue = session, queue
        self._numbers = map(str, itertools.count())

    def _step(self) -> None:
        number = next(self._numbers)
        self._session.send(self._queue, number)
        self.done.append(number)


class Receiver(Worker):
    def __init__(self, session: Session, queue: str) -> None:
        super().__init__()
        self._consumer = session.consumer(queue)

    def _step(self) -> None:
        self.done += bodies(self._consumer.receive(1, 100))


class Mover(Worker):
    """Receives, sends and commits. It repeats nothing itself: what is rolled back comes again."""

    def __init__(self, session: Session, source: str, target: str) -> None:
        super().__init__()
        self._session, self._target = session, target
        self._consumer = session.consumer(source)

    def _step(self) -> None:
        if taken := bodies(self._consumer.receive(2, 100)):
            try:
                self._session.send(self._target, *taken)
            except ClientError:
                self._session.rollback()
                raise
            self._session.commit()
            self.done += taken
