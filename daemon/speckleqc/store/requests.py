"""Commands that were carried out, so that one sent twice acts once, even across a restart."""

import hashlib
import sqlite3
import time

from speckleqc.clock import cautious_now_s
from speckleqc.records.commands import Command

MEMORY_S = 3600  # a client whose counter starts over must not be answered with an old part's id
MAX_REQUESTS = 10_000


def key_of(command: Command) -> str | None:
    """None for a command with no request_id, which always acts."""
    return None if command.request_id is None else hashlib.sha256(command.to_json().encode()).hexdigest()[:32]


def remember(connection: sqlite3.Connection, key: str | None, result_id: int | None) -> None:
    if key:
        connection.execute("REPLACE INTO requests VALUES (?, ?, ?)", (key, time.time(), result_id))


def recall(connection: sqlite3.Connection, key: str) -> tuple[int | None] | None:
    """The result id that the command got, in a tuple; None if it is new."""
    query = "SELECT id FROM requests WHERE command = ? AND time_s > ?"
    row: tuple[int | None] | None = connection.execute(query, (key, cautious_now_s() - MEMORY_S)).fetchone()
    return row


def forget_old(connection: sqlite3.Connection) -> None:
    query = "DELETE FROM requests WHERE rowid <= (SELECT max(rowid) FROM requests) - ?"
    connection.execute(query, (MAX_REQUESTS,))
