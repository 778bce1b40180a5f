"""Recover what can still be read from a damaged database."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from speckleqc.records.result import Result, Trigger
from speckleqc.store import schema

SCAN_S = 4  # each way, so that the station is back before its watchdog acts; the rest stay in the old file


def salvage(damaged: Path, new: sqlite3.Connection) -> int:
    """Copy the readable rows into `new`, and return how many results that was."""
    with closing(schema.open_read_only(damaged)) as old, new:
        with suppress(sqlite3.Error, UnicodeDecodeError):
            old.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
        for table in ("state", "recipes", "images", "requests"):
            for row in _readable(old, f"SELECT * FROM {table}"):
                with suppress(sqlite3.IntegrityError):
                    new.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        for (text,) in _readable(old, "SELECT json FROM triggers"):
            with suppress(ValueError):
                trigger = Trigger.model_validate_json(text)
                new.execute("REPLACE INTO triggers VALUES (?, ?)", (trigger.id, text))
        kept = set[int]()
        for order in ("DESC", "ASC"):  # a scan ends at the damage, so come at it from both ends
            deadline_s = time.monotonic() + SCAN_S
            for (zlib_json,) in _readable(old, f"SELECT zlib_json FROM payloads ORDER BY id {order}"):
                with suppress(sqlite3.DatabaseError, ValueError):
                    result = Result.model_validate_json(schema.unpack(zlib_json))
                    if result.id in kept or time.monotonic() > deadline_s:
                        break
                    schema.Rows.of(result).insert(new)
                    kept.add(result.id)
    return len(kept)


def _readable(connection: sqlite3.Connection, query: str) -> Iterator[Any]:
    with suppress(sqlite3.Error, UnicodeDecodeError):
        yield from connection.execute(query)
