"""Read a station's history, whether or not its daemon runs. Nothing here writes to the data folder."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from speckleqc.errors import InputError, StoreError
from speckleqc.records import Source, Verdict, time_text
from speckleqc.records.result import Result
from speckleqc.store import schema

BATCH = 5000  # rows in one read, as a long one would make the daemon's write-ahead log grow
MAX_ID = 2**63 - 1


class Entry(NamedTuple):
    """A result without its field. A figure that was not measured is None."""

    id: int
    time_s: float
    part_id: str | None
    verdict: Verdict
    source: Source
    recipe: str
    recipe_digest: str
    reference_id: str | None
    reason_codes: str  # separated by spaces
    max_px: float | None
    max_strain: float | None
    valid_share: float | None
    ra_um: float | None
    roughness_class: int | None

    @property
    def time(self) -> str:
        return time_text(self.time_s)


@dataclass(frozen=True)
class Query:
    """The results that meet every condition given."""

    part_id: str | None = None
    verdicts: Sequence[Verdict] = ()
    recipe: str | None = None
    since_s: float | None = None
    until_s: float | None = None  # not included
    first_id: int = 0
    last_id: int = MAX_ID


class History:
    """Safe to share among threads. Raises StoreError, or InputError for a missing or newer database."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self._path = data_dir / schema.FILE_NAME

    def find(self, query: Query, limit: int) -> list[Entry]:
        """Newest first. For the next page, ask again with `last_id` one below the last id returned."""
        return self._entries(query, "DESC", limit)

    def stream(self, query: Query) -> Iterator[Entry]:
        """Oldest first, in flat memory, up to the result that is newest now."""
        newest = self.find(query, 1)
        first_id = query.first_id
        while newest and (
            batch := self._entries(
                Query(**vars(query) | {"first_id": first_id, "last_id": newest[0].id}), "ASC", BATCH
            )
        ):
            yield from batch
            first_id = batch[-1].id + 1

    def counts(self, query: Query) -> dict[Verdict, int]:
        where, values = _conditions(query)
        found = self._read(f"SELECT verdict, count(*) FROM results WHERE {where} GROUP BY verdict", values)
        return dict.fromkeys(get_args(Verdict), 0) | dict(found)

    def result(self, result_id: int) -> Result | None:
        if not 0 <= result_id <= MAX_ID:
            return None
        rows = self._read("SELECT zlib_json FROM payloads WHERE id = ?", [result_id])
        try:
            return Result.model_validate_json(schema.unpack(rows[0][0])) if rows else None
        except (sqlite3.DatabaseError, ValueError) as error:
            raise StoreError(f"Result {result_id} in {self._path} is damaged. Check the disk.") from error

    def images(self, result: Result) -> dict[str, Path]:
        """The kept files, by role: speckle, microscope, reference. Retention may take one at any moment."""
        from speckleqc.store.evidence import image_path  # brings OpenCV, which searches do without

        paths = {
            role: image_path(self.data_dir, result, role) for role in ("speckle", "microscope", "reference")
        }
        return {role: path for role, path in paths.items() if path.is_file()}

    def recipe(self, digest: str) -> dict[str, Any] | None:
        """A recipe's settings as they were then, without those left at their defaults."""
        rows = self._read("SELECT json FROM recipes WHERE digest = ?", [digest])
        return json.loads(rows[0][0]) if rows else None

    def _entries(self, query: Query, order: str, limit: int) -> list[Entry]:
        where, values = _conditions(query)
        sql = f"SELECT {', '.join(Entry._fields)} FROM results WHERE {where} ORDER BY id {order} LIMIT ?"
        return list(map(Entry._make, self._read(sql, [*values, limit])))

    def _read(self, sql: str, values: Sequence[object]) -> list[Any]:
        """On a connection of its own, so that no read outlasts the call or a database that was replaced."""
        try:
            with closing(self._connect()) as connection:
                if not schema.version_of(connection, self._path):
                    raise sqlite3.DatabaseError("it holds no tables")
                return connection.execute(sql, values).fetchall()
        except FileNotFoundError:
            raise InputError(
                f"There is no history in {self.data_dir} yet. Run the station first, or check its data_dir."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            cause = getattr(error, "strerror", error)
            raise StoreError(
                f"Cannot read {self._path}: {cause}. Check that you may read the folder and its files."
            ) from error
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"{self._path} is damaged: {error}. Restart the station, which recovers what it can."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self._path.stat()
        if Path(f"{self._path}-wal").exists():
            return schema.open_read_only(self._path)
        # No daemon has it open. Read any other way, SQLite would leave files that the daemon may not own.
        return sqlite3.connect(f"{self._path.absolute().as_uri()}?immutable=1&mode=ro", uri=True)


def _conditions(query: Query) -> tuple[str, list[object]]:
    tests = {
        "id >= ?": min(query.first_id, MAX_ID),
        "id <= ?": max(min(query.last_id, MAX_ID), 0),
        "part_id = ?": query.part_id,
        "recipe = ?": query.recipe,
        "time_s >= ?": query.since_s,
        "time_s < ?": query.until_s,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    verdicts = [f"verdict IN ({', '.join('?' * len(query.verdicts))})"] if query.verdicts else []
    return " AND ".join([*given, *verdicts]), [*given.values(), *query.verdicts]
