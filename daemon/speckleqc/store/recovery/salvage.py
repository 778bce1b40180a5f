"""Recover what can still be read from a damaged database: the newest results at once, the rest in steps."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from speckleqc.errors import DamagedResult
from speckleqc.records.result import Result, Trigger
from speckleqc.store import schema

FIRST_STEP_S = 4.0  # so that the station is back before its watchdog acts
_TABLES = ("state", "recipes", "images", "requests", "events", "resends")
_ID_SOURCES = (  # a scan ends at the damage, so each is read from both ends
    "SELECT id FROM results ORDER BY id {0}",
    "SELECT id FROM results INDEXED BY results_by_part ORDER BY part_id {0}, id {0}",
    "SELECT id FROM payloads ORDER BY id {0}",
)
_PROGRESS = "salvaging "  # and the damaged file's folder: the state that holds the id to go on below


def salvage(folder: Path, new: sqlite3.Connection) -> None:
    """Copy the small tables and the newest results from the database in `folder`."""
    with closing(_open(folder)) as old, new:
        _copy_tables(old, new, (*_TABLES, "triggers"), "IGNORE")
    rest = Salvage(folder, None)
    with new:
        rest.insert(new, rest.read(FIRST_STEP_S), late=False)


def carry_over(data_dir: Path, backup: sqlite3.Connection, issued_id: int | None) -> bool:
    """Add to a backup what the station's database has gained since. False if it is not a later one.

    `issued_id` is from the id file. It shows whether the database knows which parts still lack a result.
    """
    try:
        old = _open(data_dir)
    except (OSError, sqlite3.Error):
        return False
    with closing(old):
        (stored_id,) = backup.execute(schema.LAST_RESULT_ID).fetchone()
        later, accepted_id = Salvage(data_dir, None, stored_id), -1
        with suppress(sqlite3.Error, UnicodeDecodeError):
            schema.version_of(old, data_dir / schema.FILE_NAME)
            accepted_id = schema.last_accepted_id(old)
        if later.done and accepted_id < schema.last_accepted_id(backup):
            return False
        up_to_date = issued_id is not None and issued_id <= accepted_id
        _copy_tables(old, backup, ("state", "requests"), "REPLACE")
        _copy_tables(old, backup, (*_TABLES, "outbox", *(["triggers"] if up_to_date else [])), "IGNORE")
    while not later.done:
        later.insert(backup, later.read(1), late=False)
    return True


def _copy_tables(
    old: sqlite3.Connection, new: sqlite3.Connection, tables: Sequence[str], on_conflict: str
) -> None:
    for table in tables:
        columns = [row[1] for row in _readable(old, f"PRAGMA table_info({table})")]
        marks = ", ".join("?" * len(columns))
        insert = f"INSERT OR {on_conflict} INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        for row in _readable(old, f"SELECT * FROM {table}"):
            with suppress(sqlite3.IntegrityError, ValueError):
                if table != "triggers" or Trigger.model_validate_json(row[1]).id == row[0]:
                    new.execute(insert, row)
    new.execute(schema.CONVERT_RECIPE_CHOICE)  # `old` may be of format 1


def unfinished_salvages(connection: sqlite3.Connection) -> dict[str, int]:
    """By the name of the damaged file's folder, the id below which results are still to be copied."""
    query = "SELECT substr(key, ?), CAST(value AS INTEGER) FROM state WHERE key GLOB ?"
    return dict(connection.execute(query, (len(_PROGRESS) + 1, f"{_PROGRESS}*")))


class Salvage:
    """The results of one damaged file, newest first."""

    def __init__(self, folder: Path, below_id: int | None, above_id: int = 0) -> None:
        self.folder = folder
        self._ids: list[int] = []
        self._owed: list[tuple[str, int]] = []
        with (
            suppress(OSError, sqlite3.Error),
            closing(_open(folder)) as old,
        ):  # the file may have been deleted
            self._ids = sorted(each for each in _result_ids(old) if above_id < each < (below_id or math.inf))

    @property
    def done(self) -> bool:
        return not self._ids

    def read(self, duration_s: float) -> list[schema.Rows]:
        """The next results. It needs no lock on the new database."""
        found: list[schema.Rows] = []
        deadline_s, self._owed = time.monotonic() + duration_s, []
        try:
            old = _open(self.folder)
        except (OSError, sqlite3.Error):
            self._ids = []
            return found
        with closing(old):
            while self._ids and not (found and time.monotonic() > deadline_s):
                result_id = self._ids.pop()
                for (zlib_json,) in _readable(old, "SELECT zlib_json FROM payloads WHERE id = ?", result_id):
                    with suppress(DamagedResult, ValueError):
                        found.append(schema.Rows.of(Result.model_validate_json(schema.unpack(zlib_json))))
            if found:
                query = "SELECT channel, id FROM outbox WHERE id BETWEEN ? AND ? ORDER BY id"
                self._owed = list(_readable(old, query, found[-1].id, found[0].id))
        return found

    def insert(self, new: sqlite3.Connection, found: list[schema.Rows], *, late: bool) -> None:
        """Store what `read` returned last. Undelivered results that come `late` can only be sent again."""
        for rows in found:
            rows.insert(new)
        if late:
            query = "INSERT OR IGNORE INTO resends (channel, id) SELECT ?, id FROM results WHERE id = ?"
            new.executemany(query, self._owed)
        key = _PROGRESS + self.folder.name
        if self._ids:
            new.execute(schema.SET_STATE, (key, self._ids[-1] + 1))
        else:
            new.execute(schema.DELETE_STATE, (key,))


def _open(folder: Path) -> sqlite3.Connection:
    old = schema.open_read_only(folder / schema.FILE_NAME)
    with suppress(sqlite3.Error, UnicodeDecodeError):
        old.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
    return old


def _result_ids(old: sqlite3.Connection) -> set[int]:
    ids = set[int]()
    for source in _ID_SOURCES:
        for order in ("ASC", "DESC"):
            with suppress(sqlite3.Error, UnicodeDecodeError):
                ids.update(each for (each,) in old.execute(source.format(order)) if isinstance(each, int))
                return ids
    return ids


def _readable(connection: sqlite3.Connection, query: str, *values: int) -> Iterator[Any]:
    with suppress(sqlite3.Error, UnicodeDecodeError):
        yield from connection.execute(query, values)
