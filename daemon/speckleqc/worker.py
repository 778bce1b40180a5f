"""A background thread that can be asked to stop."""

import threading
from collections.abc import Callable
from contextlib import suppress

from speckleqc.errors import StoreError


class Worker(threading.Thread):
    """`run` must return soon after `stopping` is set."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.stopping = threading.Event()

    @property
    def alive(self) -> bool:
        return self.is_alive()

    def stop(self) -> None:
        self.stopping.set()
        self.join()


class Chores(Worker):
    """Does each chore once a second. Whoever owns the data raises the alarm for a StoreError."""

    def __init__(self, name: str, *chores: Callable[[], None]) -> None:
        super().__init__(name)
        self._chores = chores

    def run(self) -> None:
        while not self.stopping.wait(1):
            self.do_now()

    def do_now(self) -> None:
        for chore in self._chores:
            with suppress(StoreError):
                chore()
