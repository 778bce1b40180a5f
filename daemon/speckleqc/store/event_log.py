"""The event log: stored in the database, and kept until each format has published it."""

import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.health import MAX_WAITING_EVENTS, Health
from speckleqc.records import unix_s
from speckleqc.records.event import FAULT_KINDS, Event
from speckleqc.store.database import Database
from speckleqc.store.schema import SET_STATE

_DELIVERED = "events delivered"


class EventLog:
    """Takes the events that Health collects. They wait in memory while the disk is full."""

    def __init__(self, database: Database, channels: Sequence[str], health: Health) -> None:
        self.database = database
        self._health = health
        self._unsaved: deque[Event] = deque(maxlen=MAX_WAITING_EVENTS)
        self._last_id, delivered = 0, {}
        with suppress(StoreError, ValueError):  # the ledger reports a database that fails
            with database.transaction() as connection:
                (self._last_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()
            delivered = json.loads(database.state(_DELIVERED) or "{}")
        # A format that is new to this station starts with the events from now on.
        start_id = self._last_id if delivered else 0
        self.delivered: dict[str, int] = {channel: delivered.get(channel, start_id) for channel in channels}
        self._last_id = max(self._last_id, *self.delivered.values())
        self._saved_delivered: dict[str, int] = delivered
        health.on_event.append(self._save_change)

    def save(self) -> None:
        """Raises StoreError."""
        with self.database.lock:
            self._number_new_events()
            delivered = dict(self.delivered)
            if not self._unsaved and delivered == self._saved_delivered:
                return
            rows = [(event.id, unix_s(event.time), event.kind, event.to_json()) for event in self._unsaved]
            with self.database.transaction(durable=bool(rows)) as connection:
                connection.executemany("REPLACE INTO events VALUES (?, ?, ?, ?)", rows)
                connection.execute(SET_STATE, (_DELIVERED, json.dumps(delivered)))
            self._unsaved.clear()
            self._saved_delivered = delivered

    def after(self, event_id: int, limit: int) -> list[tuple[int, bytes]]:
        if event_id >= self._last_id and not self._health.new_events:  # no need to wait for the lock
            return []
        with self.database.lock:
            with suppress(StoreError):
                self.save()
            with suppress(StoreError), self.database.transaction() as connection:
                query = """SELECT id, CAST(json AS BLOB) FROM events
                           WHERE id > ? AND json_valid(json) ORDER BY id LIMIT ?"""
                found = connection.execute(query, (event_id, limit)).fetchall()
                found += [(each.id, each.to_json().encode()) for each in self._unsaved if each.id > event_id]
                return found[:limit]
        return []

    def _number_new_events(self) -> None:
        """Ids follow the Unix time in milliseconds, so that they go on rising after a restore."""
        while self._health.new_events:
            event = self._health.new_events[0]
            self._last_id = max(self._last_id + 1, round(unix_s(event.time) * 1000))
            self._unsaved.append(event.model_copy(update={"id": self._last_id}))
            self._health.new_events.popleft()

    def _save_change(self, event: Event) -> None:
        if event.kind not in FAULT_KINDS:
            with suppress(StoreError):  # the ledger tries again, and raises the alarm
                self.save()


class EventOutbox:
    """The events that one format still owes its subscribers. Safe from any thread, and never raises."""

    def __init__(self, events: EventLog, channel: str) -> None:
        self._events = events
        self._channel = channel

    def after(self, event_id: int, limit: int) -> list[tuple[int, bytes]]:
        """The id and JSON of the oldest waiting events that follow `event_id`."""
        return self._events.after(max(event_id, self._events.delivered[self._channel]), limit)

    def acknowledge(self, event_id: int) -> None:
        """Let go of every event up to this one."""
        delivered = self._events.delivered
        delivered[self._channel] = max(event_id, delivered[self._channel])
