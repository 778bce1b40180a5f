"""Read a station's history, whether or not its daemon runs. Nothing here writes to the data folder."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from speckleqc.errors import DamagedResult, InputError, StoreError
from speckleqc.records import Source, Verdict, time_text
from speckleqc.records.event import Event
from speckleqc.records.result import Result
from speckleqc.records.tags import as_seen
from speckleqc.store import schema
from speckleqc.store.database import is_lock, locked
from speckleqc.store.evidence import image_path

MAX_ID = 2**63 - 1

_SHARED_TESTS = {"verdicts": "instr(:verdicts, verdict)", "recipe": "recipe = :recipe"}
_RESULT_TESTS = _SHARED_TESTS | {
    "part_id": "part_id IN (SELECT :part_id UNION SELECT part_id FROM part_spellings WHERE key = :part_id)",
    "since_s": "time_s >= :since_s",
    "until_s": "time_s < :until_s",
}
_BLOCK_TESTS = _SHARED_TESTS | {  # the tally may hold a match
    "since_s": "last_s >= :since_s",
    "until_s": "first_s < :until_s",
    "first_id": f"block >= :first_id / {schema.BLOCK}",
    "last_id": f"block <= :last_id / {schema.BLOCK}",
}
_WHOLE_BLOCK_TESTS = {  # it holds nothing else
    "since_s": "first_s >= :since_s",
    "until_s": "last_s < :until_s",
    "first_id": f"block > :first_id / {schema.BLOCK}",
    "last_id": f"block < :last_id / {schema.BLOCK}",
}
_FIRST_OF_BLOCK = f"max(block * {schema.BLOCK}, :first_id)"
_LAST_OF_BLOCK = f"min((block + 1) * {schema.BLOCK} - 1, :last_id)"

log = logging.getLogger(__name__)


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
    correlation: float | None = None  # the valid cells' mean; it falls as the surface changes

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
        return list(islice(self._entries(query, "DESC", min(limit, schema.BLOCK)), limit))

    def stream(self, query: Query) -> Iterator[Entry]:
        """Oldest first, in flat memory, up to the result that is newest now."""
        newest = self.find(query, 1)
        return (
            self._entries(replace(query, last_id=newest[0].id), "ASC", schema.BLOCK) if newest else iter(())
        )

    def counts(self, query: Query) -> dict[Verdict, int]:
        """From the tallies; results are counted one by one only in blocks that the query cuts through."""
        rows = f"FROM {_results(query)} WHERE {_tests(query, _RESULT_TESTS)}"
        if query.part_id is None:
            sql = f"""SELECT verdict, sum(CASE WHEN {_tests(query, _WHOLE_BLOCK_TESTS)} THEN parts ELSE (
                          SELECT count(*) {rows} AND recipe = tallies.recipe AND verdict = tallies.verdict
                          AND id BETWEEN {_FIRST_OF_BLOCK} AND {_LAST_OF_BLOCK}
                      ) END) FROM tallies WHERE {_tests(query, _BLOCK_TESTS)} GROUP BY verdict"""
        else:
            sql = f"SELECT verdict, count(*) {rows} AND id BETWEEN :first_id AND :last_id GROUP BY verdict"
        return dict.fromkeys(get_args(Verdict), 0) | dict(self._read(sql, _values(query)))

    def result(self, result_id: int) -> Result | None:
        if not 0 <= result_id <= MAX_ID:
            return None
        rows = self._read("SELECT zlib_json FROM payloads WHERE id = :id", {"id": result_id})
        try:
            return Result.model_validate_json(schema.unpack(rows[0][0])) if rows else None
        except (DamagedResult, ValueError) as error:
            raise DamagedResult(f"Result {result_id} in {self._path} is damaged. Check the disk.") from error

    def sound_result(self, result_id: int) -> Result | None:
        """For work on many results, which one damaged result must not stop. It is skipped with a warning."""
        try:
            return self.result(result_id)
        except DamagedResult as error:
            log.warning("%s It is left out.", error)
            return None

    def events(
        self, since_s: float | None, until_s: float | None, kinds: Sequence[str], limit: int
    ) -> list[Event]:
        """Newest first. No `kinds` means all."""
        sql = """SELECT id, CAST(json AS BLOB) FROM events
                 WHERE (:since_s IS NULL OR time_s >= :since_s) AND (:until_s IS NULL OR time_s < :until_s)
                 AND (:kinds = '' OR instr(:kinds, ' ' || kind || ' ')) ORDER BY id DESC LIMIT :limit"""
        listed = "".join(f" {kind} " for kind in kinds)
        events = []
        for event_id, text in self._read(
            sql, {"since_s": since_s, "until_s": until_s, "kinds": listed, "limit": limit}
        ):
            try:
                events.append(Event.model_validate_json(text))
            except ValueError:
                log.warning(
                    "Event %d in %s is damaged. Check the disk. It is left out.", event_id, self._path
                )
        return events

    def images(self, result: Result) -> dict[str, Path]:
        """The kept files, by role: speckle, microscope, reference. Retention may take one at any moment."""
        paths = {
            role: image_path(self.data_dir, result, role) for role in ("speckle", "microscope", "reference")
        }
        return {role: path for role, path in paths.items() if path.is_file()}

    def recipe(self, digest: str) -> dict[str, Any] | None:
        """A recipe's settings as they were then, without those left at their defaults."""
        rows = self._read("SELECT json FROM recipes WHERE digest = :digest", {"digest": digest})
        return json.loads(rows[0][0]) if rows else None

    def recipe_names(self) -> list[str]:
        return [name for (name,) in self._read("SELECT DISTINCT recipe FROM tallies ORDER BY recipe", {})]

    def _entries(self, query: Query, order: str, batch: int) -> Iterator[Entry]:
        """A batch to a read, as a long read would make the daemon's write-ahead log grow."""
        sql = f"""SELECT {", ".join(Entry._fields)} FROM {_results(query)}
                  WHERE {_tests(query, _RESULT_TESTS)} AND id BETWEEN :first_id AND :last_id
                  ORDER BY id {order} LIMIT {batch:d}"""
        for first_id, last_id in self._spans(query, order):
            while first_id <= last_id:
                rows = self._read(sql, _values(replace(query, first_id=first_id, last_id=last_id)))
                yield from map(Entry._make, rows)
                if len(rows) < batch:
                    break
                first_id, last_id = (
                    (rows[-1][0] + 1, last_id) if order == "ASC" else (first_id, rows[-1][0] - 1)
                )

    def _spans(self, query: Query, order: str) -> list[tuple[int, int]]:
        """Runs of ids that hold every match, whatever steps the clock has taken."""
        if query.part_id is not None:
            return [(query.first_id, query.last_id)]
        sql = f"""SELECT {_FIRST_OF_BLOCK}, {_LAST_OF_BLOCK} FROM tallies WHERE {_tests(query, _BLOCK_TESTS)}
                  GROUP BY block ORDER BY block {order}"""
        return self._read(sql, _values(query))

    def _read(self, sql: str, values: Mapping[str, object]) -> list[Any]:
        """On a connection of its own, so that no read outlasts the call or a database that was replaced."""
        try:
            with closing(schema.open_read_only(self._path)) as connection:
                if not (version := schema.version_of(connection, self._path)):
                    raise sqlite3.DatabaseError("it holds no tables")
                schema.view_as_current(connection, version)
                return connection.execute(sql, values).fetchall()
        except FileNotFoundError:
            raise InputError(
                f"There is no history in {self.data_dir} yet. Run the station first, or check its data_dir."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            if is_lock(error):
                raise locked(self._path) from error
            cause = getattr(error, "strerror", error)
            raise StoreError(
                f"Cannot read {self._path}: {cause}. Check that you may read the folder and its files."
            ) from error
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"{self._path} is damaged: {error}. Restart the station, which recovers what it can."
            ) from error


def _results(query: Query) -> str:
    return "results" if query.part_id is None else "results INDEXED BY results_by_part"


def _tests(query: Query, tests: Mapping[str, str]) -> str:
    """The SQL for those of the query's conditions that are set."""
    given = [test for name, test in tests.items() if getattr(query, name) not in (None, (), [])]
    return " AND ".join(given) or "true"


def _values(query: Query) -> dict[str, object]:
    ids = {name: min(max(getattr(query, name), -1), MAX_ID) for name in ("first_id", "last_id")}
    part_id = query.part_id and as_seen(query.part_id)
    return vars(query) | ids | {"verdicts": " ".join(query.verdicts), "part_id": part_id}
