"""Recover what can still be read from a damaged database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from speckleqc.records.result import Result, Trigger
from speckleqc.store import schema

MAX_RESULTS = 20_000  # each way, so that the station is soon back; the rest stay in the damaged file


def salvage(damaged: Path, new: sqlite3.Connection) -> int:
    """Copy the readable rows into `new`, and return how many results that was."""
    with closing(schema.open_read_only(damaged)) as old, new:
        with suppress(sqlite3.Error):
            old.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
        for table in ("state", "recipes", "images", "requests"):
            for row in _readable(old, f"SELECT * FROM {table}"):
                with suppress(sqlite3.IntegrityError):
                    new.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        for (text,) in _readable(old, "SELECT json FROM triggers"):
            with suppress(ValueError):
                new.execute(
                    "REPLACE INTO triggers VALUES (?, ?)", (Trigger.model_validate_json(text).id, text)
                )
        kept = set[int]()
        for order in ("DESC", "ASC"):  # a scan ends at the damage, so come at it from both ends
            for (zlib_json,) in _readable(
                old, f"SELECT zlib_json FROM payloads ORDER BY id {order} LIMIT {MAX_RESULTS}"
            ):
                with suppress(sqlite3.DatabaseError, ValueError):
                    result = Result.model_validate_json(schema.unpack(zlib_json))
                    if result.id in kept:
                        break
                    schema.Rows.of(result).insert(new)
                    kept.add(result.id)
    return len(kept)


def _readable(connection: sqlite3.Connection, query: str) -> Iterator[Any]:
    with suppress(sqlite3.Error):
        yield from connection.execute(query)
