"""Commands that were carried out, so that one sent twice acts once, even across a restart."""

import sqlite3
from collections import OrderedDict
from collections.abc import Sequence
from itertools import takewhile

from speckleqc.clock import Moment
from speckleqc.digest import digest_of
from speckleqc.records.commands import Command

MEMORY_S = 3600  # a client whose counter starts over must not be answered with an old part's id

Found = tuple[int | None]  # the result id that a command got


def key_of(command: Command) -> str | None:
    """None for a command with no request_id, which always acts."""
    if command.request_id is None:
        return None
    # Stored keys stay valid when a command gains an optional key.
    unused = command.model_dump().keys() - command.model_dump(exclude_defaults=True).keys()
    text = command.model_dump_json(exclude=unused - {"part_id", "replace"})
    return digest_of(text.encode(), 32)


def remember(connection: sqlite3.Connection, key: str | None, result_id: int | None, moment: Moment) -> None:
    if key:
        query = "REPLACE INTO requests (command, id, time_s, boot_id, uptime_s) VALUES (?, ?, ?, ?, ?)"
        connection.execute(query, (key, result_id, *moment))


def recall(connection: sqlite3.Connection, key: str) -> Found | None:
    """None if the command is new."""
    query = "SELECT id, time_s, boot_id, uptime_s FROM requests WHERE command = ?"
    row = connection.execute(query, (key,)).fetchone()
    return (row[0],) if row and not _old(Moment(*row[1:])) else None


def forget(connection: sqlite3.Connection, keys: Sequence[str]) -> None:
    connection.executemany("DELETE FROM requests WHERE command = ?", [(key,) for key in keys])


def forget_old(connection: sqlite3.Connection, limit: int) -> int:
    """Returns how many it deleted."""
    query = "SELECT rowid, time_s, boot_id, uptime_s FROM requests ORDER BY rowid LIMIT ?"
    rows = connection.execute(query, (limit,)).fetchall()
    old = [row[:1] for row in takewhile(lambda row: _old(Moment(*row[1:])), rows)]
    connection.executemany("DELETE FROM requests WHERE rowid = ?", old)
    return len(old)


class Unsaved(OrderedDict[str, tuple[int | None, Moment]]):
    """The commands that the database could not take yet, oldest first."""

    def add(self, key: str | None, result_id: int | None) -> None:
        while self and _old(next(iter(self.values()))[1]):
            self.popitem(last=False)
        if key:
            self.pop(key, None)
            self[key] = result_id, Moment.now()

    def recall(self, key: str) -> Found | None:
        return self[key][:1] if key in self and not _old(self[key][1]) else None

    def insert(self, connection: sqlite3.Connection) -> None:
        for key, (result_id, moment) in self.items():
            remember(connection, key, result_id, moment)


def _old(moment: Moment) -> bool:
    return moment.age_s > MEMORY_S
