"""Read a station's history, whether or not its daemon runs. Nothing here writes to the data folder."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic_core import from_json

from speckleqc.errors import DamagedResult, InputError, StoreError
from speckleqc.records import Source, Verdict, time_text
from speckleqc.records.early_figures import EarlyFigures
from speckleqc.records.event import Event
from speckleqc.records.figure import Figure
from speckleqc.records.result import Result
from speckleqc.records.tags import as_seen
from speckleqc.store import schema
from speckleqc.store.database import is_lock, locked
from speckleqc.store.evidence import frame_path, image_path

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
_DETAIL_COLUMNS = """(SELECT list FROM figures WHERE figures.id = results.id),
    (SELECT numbers FROM figures WHERE figures.id = results.id),
    (SELECT json_group_object(name, value) FROM tags WHERE tags.id = results.id)"""
COMMON_TAG = 20_000  # results; a tag that has as many is not worth counting further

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


_ENTRY = ", ".join(Entry._fields)
_MEASURED = f"{_ENTRY}, {_DETAIL_COLUMNS}"


class Measured(NamedTuple):
    """A result's figures and tags, without its field."""

    entry: Entry
    blank: tuple[Figure, ...]  # names, units and limits, in one object for all the results that share them
    values: Sequence[float | None]
    sigmas: Sequence[float | None]
    reasons: Sequence[tuple[str, str | None, tuple[float, float] | None]]  # code, zone and place in px
    tags: dict[str, str]

    @property
    def figures(self) -> list[Figure]:
        numbers = zip(self.blank, self.values, self.sigmas, strict=True)
        return [each.model_copy(update={"value": value, "sigma": sigma}) for each, value, sigma in numbers]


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
    tags: Mapping[str, str] = field(default_factory=dict)


class History:
    """Safe to share among threads. Raises StoreError, or InputError for a missing or newer database."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self._path = data_dir / schema.FILE_NAME

    def find(self, query: Query, limit: int) -> list[Entry]:
        """Newest first. For the next page, ask again with `last_id` one below the last id returned."""
        return list(map(Entry._make, self._newest(query, _ENTRY, limit)))

    def pinned(self, query: Query) -> Query:
        """The query without any result that comes later."""
        return replace(query, last_id=max((entry.id for entry in self.find(query, 1)), default=0))

    def first(self, query: Query) -> Entry | None:
        """The oldest."""
        return next(map(Entry._make, self._rows(query, _ENTRY, "ASC", 1)), None)

    def find_measured(self, query: Query, limit: int) -> list[Measured]:
        """Newest first."""
        return list(self._measured(self._newest(query, _MEASURED, limit)))

    def stream(self, query: Query) -> Iterator[Entry]:
        """Oldest first, in flat memory, up to the result that is newest now."""
        return map(Entry._make, self._all(query, _ENTRY))

    def stream_measured(self, query: Query) -> Iterator[Measured]:
        """As `stream`."""
        return self._measured(self._all(query, _MEASURED))

    def names(self, query: Query) -> tuple[list[Figure], list[str]]:
        """The figures, without values, and the names of the tags that these results have."""
        query, lists, tags = self._rarest_tag_first(query), set(), set()
        rows = f"FROM {_results(query)} WHERE {_result_tests(query)} AND id BETWEEN :first_id AND :last_id"
        sql = f"""SELECT DISTINCT (SELECT list FROM figures WHERE figures.id = results.id), NULL {rows} UNION
                  SELECT NULL, name FROM tags WHERE id IN (SELECT id {rows})"""
        for first_id, last_id in self._spans(query, "ASC"):
            for digest, name in self._read(sql, _values(replace(query, first_id=first_id, last_id=last_id))):
                lists.add(digest)
                tags.add(name)
        blanks = sorted(map(self._figure_list, lists - {None}), key=len, reverse=True)
        return [figure for blank in blanks for figure in blank], sorted(tags - {None})

    def counts(self, query: Query) -> dict[Verdict, int]:
        """From the tallies; results are counted one by one only in blocks that the query cuts through."""
        query = self._rarest_tag_first(query)
        rows = f"FROM {_results(query)} WHERE {_result_tests(query)}"
        if query.part_id is None and not query.tags:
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
        self,
        since_s: float | None,
        until_s: float | None,
        kinds: Sequence[str],
        limit: int,
        *,
        carries: bool = True,
    ) -> list[Event]:
        """Newest first. No `kinds` means all."""
        sql = f"""SELECT id, CAST(json AS BLOB) FROM events
                 WHERE ({carries:d} OR NOT {schema.IS_CARRY})
                 AND (:since_s IS NULL OR time_s >= :since_s) AND (:until_s IS NULL OR time_s < :until_s)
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

    def decisions(self, result_id: int) -> list[Event]:
        """What people decided about a reject, oldest first."""
        sql = """SELECT CAST(json AS BLOB) FROM events WHERE kind = 'decision' AND json_valid(json)
                 AND json_extract(json, '$.details.result_id') = :id ORDER BY id"""
        return [Event.model_validate_json(text) for (text,) in self._read(sql, {"id": result_id})]

    def images(self, result: Result) -> dict[str, Path]:
        """The kept files, by role: speckle, microscope, reference. Retention may take one at any moment."""
        paths = {
            role: image_path(self.data_dir, result, role) for role in ("speckle", "microscope", "reference")
        }
        return {role: path for role, path in paths.items() if path.is_file()}

    def kept_roles(self, entry: Entry) -> list[str]:
        """The cameras whose image of this part is kept."""
        return [
            role for role in ("speckle", "microscope") if frame_path(self.data_dir, entry.id, role).is_file()
        ]

    def recipe(self, digest: str) -> dict[str, Any] | None:
        """A recipe's settings as they were then, without those left at their defaults."""
        rows = self._read("SELECT json FROM recipes WHERE digest = :digest", {"digest": digest})
        return json.loads(rows[0][0]) if rows else None

    def state(self, key: str) -> str | None:
        rows = self._read("SELECT value FROM state WHERE key = :key", {"key": key})
        return str(rows[0][0]) if rows else None

    def recipe_names(self) -> list[str]:
        return [name for (name,) in self._read("SELECT DISTINCT recipe FROM tallies ORDER BY recipe", {})]

    def _newest(self, query: Query, columns: str, limit: int) -> Iterator[Any]:
        return islice(self._rows(query, columns, "DESC", min(limit, schema.BLOCK)), limit)

    def _all(self, query: Query, columns: str) -> Iterator[Any]:
        if not (newest := self.find(query, 1)):
            return iter(())
        return self._rows(replace(query, last_id=newest[0].id), columns, "ASC", schema.BLOCK)

    def _measured(self, rows: Iterator[Any]) -> Iterator[Measured]:
        figure_list, early = cache(self._figure_list), cache(lambda digest: EarlyFigures(self.recipe(digest)))
        for row in rows:
            entry, (digest, numbers, tags) = Entry._make(row[:-3]), row[-3:]
            if digest:
                blank, (values, sigmas, reasons) = figure_list(digest), from_json(numbers)
            else:
                figures = early(entry.recipe_digest)
                blank, values, sigmas = figures.blank, figures.values(entry), [None] * len(figures.blank)
                reasons = [(code, None, None) for code in entry.reason_codes.split()]
            yield Measured(entry, blank, values, sigmas, reasons, from_json(tags))

    def _figure_list(self, digest: str) -> tuple[Figure, ...]:
        ((text,),) = self._read("SELECT json FROM figure_lists WHERE digest = :digest", {"digest": digest})
        return tuple(
            Figure(name=name, value=None, unit=unit, limit=limit, min_limit=min_limit)
            for name, unit, limit, min_limit in json.loads(text)
        )

    def _rarest_tag_first(self, query: Query) -> Query:
        """A search walks through the results of its first tag, so a lot should come before a shift."""
        sql = f"SELECT count(*) FROM (SELECT 1 FROM tags WHERE name = :n AND value = :v LIMIT {COMMON_TAG})"
        tags = list(query.tags.items())
        if len(tags) > 1:
            tags.sort(key=lambda tag: self._read(sql, {"n": as_seen(tag[0]), "v": as_seen(tag[1])}))
        return replace(query, tags=dict(tags))

    def _rows(self, query: Query, columns: str, order: str, batch: int) -> Iterator[Any]:
        """A batch to a read, as a long read would make the daemon's write-ahead log grow."""
        query = self._rarest_tag_first(query)
        sql = f"""SELECT {columns} FROM {_results(query)}
                  WHERE {_result_tests(query)} AND id BETWEEN :first_id AND :last_id
                  ORDER BY id {order} LIMIT {batch:d}"""
        for first_id, last_id in self._spans(query, order):
            while first_id <= last_id:
                rows = self._read(sql, _values(replace(query, first_id=first_id, last_id=last_id)))
                yield from rows
                if len(rows) < batch:
                    break
                first_id, last_id = (
                    (rows[-1][0] + 1, last_id) if order == "ASC" else (first_id, rows[-1][0] - 1)
                )

    def _spans(self, query: Query, order: str) -> list[tuple[int, int]]:
        """Runs of ids that hold every match, whatever steps the clock has taken."""
        if query.part_id is not None or query.tags:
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
    if query.part_id is not None:
        return "results INDEXED BY results_by_part"
    if query.tags:
        return "(SELECT id FROM tags WHERE name = :name_0 AND value = :value_0) CROSS JOIN results USING (id)"
    return "results"


def _result_tests(query: Query) -> str:
    tagged = (
        "EXISTS (SELECT 1 FROM tags WHERE tags.id = results.id AND name = :name_{0} AND value = :value_{0})"
    )
    return " AND ".join([_tests(query, _RESULT_TESTS), *map(tagged.format, range(len(query.tags)))])


def _tests(query: Query, tests: Mapping[str, str]) -> str:
    """The SQL for those of the query's conditions that are set."""
    given = [test for name, test in tests.items() if getattr(query, name) not in (None, (), [])]
    return " AND ".join(given) or "true"


def _values(query: Query) -> dict[str, object]:
    ids = {name: min(max(getattr(query, name), -1), MAX_ID) for name in ("first_id", "last_id")}
    part_id = query.part_id and as_seen(query.part_id)
    tags: dict[str, str] = {}
    for n, (name, value) in enumerate(query.tags.items()):
        tags |= {f"name_{n}": as_seen(name), f"value_{n}": as_seen(value)}
    return vars(query) | ids | tags | {"verdicts": " ".join(query.verdicts), "part_id": part_id}
