"""Triggers and results: on disk before anyone is told, or in memory while the disk is full."""

import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import pairwise

from speckleqc.clock import Moment
from speckleqc.errors import DamagedResult, DatabaseLocked, StoreError
from speckleqc.health import Health
from speckleqc.records.event import Origin
from speckleqc.records.result import Result, Trigger
from speckleqc.records.status import GapCause
from speckleqc.store import requests
from speckleqc.store.database import DAMAGED, NEW, RESTORED, Database, is_new
from speckleqc.store.event_log import EventLog
from speckleqc.store.folder import IMAGES
from speckleqc.store.gaps import Gaps
from speckleqc.store.ids import IdFile, beyond_any_count
from speckleqc.store.schema import DELETE_STATE, LAST_RESULT_ID, Rows, last_accepted_id, spend_ids, unpack

MAX_UNSAVED_BYTES = 50_000_000
ID_MARGIN = 10_000  # more ids than the id file can lag behind after a power cut


class Ledger:
    """Results must be committed in the order of their ids."""

    def __init__(
        self, database: Database, ids: IdFile, channels: Sequence[str], health: Health, published_id: int = 0
    ) -> None:
        """`published_id` is one that this station is known to have published, whatever its folder says."""
        self.database = database
        self.on_result: list[Callable[[Result], None]] = []  # each must return at once
        self.delivered = dict.fromkeys(channels, ids.marks.delivered)
        self.events = EventLog(database, channels, health)
        self.why_unsaved = ""  # the cause and cure of the latest failure to write
        self._ids = ids
        self.health = health
        self._unsaved: deque[Rows] = deque()
        self._unsaved_requests = requests.Unsaved()
        self.last_id = self._finished_id = 0
        self._open: dict[int, Trigger] = {}
        try:
            self._resume(published_id)
        except StoreError:  # it may have met damage, which is now set aside
            self._resume(published_id)

    def accept(self, trigger_for: Callable[[int], Trigger], request: str | None) -> tuple[Trigger, bool]:
        """Give a trigger its id, and say whether it is on disk. Raises StoreError if no id is safe."""
        with self.database.lock:
            trigger = trigger_for(self.last_id + 1)
            try:
                with self.database.transaction(durable=True) as connection:
                    connection.execute("REPLACE INTO triggers VALUES (?, ?)", (trigger.id, trigger.to_json()))
                    requests.remember(connection, request, trigger.id, Moment.now())
                saved = True
            except StoreError as error:
                self._alarm(error)
                saved = False
            if saved:
                with suppress(StoreError):  # the database knows
                    self._ids.update(issued=trigger.id)
            else:
                self._ids.update(issued=trigger.id, unsaved_trigger=trigger.id, durable=True)
                self._unsaved_requests.add(request, trigger.id)
            self._open[trigger.id], self.last_id = trigger, trigger.id
        return trigger, saved

    def skip_past(self, published_id: int) -> None:
        """For a published id that becomes known only while the station runs. Never raises."""
        with self.database.lock:
            if published_id <= (last_id := self.last_id):
                return
            self.last_id = beyond_any_count(published_id)
            self.gaps.add(last_id + 1, self.last_id, "restore")
            with suppress(StoreError):  # the next trigger stores its id
                self._ids.update(issued=self.last_id, durable=True)
                with self.database.transaction(durable=True) as connection:
                    spend_ids(connection, self.last_id)
                self.database.set_state(DAMAGED, "restored")
            message = (
                f"The broker holds result {published_id} of this station, so its data folder has gone back "
                f"in time. Ids that were given since then, up to {last_id}, may be repeats"
            )
            self.health.record("restore", message, next_id=self.last_id + 1)

    def recall(self, request: str) -> tuple[int | None, bool] | None:
        """The result id that this request got before, and whether that is on disk. None if it is new."""
        with self.database.lock:
            if found := self._unsaved_requests.recall(request):
                return found[0], found[0] is None  # only a trigger promises to be on disk
            with suppress(StoreError), self.database.transaction() as connection:
                if found := requests.recall(connection, request):
                    return found[0], True
        return None

    def remember(self, request: str | None) -> None:
        """Note a request that was carried out, and that has no result."""
        if request:
            with self.database.lock:
                self._unsaved_requests.add(request, None)
                self.flush()

    def forget(self, keys: Sequence[str]) -> None:
        """Let these requests act again."""
        with self.database.lock:
            for key in keys:
                self._unsaved_requests.pop(key, None)
            with suppress(StoreError), self.database.transaction() as connection:
                requests.forget(connection, keys)

    def drop_other_formats(self) -> None:
        """Let go of what is owed in formats that the station no longer publishes."""
        channels = list(self.delivered)
        with suppress(StoreError), self.database.transaction() as connection:
            for queue in ("outbox", "resends"):
                query = f"DELETE FROM {queue} WHERE channel NOT IN ({', '.join('?' * len(channels))})"
                connection.execute(query, channels)

    def sound_payloads(
        self, connection: sqlite3.Connection, query: str, values: Sequence[object], limit: int
    ) -> list[tuple[int, bytes]]:
        """The key and JSON of the first rows of (key, id, zlib_json). A damaged result becomes a gap."""
        found: list[tuple[int, bytes]] = []
        damaged_ids = []
        with closing(connection.execute(query, values)) as rows:
            while len(found) < limit and (row := rows.fetchone()):
                try:
                    found.append((row[0], unpack(row[2])))
                except DamagedResult:
                    damaged_ids.append(row[1])
        for result_id in damaged_ids:
            self.gaps.add(result_id, result_id, "damaged_database")
            self.health.alarm_of_loss(
                "result_damaged", "A stored result is damaged, and cannot be sent: see gaps. Check the disk."
            )
        with suppress(sqlite3.OperationalError):  # on a full disk, they are skipped again the next time
            for result_id in damaged_ids:
                for queue in ("outbox", "resends"):
                    connection.execute(f"DELETE FROM {queue} WHERE id = ?", (result_id,))
        return found

    def newest(self) -> Result | None:
        with suppress(StoreError), self.database.transaction() as connection:
            for (zlib_json,) in connection.execute("SELECT zlib_json FROM payloads ORDER BY id DESC LIMIT 1"):
                return Result.model_validate_json(unpack(zlib_json))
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
            self.health.count(result.verdict.lower())
            for listener in self.on_result:
                listener(result)

    def flush(self) -> None:
        """Write what is only in memory. Called again and again until the disk takes it."""
        with self.database.lock:
            self.gaps.announce()
            try:
                if (delivered := min(self.delivered.values())) != self._ids.marks.delivered:
                    self._ids.update(delivered=delivered)
                self._write()
            except StoreError as error:
                self._alarm(error)
                self._hold_in_memory()

    def unsaved(self) -> list[Rows]:
        """Results that the database lacks, but that a restart would not answer a second time."""
        return [rows for rows in self._unsaved if rows.id <= self._ids.marks.unsaved_result]

    def _alarm(self, error: StoreError) -> None:
        self.why_unsaved = str(error)
        self.health.alarm("database_locked" if isinstance(error, DatabaseLocked) else "disk", str(error))

    def _write(self) -> None:
        if self.database.state(NEW):
            self._take_over()
        with self.database.transaction(durable=bool(self._unsaved or self._unsaved_requests)) as connection:
            changes_before = connection.total_changes
            for rows in self._unsaved:
                rows.insert(connection)
                owed = [(channel, rows.id) for channel in self.delivered]
                connection.executemany("REPLACE INTO outbox VALUES (?, ?)", owed)
            self._unsaved_requests.insert(connection)
            connection.execute("DELETE FROM triggers WHERE id <= ?", (self._finished_id,))
            connection.executemany("DELETE FROM outbox WHERE channel = ? AND id <= ?", self.delivered.items())
        self._unsaved.clear()
        self._unsaved_requests.clear()
        self.health.clear("database_locked")
        if connection.total_changes > changes_before:
            self.health.clear("disk")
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
            spend_ids(connection, self.last_id)
            connection.execute(DELETE_STATE, (NEW,))

    def _hold_in_memory(self) -> None:
        if self._finished_id > self._ids.marks.unsaved_result and self._unsaved:
            with suppress(StoreError):
                self._ids.update(unsaved_result=self._finished_id, durable=True)
        excess = sum(len(rows.zlib_json) for rows in self._unsaved) - MAX_UNSAVED_BYTES
        while excess > 0:
            dropped = self._unsaved.popleft()
            excess -= len(dropped.zlib_json)
            self.health.count("results_not_stored")
            if dropped.id > min(self.delivered.values()):
                self.gaps.add(dropped.id, dropped.id, "unwritable_disk")

    def _resume(self, published_id: int) -> None:
        """Find the last id and the triggers cut short, and report the ids that nothing accounts for."""
        marks, self.gaps = self._ids.marks, Gaps(self.database, self.health)
        with self.database.transaction() as connection:
            (stored_id,) = connection.execute(LAST_RESULT_ID).fetchone()
            accepted_id = last_accepted_id(connection)
            self._finished_id = max(stored_id, marks.delivered, marks.unsaved_result)
            remade = is_new(connection)
            # In an earlier copy of the database, a part that seems cut short may have got its result since.
            known_id = max(accepted_id, stored_id, marks.issued)
            query = "SELECT 1 FROM triggers WHERE id = ? AND id > ?"
            answered_since = bool(connection.execute(query, (published_id, self._finished_id)).fetchone())
            went_back = self._ids.copied or published_id > known_id or answered_since
            in_step = self._ids.intact and marks.issued <= max(accepted_id, marks.unsaved_trigger)
            up_to_date = in_step and not went_back
            query = "SELECT id, json FROM triggers WHERE id > ? AND ? ORDER BY id"
            for trigger_id, text in connection.execute(query, (self._finished_id, up_to_date)):
                with suppress(ValueError):  # a garbled one becomes a gap
                    self._open[trigger_id] = Trigger.model_validate_json(text)
            if not up_to_date:
                connection.execute("DELETE FROM triggers")
        self.last_id = self._safe_id(max(known_id, published_id), remade=remade, went_back=went_back)
        copied_back = not remade and not up_to_date and (self._ids.intact or not self._ids.existed)
        cause: GapCause = "restore" if self._note_restore(by_hand=copied_back) else "damaged_database"
        self.gaps.add(max(stored_id, marks.delivered) + 1, marks.unsaved_result, "unwritable_disk")
        for before, after in pairwise([self._finished_id, *self._open, self.last_id + 1]):
            unsaved = after - 1 <= marks.unsaved_trigger
            self.gaps.add(before + 1, after - 1, "unwritable_disk" if unsaved else cause)
        self._ids.update(issued=self.last_id, durable=True)
        self._ids.mark_as_original()
        self.flush()
        with suppress(StoreError), self.database.transaction(durable=True) as connection:
            spend_ids(connection, self.last_id)
            connection.execute(DELETE_STATE, (RESTORED,))

    def _safe_id(self, known_id: int, *, remade: bool, went_back: bool) -> int:
        """An id that no earlier result can be above, given the highest one that is still known."""
        database = self.database
        has_run = self._ids.intact or any(database.data_dir.glob(f"{IMAGES}/*/*"))
        if has_run and not database.existed and not database.state(DAMAGED):
            database.set_state(DAMAGED, "missing")
            message = "The database was missing, so the history starts anew. A restart clears this alarm."
            self.health.alarm("database_missing", message)
        if went_back or (not self._ids.intact and (known_id or not remade or database.state(DAMAGED))):
            return beyond_any_count(known_id)
        return known_id + ID_MARGIN if known_id and remade else known_id

    def _note_restore(self, *, by_hand: bool) -> bool:
        """Put a restore on record, and say whether there was one."""
        if origin := self.database.json_state(RESTORED, Origin):
            self.health.record("restore", "A backup was restored", origin, next_id=self.last_id + 1)
        elif by_hand:
            self.database.set_state(DAMAGED, "restored")
            message = (
                "The database is an earlier copy or has no id file, so it is taken for a restored backup"
            )
            self.health.record("restore", message, next_id=self.last_id + 1)
        return bool(origin) or by_hand
