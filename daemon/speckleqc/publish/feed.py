"""JSON results from the outbox to the broker: in order, and let go only on a successful acknowledgement.

A refused result is kept and offered again, as a wrong access rule is soon put right. It is given up, as
a gap, only if it is too large or if the broker takes a later one.
"""

import math
import time
from collections import deque

from speckleqc.health import Health
from speckleqc.publish.connection import TOO_LARGE, Connection
from speckleqc.store.outbox import Outbox

RETRY_S = 1.0
TRIES_ALONE = 60  # then once with those behind it, which shows whether the broker refuses it alone
HANG_UPS = 4  # in a row, on one result, before it counts as too large
DISTRUST_S = 60.0  # for so long, results of that size are not tried
ALARM = "result_refused"
ALARM_S = 60.0  # the alarm for a result that was given up outlasts it by this


class Feed:
    def __init__(self, outbox: Outbox, health: Health, topic: str) -> None:
        self._outbox = outbox
        self._health = health
        self._topic = topic
        self._sent_id = 0
        self._in_flight: deque[tuple[int, int]] = deque()  # each one's id and size; brokers answer in order
        self._refused: list[int] = []
        self._retry_s, self._retries = 0.0, 0
        self._alarm_until_s = 0.0
        self._hang_ups = 0
        self._too_large_bytes, self._distrust_until_s = math.inf, 0.0

    def restart(self) -> None:
        """For a new connection, which begins with the oldest result."""
        self._sent_id = 0
        self._in_flight.clear()
        self._refused.clear()

    def send(self, connection: Connection, newest_id: float) -> bool:
        """Fill the window. Returns whether there is more to do before the broker next speaks."""
        room = connection.room
        if self._refused:
            if self._in_flight or time.monotonic() < self._retry_s:
                return False
            self.restart()
            self._retries += 1
            if self._retries % TRIES_ALONE:
                room = min(room, 1)  # in company it would be lost if the rule changed just then
        elif self._hang_ups:
            room = 0 if connection.unanswered else 1  # alone, so that the blame is clear
        if room <= 0 or self._sent_id >= newest_id:
            return False
        for result_id, payload in self._outbox.after(self._sent_id, room):
            distrusted = len(payload) >= self._too_large_bytes and time.monotonic() < self._distrust_until_s
            if distrusted or not connection.fits(self._topic, payload):
                if self._in_flight:
                    return False
                self._give_up(result_id, TOO_LARGE)
                return True
            self._in_flight.append((result_id, len(payload)))
            self._sent_id = result_id
            connection.publish(self._topic, payload, self._answered)
        return False

    def hung_up(self) -> None:
        """Some brokers, and all under MQTT 3.1.1, refuse a large message by closing the connection."""
        if not self._in_flight or self._refused:
            return
        self._hang_ups += 1
        if self._hang_ups >= HANG_UPS:
            result_id, self._too_large_bytes = self._in_flight[0]
            self._distrust_until_s = time.monotonic() + DISTRUST_S
            self._give_up(result_id, f"it hung up {HANG_UPS} times")

    def _answered(self, refusal: str | None) -> None:
        result_id, _ = self._in_flight.popleft()
        self._hang_ups = 0
        if refusal is None:
            while self._refused:
                self._give_up(self._refused.pop(0), "while it took a later one")
            self._outbox.acknowledge(result_id)
            self._retries = 0
            if time.monotonic() > self._alarm_until_s:
                self._health.clear(ALARM)
        elif refusal == TOO_LARGE and not self._refused:
            self._give_up(result_id, refusal)
        else:
            self._refused.append(result_id)
            self._retry_s = time.monotonic() + RETRY_S
            self._health.alarm(
                ALARM,
                f"The broker refuses results ({refusal}). They are kept and offered again. "
                f"Let this station write to {self._topic} in the broker's access rules and limits.",
            )

    def _give_up(self, result_id: int, why: str) -> None:
        self._outbox.give_up(result_id)
        self._hang_ups = 0
        self._alarm_until_s = time.monotonic() + ALARM_S
        self._health.alarm(
            ALARM,
            f"The broker refused a result ({why}), so it was skipped: see gaps. It is still in the "
            "station's database. Check the broker's limit on message size, and its log.",
        )
