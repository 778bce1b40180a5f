"""The database's tables, and how a result becomes rows."""

import json
import sqlite3
import zlib
from dataclasses import dataclass
from pathlib import Path

from speckleqc.digest import digest_of
from speckleqc.errors import DamagedResult, InputError
from speckleqc.records import unix_s
from speckleqc.records.result import Result
from speckleqc.records.tags import as_seen

FILE_NAME = "station.db"
VERSION = 2
BLOCK = 1000  # ids to a tally
REFERENCED = "referenced "  # and a recipe's name: the state that holds the id of its standing reference
UNKNOWN_REFERENCE = "yes"  # in place of that id: the recipe has had one, but which is not known
SET_STATE = "REPLACE INTO state VALUES (?, ?)"
DELETE_STATE = "DELETE FROM state WHERE key = ?"
LAST_RESULT_ID = "SELECT coalesce(max(id), 0) FROM results"
IS_CARRY = """(kind = 'reference' AND instr(json, '"carried":'))"""  # of an event
RESULT_COUNT = "SELECT coalesce(sum(parts), 0) FROM tallies"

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
# `part_spellings` has each part id that differs from the key that a search finds it by.
_SPELLINGS = """SELECT DISTINCT part_id, part_key(part_id) AS key FROM results
                WHERE part_id GLOB '*[^!-~]*' AND part_id != part_key(part_id)"""
# Format 1 holds the choice of recipe as [name of the first, name of the chosen].
CONVERT_RECIPE_CHOICE = """
UPDATE OR REPLACE state SET key = 'recipe choice', value = CASE WHEN json_valid(value) THEN json_object(
    'chosen', json_extract(value, '$[1]'),
    'recipes', json_array(json_object('name', json_extract(value, '$[0]')))
) ELSE value END WHERE key = 'recipe'"""
# `figure_lists` has the names, units and limits that many results share. `figures` has each result's numbers,
# as [values, sigmas, reasons]. The first two follow the list, and a reason is [code, zone, at_px].
_FORMAT_2 = f"""
CREATE TABLE events (id INTEGER PRIMARY KEY, time_s REAL NOT NULL, kind TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE resends (
    turn INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL, id INTEGER NOT NULL, UNIQUE (channel, id)
);
{CONVERT_RECIPE_CHOICE};
ALTER TABLE requests ADD COLUMN boot_id TEXT;
ALTER TABLE requests ADD COLUMN uptime_s REAL;
CREATE TABLE part_spellings (part_id TEXT PRIMARY KEY, key TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX spellings_by_key ON part_spellings (key);
INSERT INTO part_spellings {_SPELLINGS};
CREATE TRIGGER spelling_gone AFTER DELETE ON results BEGIN
    DELETE FROM part_spellings
    WHERE part_id = old.part_id AND NOT EXISTS (SELECT 1 FROM results WHERE part_id = old.part_id);
END;
CREATE TABLE figure_lists (digest TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE figures (id INTEGER PRIMARY KEY, list TEXT NOT NULL, numbers TEXT NOT NULL);
CREATE TABLE tags (
    id INTEGER NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (id, name)
) WITHOUT ROWID;
CREATE INDEX tags_by_value ON tags (name, value, id);
CREATE TRIGGER details_gone AFTER DELETE ON results BEGIN
    DELETE FROM figures WHERE id = old.id;
    DELETE FROM tags WHERE id = old.id;
END;
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)  # each leads from the format before it


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a database of this format, or an empty one of format 0, up to date: all the way or not at all."""
    if version < VERSION:
        steps = "".join(_MIGRATIONS[version:])
        connection.create_function("part_key", 1, as_seen)
        with connection:
            connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {VERSION};")


def view_as_current(connection: sqlite3.Connection, version: int) -> None:
    """Let a reader, which must not migrate, search a database that no newer daemon has opened yet."""
    if version < 2:
        connection.create_function("part_key", 1, as_seen)
        connection.execute(f"CREATE TEMP VIEW part_spellings AS {_SPELLINGS}")
        connection.execute("CREATE TEMP VIEW events (id, time_s, kind, json) AS SELECT 0, 0, '', '' WHERE 0")
        for view in ("figures (id, list, numbers)", "tags (id, name, value)"):
            connection.execute(f"CREATE TEMP VIEW {view} AS SELECT 0, '', '' WHERE 0")


def open_read_only(path: Path) -> sqlite3.Connection:
    """Leaves no file behind, which the daemon might not own. Raises OSError if there is no database."""
    path.stat()
    unchanging = "" if log_path(path).exists() else "&immutable=1"  # no daemon has it open
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro{unchanging}", uri=True)


def log_path(path: Path) -> Path:
    return Path(f"{path}-wal")


def sidecars(path: Path) -> tuple[Path, Path]:
    return log_path(path), Path(f"{path}-shm")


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


def spend_ids(connection: sqlite3.Connection, last_id: int) -> None:
    """Note that no trigger can get an id up to this one any more."""
    if last_id > last_accepted_id(connection):
        connection.execute("INSERT INTO triggers VALUES (?, '')", (last_id,))
        connection.execute("DELETE FROM triggers WHERE id = ?", (last_id,))


@dataclass(frozen=True)
class Rows:
    """A result as the database holds it."""

    id: int
    summary: tuple[object, ...]
    zlib_json: bytes
    part_id: str | None
    figure_list: str
    numbers: str
    tags: dict[str, str]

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
        figures, zlib_json = result.figures, zlib.compress(result.to_json().encode(), 1)
        figure_list = _json([(each.name, each.unit, each.limit, each.min_limit) for each in figures])
        reasons = [(each.code, each.zone, each.at_px) for each in result.reasons]
        numbers = _json([[each.value for each in figures], [each.sigma for each in figures], reasons])
        return cls(result.id, summary, zlib_json, result.part_id, figure_list, numbers, result.tags)

    def insert(self, connection: sqlite3.Connection) -> None:
        marks = ", ".join("?" * len(self.summary))
        connection.execute(f"INSERT OR IGNORE INTO results VALUES ({marks})", self.summary)
        connection.execute("INSERT OR IGNORE INTO payloads VALUES (?, ?)", (self.id, self.zlib_json))
        if self.part_id and (key := as_seen(self.part_id)) != self.part_id:
            connection.execute("INSERT OR IGNORE INTO part_spellings VALUES (?, ?)", (self.part_id, key))
        if self.figure_list != "[]":
            digest = digest_of(self.figure_list.encode(), 16)
            connection.execute("INSERT OR IGNORE INTO figure_lists VALUES (?, ?)", (digest, self.figure_list))
            connection.execute(
                "INSERT OR IGNORE INTO figures VALUES (?, ?, ?)", (self.id, digest, self.numbers)
            )
        tags = [(self.id, *tag) for tag in self.tags.items()]
        connection.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?, ?)", tags)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def unpack(zlib_json: bytes) -> bytes:
    """A result's JSON. Raises DamagedResult."""
    try:
        return zlib.decompress(zlib_json)
    except (zlib.error, TypeError) as error:
        raise DamagedResult("A stored result fails its checksum. Check the disk.") from error
