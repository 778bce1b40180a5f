"""The recent parts whose stylus readings would teach the most."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from speckleqc.records.tags import as_seen
from speckleqc.store.edits.readings import StylusReading
from speckleqc.store.history import Entry, History, Measured, Query

RECENT_PARTS = 1000
UNFAMILIAR = {"roughness_unfamiliar", "roughness_range"}
SPOILED = {f"roughness_{code}" for code in ("size", "dark", "saturated", "blurred", "hazy", "patchy")}


class Wanted(NamedTuple):
    entry: Entry
    why: str


def worth_measuring(
    history: History, readings: Sequence[StylusReading], count: int, recipe: str | None = None
) -> list[Wanted]:
    """Each kind of need takes its turn, so that the list is not filled by the commonest one."""
    measured_ids = {each.result_id for each in readings}
    recent = history.find_measured(Query(recipe=recipe), RECENT_PARTS)
    done = {each.part_id or each.result_id for each in readings}
    parts = []
    for part in recent:
        name = as_seen(part.entry.part_id or "") or part.entry.id
        if name not in done and "microscope" in history.kept_roles(part.entry):
            done.add(name)  # a reading by part id goes to this image, which is the newest
            parts += [] if _codes(part) & SPOILED else [part]
    known_um = [each.ra_um for each in readings if recipe in (None, each.recipe)]
    known_contrasts = [_contrast(part) for part in recent if part.entry.id in measured_ids]
    ungraded = [part for part in parts if not part.entry.ra_um]
    needs = {
        "Ra is too near the limit to judge": iter(
            sorted((part for part in parts if "roughness_uncertain" in _codes(part)), key=_from_limit)
        ),
        "The model does not know this surface": (part for part in parts if _codes(part) & UNFAMILIAR),
        "Few readings are near this Ra": _farthest_first(parts, lambda part: part.entry.ra_um, known_um),
        "Few readings are of such an image": _farthest_first(ungraded, _contrast, known_contrasts),
        "A spot check of a PASS": (
            part for part in parts if part.entry.verdict == "PASS" and part.entry.ra_um
        ),
    }
    listed: set[int] = set()

    def unlisted(why: str) -> Iterator[Wanted]:
        for part in needs[why]:
            if part.entry.id not in listed:
                listed.add(part.entry.id)
                yield Wanted(part.entry, why)

    turns = chain.from_iterable(zip_longest(*map(unlisted, needs)))
    return list(islice(filter(None, turns), count))


def _codes(part: Measured) -> set[str]:
    return set(part.entry.reason_codes.split())


def _contrast(part: Measured) -> float | None:
    pairs = zip(part.blank, part.values, strict=True)
    return next((value for figure, value in pairs if figure.name == "microscope_contrast"), None)


def _from_limit(part: Measured) -> float:
    limits_um = (limit for each in part.blank if each.name == "ra" for limit in (each.limit, each.min_limit))
    ra_um = part.entry.ra_um
    return min((abs(math.log(ra_um / limit)) for limit in limits_um if limit and ra_um), default=math.inf)


def _farthest_first(
    parts: Sequence[Measured], value_of: Callable[[Measured], float | None], known: Sequence[float | None]
) -> Iterator[Measured]:
    """Farthest-point sampling, in the logarithm: each part is the least like those known or given before."""
    placed = [(part, value) for part in parts if (value := value_of(part))]
    levels = np.log([value for _, value in placed])
    gaps = np.full(len(placed), np.inf)
    for value in filter(None, known):
        gaps = np.minimum(gaps, np.abs(levels - math.log(value)))
    for _ in placed:
        chosen = int(gaps.argmax())
        yield placed[chosen][0]
        gaps = np.minimum(gaps, np.abs(levels - levels[chosen]))
        gaps[chosen] = -1
