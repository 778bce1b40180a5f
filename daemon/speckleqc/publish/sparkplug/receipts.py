"""Proof that the broker took a Sparkplug message.

Births and data go at QoS 0, which has no acknowledgement and hides a refusal. So the node subscribes to
its own topics, and a result leaves the outbox only when it comes back. If a message does not, the node
starts over: first as it was, then without the field, in case of a size limit. If nothing comes back even
then, it keeps the live tags going and every result in the outbox, until something does.
A lost connection proves nothing about a message, and does not count.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from speckleqc.health import Health
from speckleqc.publish.connection import WINDOW, Connection

PATIENCE_S = 1.5
WITHOUT_FIELD_S = 60.0  # then the field is tried again
LEAN, DEAF = 2, 3  # failures in a row
ALARM = "sparkplug_refused"


class Stored(NamedTuple):
    """What a message holds of an outbox."""

    acknowledge: Callable[[int], None]
    id: int
    is_result: bool = True


class Receipts:
    def __init__(self, health: Health) -> None:
        self.start_over = False  # a new birth is due, and then the results from the oldest on
        self._failures = 0
        self._health = health
        self._awaited: deque[tuple[int, Stored | None]] = deque(maxlen=WINDOW)  # with the payload's hash
        self._progress_s = 0.0
        self._failed_s = 0.0
        self._pinged = False  # since the last progress

    @property
    def room(self) -> int:
        return WINDOW if self._failures >= DEAF else WINDOW - len(self._awaited)

    @property
    def with_field(self) -> bool:
        return self._failures != LEAN

    def forget(self) -> None:
        self._awaited.clear()
        self.start_over = True

    def sent(self, payload: bytes, stored: Stored | None) -> None:
        if not self._awaited:
            self._progress_s, self._pinged = time.monotonic(), False
        self._awaited.append((hash(payload), stored))

    def heard(self, payload: bytes) -> None:
        if (key := hash(payload)) not in dict(self._awaited):
            return  # from before the last birth
        if self._failures >= DEAF:
            self._failures = 0
            self.forget()
        elif key != self._awaited[0][0]:
            self._fail()
        else:
            self._progress_s, self._pinged = time.monotonic(), False
            if stored := self._awaited.popleft()[1]:
                stored.acknowledge(stored.id)
            if self.with_field and ((stored and stored.is_result) or not self._awaited):
                self._failures = 0
                self._health.clear(ALARM)

    def needs_probe(self, connection: Connection) -> bool:
        """Apply the timeouts. True when the node should send something, to see whether it now comes back."""
        now_s = time.monotonic()
        if self._failures == LEAN and now_s > self._failed_s + WITHOUT_FIELD_S:
            self._failures -= 1
        if connection.unanswered:
            self._progress_s = now_s  # a slow or silent network is no refusal
        if now_s < self._progress_s + PATIENCE_S:
            return False
        self._progress_s = now_s
        if self._failures >= DEAF:
            return True
        if self._pinged:
            self._fail()
        elif self._awaited:
            self._pinged = True
            connection.ping(lambda refusal: None)
        return False

    def _fail(self) -> None:
        """Count it against the broker if a message is still out."""
        if not self._awaited:
            return
        self.forget()
        self._failures, self._failed_s = self._failures + 1, time.monotonic()
        if self._failures == LEAN:
            self._health.alarm(
                ALARM,
                "The broker drops Sparkplug messages, so they now go without the displacement field. "
                "Raise its limit on message size.",
            )
        elif self._failures == DEAF:
            self._health.alarm(
                ALARM,
                "No Sparkplug message comes back from the broker, so results are kept for it. "
                "Let this station both write and read its NBIRTH and NDATA topics.",
            )
