"""The database's tables, and how a result becomes rows."""

import sqlite3
import zlib
from dataclasses import dataclass
from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.records import unix_s
from speckleqc.records.result import Result

FILE_NAME = "station.db"
VERSION = 2
BLOCK = 1000  # ids to a tally

# `results` stays narrow, so that searches over a million parts never touch the fields in `payloads`.
# `tallies` gives the yield, and the blocks of ids that a search by time, verdict or recipe need look in.
_FORMAT_1 = f"""
CREATE TABLE triggers (id INTEGER PRIMARY KEY AUTOINCREMENT, json TEXT NOT NULL);
CREATE TABLE results (
    id INTEGER PRIMARY KEY, time_s REAL NOT NULL, part_id TEXT, verdict TEXT NOT NULL, source TEXT NOT NULL,
    recipe TEXT NOT NULL, recipe_digest TEXT NOT NULL, reference_id TEXT, reason_codes TEXT NOT NULL,
    max_px REAL, max_strain REAL, valid_share REAL, ra_um REAL, roughness_class INTEGER, correlation REAL
);
CREATE INDEX results_by_part ON results (part_id);
CREATE TABLE tallies (
    block INTEGER NOT NULL, recipe TEXT NOT NULL, verdict TEXT NOT NULL, parts INTEGER NOT NULL,
    first_s REAL NOT NULL, last_s REAL NOT NULL, PRIMARY KEY (block, recipe, verdict)
) WITHOUT ROWID;
CREATE TRIGGER result_added AFTER INSERT ON results BEGIN
    INSERT INTO tallies VALUES (new.id / {BLOCK}, new.recipe, new.verdict, 1, new.time_s, new.time_s)
    ON CONFLICT (block, recipe, verdict) DO UPDATE
    SET parts = parts + 1, first_s = min(first_s, new.time_s), last_s = max(last_s, new.time_s);
END;
CREATE TRIGGER result_gone AFTER DELETE ON results BEGIN
    UPDATE tallies SET parts = parts - 1
    WHERE block = old.id / {BLOCK} AND recipe = old.recipe AND verdict = old.verdict;
    DELETE FROM tallies WHERE block = old.id / {BLOCK} AND parts = 0;
END;
CREATE TABLE payloads (id INTEGER PRIMARY KEY, zlib_json BLOB NOT NULL);
CREATE TABLE outbox (channel TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (channel, id)) WITHOUT ROWID;
CREATE TABLE images (name TEXT PRIMARY KEY, id INTEGER NOT NULL, bytes INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX images_by_result ON images (id);
CREATE TABLE image_total (bytes INTEGER NOT NULL);
INSERT INTO image_total VALUES (0);
CREATE TRIGGER image_added AFTER INSERT ON images BEGIN UPDATE image_total SET bytes = bytes + new.bytes; END;
CREATE TRIGGER image_gone AFTER DELETE ON images BEGIN UPDATE image_total SET bytes = bytes - old.bytes; END;
CREATE TABLE recipes (digest TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE requests (command TEXT NOT NULL UNIQUE, time_s REAL NOT NULL, id INTEGER);
CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
"""
_FORMAT_2 = """
CREATE TABLE events (id INTEGER PRIMARY KEY, time_s REAL NOT NULL, kind TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE resends (
    turn INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL, id INTEGER NOT NULL, UNIQUE (channel, id)
);
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)  # each leads from the format before it


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a database of this format, or an empty one of format 0, up to date: all the way or not at all."""
    if version < VERSION:
        steps = "".join(_MIGRATIONS[version:])
        with connection:
            connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {VERSION};")


def open_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    """0 for a database with no tables yet. Refuses a newer format."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise InputError(
            f"{path} has format {version}, and this speckleqc reads up to {VERSION}. "
            "Upgrade speckleqc, or set another data_dir."
        )
    return version


def last_accepted_id(connection: sqlite3.Connection) -> int:
    """The highest id that a trigger in this database ever had, or 0."""
    query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'triggers'"
    return int(connection.execute(query).fetchone()[0])


@dataclass(frozen=True)
class Rows:
    """A result as the database holds it."""

    id: int
    summary: tuple[object, ...]
    zlib_json: bytes

    @classmethod
    def of(cls, result: Result) -> "Rows":
        field, grade = result.displacement, result.roughness
        matches = [each for each in field.quality if each is not None] if field else []
        summary = (
            *(result.id, unix_s(result.time), result.part_id, result.verdict, result.source),
            *(result.recipe.name, result.recipe.digest, result.reference and result.reference.id),
            result.reason_codes,
            *((field.max_px, field.max_strain, field.valid_share) if field else (None, None, None)),
            *((grade.ra_um, grade.roughness_class) if grade else (None, None)),
            round(sum(matches) / len(matches), 4) if matches else None,
        )
        return cls(result.id, summary, zlib.compress(result.to_json().encode(), 1))

    def insert(self, connection: sqlite3.Connection) -> None:
        marks = ", ".join("?" * len(self.summary))
        connection.execute(f"INSERT OR IGNORE INTO results VALUES ({marks})", self.summary)
        connection.execute("INSERT OR IGNORE INTO payloads VALUES (?, ?)", (self.id, self.zlib_json))


def unpack(zlib_json: bytes) -> bytes:
    """A result's JSON. A payload that fails its checksum means a damaged database, and is raised as such."""
    try:
        return zlib.decompress(zlib_json)
    except (zlib.error, TypeError) as error:
        raise sqlite3.DatabaseError("a stored result fails its checksum") from error
