"""Triggers and results: on disk before anyone is told, or in memory while the disk is full."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.records.result import Result, Trigger
from speckleqc.store import requests
from speckleqc.store.database import NEW, Database, is_new
from speckleqc.store.events import EventLog
from speckleqc.store.gaps import Gaps
from speckleqc.store.ids import IdFile
from speckleqc.store.schema import Rows, last_accepted_id

MAX_UNSAVED_BYTES = 50_000_000
ID_MARGIN = 10_000  # more ids than the id file can lag behind after a power cut


class Ledger:
    """Results must be committed in the order of their ids."""

    def __init__(self, database: Database, ids: IdFile, channels: Sequence[str], health: Health) -> None:
        self.database = database
        self.on_result: list[Callable[[Result], None]] = []  # each must return at once
        self.delivered = dict.fromkeys(channels, ids.marks.delivered)
        self.events = EventLog(database, channels, health)
        self._ids = ids
        self._health = health
        self._unsaved: deque[Rows] = deque()
        self._unsaved_requests: dict[str, int] = {}
        self.last_id = self._finished_id = 0
        self._open: dict[int, Trigger] = {}
        try:
            self._resume()
        except StoreError:  # it may have met damage, which is now set aside
            self._resume()

    def accept(self, trigger_for: Callable[[int], Trigger], request: str | None) -> tuple[Trigger, bool]:
        """Give a trigger its id, and say whether it is on disk. Raises StoreError if no id is safe."""
        with self.database.lock:
            trigger = trigger_for(self.last_id + 1)
            try:
                with self.database.transaction(durable=True) as connection:
                    connection.execute("REPLACE INTO triggers VALUES (?, ?)", (trigger.id, trigger.to_json()))
                    requests.remember(connection, request, trigger.id)
                saved = True
            except StoreError as error:
                self._health.alarm("disk", str(error))
                saved = False
            if saved:
                with suppress(StoreError):  # the database knows
                    self._ids.update(issued=trigger.id)
            else:
                self._ids.update(issued=trigger.id, unsaved_trigger=trigger.id, durable=True)
                if request and len(self._unsaved_requests) < requests.MAX_REQUESTS:
                    self._unsaved_requests[request] = trigger.id
            self._open[trigger.id], self.last_id = trigger, trigger.id
        return trigger, saved

    def recall(self, request: str) -> tuple[int | None, bool] | None:
        """The result id that this request got before, and whether that is on disk. None if it is new."""
        with self.database.lock:
            if request in self._unsaved_requests:
                return self._unsaved_requests[request], False
            with suppress(StoreError), self.database.transaction() as connection:
                if found := requests.recall(connection, request):
                    return found[0], True
        return None

    def unfinished(self) -> list[Trigger]:
        """Accepted triggers with no result yet, oldest first."""
        with self.database.lock:
            return list(self._open.values())

    def commit(self, *results: Result) -> None:
        rows = [Rows.of(result) for result in results]
        with self.database.lock:
            self._unsaved += rows
            for result in results:
                del self._open[result.id]
                self._finished_id = result.id
            self.flush()
        for result in results:
            self._health.count(result.verdict.lower())
            for listener in self.on_result:
                listener(result)

    def flush(self) -> None:
        """Write what is only in memory. Called again and again until the disk takes it."""
        with self.database.lock:
            try:
                if (delivered := min(self.delivered.values())) != self._ids.marks.delivered:
                    self._ids.update(delivered=delivered)
                self._write()
            except StoreError as error:
                self._health.alarm("disk", str(error))
                self._hold_in_memory()

    def unsaved(self) -> list[Rows]:
        """Results that the database lacks, but that a restart would not answer a second time."""
        return [rows for rows in self._unsaved if rows.id <= self._ids.marks.unsaved_result]

    def _write(self) -> None:
        if self.database.state(NEW):
            self._take_over()
        with self.database.transaction(durable=bool(self._unsaved)) as connection:
            changes_before = connection.total_changes
            for rows in self._unsaved:
                rows.insert(connection)
                owed = [(channel, rows.id) for channel in self.delivered]
                connection.executemany("REPLACE INTO outbox VALUES (?, ?)", owed)
            for request, result_id in self._unsaved_requests.items():
                requests.remember(connection, request, result_id)
            connection.execute("DELETE FROM triggers WHERE id <= ?", (self._finished_id,))
            connection.executemany("DELETE FROM outbox WHERE channel = ? AND id <= ?", self.delivered.items())
        self._unsaved.clear()
        self._unsaved_requests.clear()
        if connection.total_changes > changes_before:
            self._health.clear("disk")
        self.gaps.save()
        self.events.save()

    def _take_over(self) -> None:
        """Queue again whatever was recovered into a new database, and report what may not have been."""
        self.gaps.add(min(self.delivered.values()) + 1, self._finished_id, "damaged_database")
        self.gaps.save()
        with self.database.transaction(durable=True) as connection:
            query = "REPLACE INTO outbox SELECT ?, id FROM results WHERE id > ?"
            connection.executemany(query, self.delivered.items())
            triggers = [(trigger.id, trigger.to_json()) for trigger in self._open.values()]
            connection.executemany("REPLACE INTO triggers VALUES (?, ?)", triggers)
            connection.execute("DELETE FROM state WHERE key = ?", (NEW,))

    def _hold_in_memory(self) -> None:
        if self._finished_id > self._ids.marks.unsaved_result and self._unsaved:
            with suppress(StoreError):
                self._ids.update(unsaved_result=self._finished_id, durable=True)
        excess = sum(len(rows.zlib_json) for rows in self._unsaved) - MAX_UNSAVED_BYTES
        while excess > 0:
            dropped = self._unsaved.popleft()
            excess -= len(dropped.zlib_json)
            self._health.count("results_not_stored")
            if dropped.id > min(self.delivered.values()):
                self.gaps.add(dropped.id, dropped.id, "unwritable_disk")

    def _resume(self) -> None:
        """Find the last id and the triggers cut short, and report the ids that nothing accounts for."""
        marks, self.gaps = self._ids.marks, Gaps(self.database)
        with self.database.transaction() as connection:
            channels = ", ".join("?" * len(self.delivered))
            connection.execute(f"DELETE FROM outbox WHERE channel NOT IN ({channels})", list(self.delivered))
            (stored_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM results").fetchone()
            accepted_id = last_accepted_id(connection)
            self._finished_id = max(stored_id, marks.delivered, marks.unsaved_result)
            query = "SELECT id, json FROM triggers WHERE id > ? ORDER BY id"
            for trigger_id, text in connection.execute(query, (self._finished_id,)):
                with suppress(ValueError):  # a garbled one becomes a gap
                    self._open[trigger_id] = Trigger.model_validate_json(text)
            remade = is_new(connection)
        self.last_id = max(accepted_id, stored_id, marks.issued)
        if not self._ids.intact and (self.last_id or self.database.state("damaged")):
            # No record is left, and no station counts as high as the milliseconds since 1970.
            self.last_id = max(self.last_id, int(time.time() * 1000))
        elif self.last_id and remade:
            self.last_id += ID_MARGIN
        self.gaps.add(max(stored_id, marks.delivered) + 1, marks.unsaved_result, "unwritable_disk")
        for before, after in pairwise([self._finished_id, *self._open, self.last_id + 1]):
            unsaved = after - 1 <= marks.unsaved_trigger
            self.gaps.add(before + 1, after - 1, "unwritable_disk" if unsaved else "damaged_database")
        self._ids.update(issued=self.last_id, durable=True)
        self.flush()
