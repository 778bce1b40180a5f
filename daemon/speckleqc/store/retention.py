"""Keep the history within its limits of age and bytes, oldest first and a little at a time."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from speckleqc.clock import cautious_now_s
from speckleqc.records.event import FAULT_KINDS
from speckleqc.settings.station import StorageSettings
from speckleqc.store import requests
from speckleqc.store.ledger import Ledger
from speckleqc.store.outbox import Outbox
from speckleqc.store.recovery.salvage import unfinished_salvages
from speckleqc.store.schema import IS_CARRY, RESULT_COUNT

BATCH = 200  # rows deleted under one hold of the lock
WARNING_SHARE = 0.8
EVENTS_PER_MB = 200  # about a tenth of the database
MAX_EVENTS = 100_000
_FREQUENT = f"""(kind IN {(*FAULT_KINDS, "resend", "trigger", "tags")} OR {IS_CARRY}
                 OR (kind = 'reference' AND instr(json, '"part_id":"')))"""


def prune(ledger: Ledger, data_dir: Path, limits: StorageSettings) -> None:
    """Raises StoreError."""
    while _forget_requests(ledger):
        pass
    _warn_of_loss(ledger, limits)
    while _prune_results(ledger, limits):
        pass
    _prune_images(ledger, data_dir, limits.max_images_mb * 1e6)


def prune_events(ledger: Ledger, limits: StorageSettings) -> None:
    """Raises StoreError. Events that can come with every part have half of the room, and hide no others."""
    most = min(MAX_EVENTS, int(limits.max_results_mb * EVENTS_PER_MB))
    with ledger.database.transaction() as connection:
        old = (cautious_now_s() - limits.max_age_days * 86400, min(ledger.events.delivered.values()))
        connection.execute("DELETE FROM events WHERE time_s < ? AND id <= ?", old)
        for kinds in (_FREQUENT, f"NOT {_FREQUENT}"):
            query = f"SELECT id FROM events WHERE {kinds} ORDER BY id DESC LIMIT 1 OFFSET {most // 2}"
            connection.execute(f"DELETE FROM events WHERE {kinds} AND id <= ({query})")


def _forget_requests(ledger: Ledger) -> bool:
    with ledger.database.transaction() as connection:
        return requests.forget_old(connection, BATCH) == BATCH


def _warn_of_loss(ledger: Ledger, limits: StorageSettings) -> None:
    with ledger.database.transaction() as connection:
        (stored,) = connection.execute(RESULT_COUNT).fetchone()
        used_mb = _used_bytes(connection) / 1e6
    owed = max(Outbox(ledger, channel).backlog() for channel in ledger.delivered)
    if stored and used_mb * min(owed / stored, 1) > WARNING_SHARE * limits.max_results_mb:
        ledger.health.alarm(
            "outbox_filling",
            f"Undelivered results fill over {WARNING_SHARE:.0%} of storage.max_results_mb, and at the limit "
            "the oldest are deleted. Bring the broker back, or raise the limit and reload.",
        )
    else:
        ledger.health.clear("outbox_filling")


def _prune_results(ledger: Ledger, limits: StorageSettings) -> bool:
    """Age never takes a result that is still owed to subscribers; a full database does, and says so."""
    with ledger.database.transaction() as connection:
        delivered = min(ledger.delivered.values())
        oldest = connection.execute("SELECT id, time_s FROM results ORDER BY id LIMIT ?", (BATCH,)).fetchall()
        cutoff_s, max_bytes = cautious_now_s() - limits.max_age_days * 86400, limits.max_results_mb * 1e6
        for result_id, time_s in oldest:
            if not (time_s < cutoff_s and result_id <= delivered) and _used_bytes(connection) <= max_bytes:
                return False
            for table in ("results", "payloads"):
                connection.execute(f"DELETE FROM {table} WHERE id = ?", (result_id,))
            owed = [(channel, result_id) for channel in ledger.delivered]
            connection.executemany("DELETE FROM outbox WHERE channel = ? AND id = ?", owed)
            if result_id > delivered:
                ledger.gaps.add(result_id, result_id, "full_outbox")
                ledger.health.alarm_of_loss(
                    "results_dropped",
                    "Undelivered results were deleted to keep within storage.max_results_mb: see gaps. "
                    "Bring the broker back, or raise the limit and reload.",
                )
    return bool(oldest)


def _used_bytes(connection: sqlite3.Connection) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(connection.execute(query).fetchone()[0])


def _prune_images(ledger: Ledger, data_dir: Path, max_bytes: float) -> None:
    with ledger.database.transaction() as connection:
        excess = connection.execute("SELECT bytes FROM image_total").fetchone()[0] - max_bytes
        first_id = connection.execute("SELECT coalesce(min(id), 0) FROM results").fetchone()[0]
        if unfinished_salvages(connection):  # older results are still to come
            first_id = 0
        doomed = []
        for name, result_id, size in connection.execute("SELECT name, id, bytes FROM images ORDER BY id"):
            if excess <= 0 and result_id >= first_id:
                break
            doomed.append((name, result_id))
            excess -= size
    for name, result_id in doomed:
        # Files go before rows, as a full disk may refuse the row's deletion until they have gone.
        with ledger.database.transaction() as connection:
            row = (name, result_id)
            if connection.execute("SELECT 1 FROM images WHERE name = ? AND id = ?", row).fetchone():
                with suppress(OSError):
                    (data_dir / name).unlink()
                    (data_dir / name).parent.rmdir()
                connection.execute("DELETE FROM images WHERE name = ?", (name,))
