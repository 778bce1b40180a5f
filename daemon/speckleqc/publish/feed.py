"""Stored messages from an outbox to the broker: in order, and let go only on a successful acknowledgement.

A refused one is kept and offered again, as a wrong access rule is soon put right. It is given up only on
proof that the broker will never take it: the broker says that it is too large, or refuses it for a minute
and takes later ones both before and after. A lost connection proves nothing.
"""

import math
import time
from collections import deque
from typing import Protocol

from speckleqc.health import Health
from speckleqc.publish.connection import TOO_LARGE, WINDOW, Connection

RETRY_S = 1.0
TRIES_ALONE = 60  # then once with those behind it, which shows whether the broker refuses it alone
HANG_UPS = 4  # so many in a row raise the alarm, and add RETRY_S to the pause before the next try
MAX_PAUSE_S = 30.0
ALARM_S = 60.0  # the alarm for a message that was given up outlasts it by this


class Source(Protocol):
    def after(self, message_id: int, limit: int, /) -> list[tuple[int, bytes]]:
        """The id and JSON of the oldest waiting messages that follow `message_id`."""

    def acknowledge(self, message_id: int, /) -> None:
        """Let go of every message up to this one."""

    def give_up(self, message_id: int, /) -> None:
        """Let go of the oldest message, which the broker will not take."""


class Feed:
    def __init__(self, source: Source, health: Health, topic: str, window: int = WINDOW) -> None:
        self._source = source
        self._health = health
        self._topic = topic
        self._window = window
        self._alarm = topic.rpartition("/")[2] + "_refused"
        self._read_id = 0
        self._unsent: deque[tuple[int, bytes]] = deque()
        self._in_flight: deque[int] = deque()  # brokers answer in order
        self._refused: list[int] = []
        self._taken_early: set[int] = set()  # while one before them was refused
        self._overtaken: set[int] = set()  # refused while the broker took a later one
        self._retry_s, self._retries = 0.0, 0
        self._alarm_until_s = 0.0
        self._hang_ups = 0

    def restart(self) -> None:
        """For a new connection, which begins with the oldest message."""
        self._read_id = 0
        self._unsent.clear()
        self._in_flight.clear()
        self._refused.clear()

    def send(self, connection: Connection, newest_id: float = math.inf) -> bool:
        """Fill the window. Returns whether there is more to do before the broker next speaks."""
        room = min(connection.room, self._window - len(self._in_flight))
        if room <= 0 or time.monotonic() < self._retry_s or (self._refused and self._in_flight):
            return False
        if self._refused:
            self.restart()
            self._retries += 1
        if self._retries % TRIES_ALONE or self._hang_ups:
            room = 0 if self._in_flight else 1  # alone, so that no later one overtakes it
        if room and not self._unsent and self._read_id < newest_id:
            self._unsent += self._source.after(self._read_id, room + len(self._taken_early))
            self._read_id = self._unsent[-1][0] if self._unsent else self._read_id
        while self._unsent and room and connection.room > 0:  # on a slow link, replies get their turn
            message_id, payload = self._unsent[0]
            fits = connection.fits(self._topic, payload)
            if not fits and self._in_flight:
                return False
            self._unsent.popleft()
            if not fits:
                self._give_up(message_id, TOO_LARGE)
            elif message_id not in self._taken_early:
                self._in_flight.append(message_id)
                connection.publish(self._topic, payload, self._answered)
                room -= 1
            elif not self._in_flight:
                self._let_go(message_id)
            if not self._in_flight:
                return True
        return False

    def hung_up(self) -> None:
        """Pause longer and longer, so that commands get through even if this message ends each connection."""
        if not self._in_flight:
            return
        self._hang_ups += 1
        self._retry_s = time.monotonic() + min(self._hang_ups // HANG_UPS * RETRY_S, MAX_PAUSE_S)
        if self._hang_ups >= HANG_UPS:
            self._health.alarm(
                self._alarm,
                f"The connection ends each time that number {self._in_flight[0]} is sent to {self._topic}. "
                "It is kept, and later ones wait. Check the network, and the broker's limit on message size.",
            )

    def _answered(self, refusal: str | None) -> None:
        message_id = self._in_flight.popleft()
        self._hang_ups = 0
        if refusal is None:
            while self._refused and self._refused[0] in self._overtaken:
                self._give_up(self._refused.pop(0), "again and again, while it took later ones")
            if self._refused:
                self._taken_early.add(message_id)
            else:
                self._let_go(message_id)
        elif refusal == TOO_LARGE and not self._refused:
            self._give_up(message_id, refusal)
        else:
            self._refused.append(message_id)
            self._retry_s = time.monotonic() + RETRY_S
            self._health.alarm(
                self._alarm,
                f"The broker refuses {self._topic} ({refusal}). Its messages are kept and offered again. "
                "Let this station write to that topic in the broker's access rules and limits.",
            )
        if self._taken_early and not self._in_flight:
            self._overtaken.update(refused for refused in self._refused if refused < max(self._taken_early))
            if not self._refused:
                self.restart()  # to let go of those that were taken early

    def _let_go(self, message_id: int) -> None:
        self._source.acknowledge(message_id)
        if message_id in self._overtaken:  # so this broker's refusals pass
            self._overtaken.clear()
        self._forget(message_id)
        if time.monotonic() > self._alarm_until_s:
            self._health.clear(self._alarm)

    def _give_up(self, message_id: int, why: str) -> None:
        self._source.give_up(message_id)
        self._forget(message_id)
        self._alarm_until_s = time.monotonic() + ALARM_S
        self._health.alarm(
            self._alarm,
            f"The broker refused a message for {self._topic} ({why}), so it was skipped. It is still in the "
            "station's history. Check the broker's limit on message size, and its log.",
        )

    def _forget(self, message_id: int) -> None:
        self._retries = self._hang_ups = 0
        if self._taken_early or self._overtaken:
            self._taken_early = {taken for taken in self._taken_early if taken > message_id}
            self._overtaken = {refused for refused in self._overtaken if refused > message_id}
