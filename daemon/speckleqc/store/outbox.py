"""The results that one format still owes its subscribers."""

from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.store.database import is_new
from speckleqc.store.ledger import Ledger
from speckleqc.store.schema import BLOCK, unpack


class Outbox:
    """Safe to use from any thread, and never raises."""

    def __init__(self, ledger: Ledger, channel: str) -> None:
        self._ledger = ledger
        self._channel = channel

    def after(self, result_id: int, limit: int) -> list[tuple[int, bytes]]:
        """The id and JSON of the oldest waiting results that follow `result_id`."""
        query = """SELECT id, id, zlib_json FROM outbox JOIN payloads USING (id)
                   WHERE channel = ? AND id > ? ORDER BY id"""
        with suppress(StoreError), self._ledger.database.transaction() as connection:
            if is_new(connection):  # what it recovered is not queued yet, and must go first
                return []
            result_id = max(result_id, self._ledger.delivered[self._channel])
            found = self._ledger.sound_payloads(connection, query, (self._channel, result_id), limit)
            unsaved = [rows for rows in self._ledger.unsaved() if rows.id > result_id]
            return found + [(rows.id, unpack(rows.zlib_json)) for rows in unsaved[: limit - len(found)]]
        return []

    def acknowledge(self, result_id: int) -> None:
        """Let go of every result up to this one. It reaches the disk with the ledger's next write."""
        delivered = self._ledger.delivered
        delivered[self._channel] = max(result_id, delivered[self._channel])

    def give_up(self, result_id: int) -> None:
        """Skip the oldest waiting result, which the broker refuses, and report the gap."""
        self._ledger.gaps.add(result_id, result_id, "broker_refusal")
        self.acknowledge(result_id)

    def backlog(self) -> int:
        # Every result from the oldest waiting one is owed. Counting a million rows would hold up inspection.
        query = f"""SELECT (SELECT count(*) FROM results WHERE id >= first AND id < next * {BLOCK})
                         + (SELECT coalesce(sum(parts), 0) FROM tallies WHERE block >= next)
                    FROM (SELECT min(id) AS first, min(id) / {BLOCK} + 1 AS next
                          FROM outbox WHERE channel = ? AND id > ?)"""
        stored, delivered = 0, self._ledger.delivered[self._channel]
        with self._ledger.database.lock:
            with suppress(StoreError), self._ledger.database.transaction() as connection:
                stored = connection.execute(query, (self._channel, delivered)).fetchone()[0]
            return stored + sum(rows.id > delivered for rows in self._ledger.unsaved())
