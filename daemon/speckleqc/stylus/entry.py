"""Finds the result that each stylus reading belongs to, and stores the reading."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from speckleqc.errors import InputError
from speckleqc.records import time_text
from speckleqc.records.event import Origin
from speckleqc.records.tags import as_seen
from speckleqc.roughness.typed_ra import MAX_SPREAD, listed, parse_ra_um
from speckleqc.store.edits.readings import Readings, StylusReading
from speckleqc.store.history import History, Query

HOLD_BACK_EVERY = 4  # specimens
SEARCHED_RESULTS = 100  # of one part id


class Typed(NamedTuple):
    """A reading as it was typed. It needs the part id or the result's number, and may have both."""

    ra: str
    part_id: str = ""
    result: str = ""
    line: int | None = None  # in a sheet


class Entered(NamedTuple):
    reading: StylusReading
    was_um: float | None  # the reading that it replaces

    @property
    def text(self) -> str:
        reading, grade = self.reading, self.reading.grade
        text = f"{name_of(reading)} has Ra {reading.ra_um:g} µm"
        if self.was_um:
            text += ", as before" if self.was_um == reading.ra_um else f", in place of {self.was_um:g} µm"
        if grade and grade.interval_um:
            text += ". The model gave {:.2f} to {:.2f} µm".format(*grade.interval_um)
        return f"{text}."


def name_of(reading: StylusReading) -> str:
    number = reading.result_id
    return f"Part {reading.part_id!r} (result {number})" if reading.part_id else f"Result {number}"


def enter(data_dir: Path, rows: Sequence[Typed], origin: Origin) -> list[Entered]:
    """Stores all or none, and raises InputError with every problem. Traces of one part are averaged."""
    history, problems = History(data_dir), []
    history.find(Query(), 1)  # a station with no history is named once, and gets no folder
    with Readings(data_dir).changing() as readings:
        traces: dict[tuple[str, int], list[tuple[Typed, float]]] = defaultdict(list)
        for row in rows:
            try:
                ra_um, result_id = parse_ra_um(row.ra), _result_id(history, readings, row)
            except InputError as error:
                problems.append(f"line {row.line}: {error}" if row.line else str(error))
            else:
                traces["result" if row.result else "part", result_id].append((row, ra_um))
        means_um: dict[int, float] = {}
        for (way, result_id), own in traces.items():
            (first, low_um), (last, high_um) = (pick(own, key=lambda each: each[1]) for pick in (min, max))
            if high_um > MAX_SPREAD * low_um:
                problems.append(
                    f"lines {first.line} and {last.line}: one part has Ra {low_um:g} and {high_um:g} µm. "
                    "Correct one of them."
                )
            mean_um = round(statistics.fmean(ra_um for _, ra_um in own), 4)
            if way == "part":
                result_id = _already_entered(readings, first.part_id, mean_um) or result_id
            if means_um.setdefault(result_id, mean_um) != mean_um:
                problems.append(f"line {first.line}: result {result_id} has another reading here. Keep one.")
        if problems:
            raise listed("No reading was entered:", problems) if rows[0].line else InputError(problems[0])
        return [_store(history, readings, *each, origin) for each in means_um.items()]


def withdraw(data_dir: Path, result_id: int, origin: Origin) -> StylusReading:
    with Readings(data_dir).changing() as readings:
        if result_id not in readings or readings[result_id].withdrawn:
            raise InputError(f"Result {result_id} has no stylus reading. Check the result's number.")
        changes = _signature(readings, origin) | {"withdrawn": True}
        readings[result_id] = readings[result_id].model_copy(update=changes)
        return readings[result_id]


def _result_id(history: History, readings: dict[int, StylusReading], row: Typed) -> int:
    if row.result:
        return _numbered(history, readings, row)
    if not as_seen(row.part_id):
        raise InputError("The part id is empty. Give it, or the result's number.")
    for part_id in _spellings(row.part_id):
        for entry in history.find(Query(part_id=part_id), SEARCHED_RESULTS):
            if entry.roughness_class or "microscope" in history.kept_roles(entry):
                return entry.id
        if earlier := _of_part(readings, part_id):
            return earlier[-1].result_id
    raise InputError(
        f"Part {row.part_id[:80]!r} has no roughness result and no microscope image in the history. "
        "Check its id, with any leading zeros, or inspect it again."
    )


def _numbered(history: History, readings: dict[int, StylusReading], row: Typed) -> int:
    number = int(row.result) if row.result.isdecimal() and len(row.result) < 19 else -1
    if number in readings:
        part_id = readings[number].part_id
    elif not (found := history.find(Query(first_id=number, last_id=number), 1)):
        raise InputError(f"There is no result {row.result[:40]!r}. Check the number, or leave it out.")
    elif not found[0].roughness_class and "microscope" not in history.kept_roles(found[0]):
        raise InputError(f"Result {number} has no roughness and no microscope image. Inspect the part again.")
    else:
        part_id = found[0].part_id
    if row.part_id and row.part_id.replace("'", "") != as_seen(part_id or "").replace("'", ""):
        owner = f"part {part_id!r}" if part_id else "a part with no id"
        raise InputError(f"Result {number} is of {owner}, not of {row.part_id[:80]!r}. Correct one of them.")
    return number


def _spellings(part_id: str) -> list[str]:
    """An exported sheet marks some ids as text, with an apostrophe."""
    return list(dict.fromkeys([as_seen(part_id), as_seen(part_id).removeprefix("'")]))


def _of_part(readings: dict[int, StylusReading], part_id: str) -> list[StylusReading]:
    return [each for each in readings.values() if each.part_id == part_id]


def _already_entered(readings: dict[int, StylusReading], part_id: str, ra_um: float) -> int | None:
    """A sheet that is entered again must not label a later image of a part that was since reworked."""
    own = (each for spelling in _spellings(part_id) for each in _of_part(readings, spelling))
    return next((each.result_id for each in own if each.ra_um == ra_um and not each.withdrawn), None)


def _store(
    history: History, readings: dict[int, StylusReading], result_id: int, ra_um: float, origin: Origin
) -> Entered:
    old = readings.get(result_id)
    was_um = old.ra_um if old and not old.withdrawn else None
    if was_um != ra_um:
        new = _signature(readings, origin) | {"ra_um": ra_um, "withdrawn": False}
        known = dict(old) if old else _about(history, readings, result_id)
        readings[result_id] = StylusReading.model_validate(known | new)
    return Entered(readings[result_id], was_um)


def _about(history: History, readings: dict[int, StylusReading], result_id: int) -> dict[str, object]:
    if not (result := history.result(result_id)):
        raise InputError(f"Result {result_id} has just left the history. Inspect the part again.")
    part_id = as_seen(result.part_id or "") or None
    held_back = {each.part_id or each.result_id: each.held_back for each in readings.values()}
    limits = (history.recipe(result.recipe.digest) or {}).get("roughness", {}).get("limits", {})
    return {
        "result_id": result_id,
        "part_id": part_id,
        "recipe": result.recipe.name,
        "verdict": result.verdict,
        "model": result.models.get("roughness"),
        "grade": result.roughness,
        "limits_um": (limits.get("min_ra_um"), limits.get("max_ra_um")),
        "held_back": held_back.get(part_id or result_id, (len(held_back) + 1) % HOLD_BACK_EVERY == 0),
    }


def _signature(readings: dict[int, StylusReading], origin: Origin) -> dict[str, object]:
    """Revisions follow the Unix time in milliseconds, so that they go on rising if the file is lost."""
    now_s = time.time()
    revision = max([round(1000 * now_s), *(each.revision + 1 for each in readings.values())])
    return {"time": time_text(now_s), "origin": origin, "revision": revision}
