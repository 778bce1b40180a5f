"""The report as one HTML file, which needs nothing else and prints on A4."""

import base64
import math
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from speckleqc import __version__
from speckleqc.errors import InputError
from speckleqc.inspection.figures import figure_words
from speckleqc.pictures.jpegs import part_jpeg
from speckleqc.pictures.marks import outlines
from speckleqc.records import local_time, percent, unix_s
from speckleqc.records.early_figures import with_figures
from speckleqc.records.figure import value_text
from speckleqc.report.tally import Tally, statistics
from speckleqc.store.history import History, Query
from speckleqc.trends.sketch import sketch

MAX_PARTS = 250_000
MAX_EVENTS = 200
MAX_TAG_VALUES = 12  # that are listed for one tag
MAP_BINS = 40  # along the longer side
PHOTO_PX = 600


def report_html(history: History, query: Query, station: str) -> str:
    """Raises InputError if no result matches, or too many do."""
    if (total := sum(history.counts(query).values())) > MAX_PARTS:
        raise InputError(
            f"{total:,} results match, and a report takes {MAX_PARTS:,}. Choose a lot or a period."
        )
    tallies: dict[str, Tally] = defaultdict(lambda: Tally(history))
    tags: dict[str, Counter[str]] = defaultdict(Counter)
    verdicts, reasons, sources = Counter[str](), Counter[tuple[str, str | None]](), set[str]()
    first_s, last_s = math.inf, -math.inf
    for part in history.stream_measured(query):
        entry = part.entry
        tallies[entry.recipe].add(part)
        verdicts[entry.verdict] += 1
        reasons.update({(code, zone) for code, zone, _ in part.reasons})
        sources.add(entry.source)
        first_s, last_s = min(first_s, entry.time_s), max(last_s, entry.time_s)
        for name, value in part.tags.items():
            tags[name][value] += 1
    if not tallies:
        raise InputError("No result matches, so there is nothing to report. Check the tag and the period.")
    period_s = query.since_s or first_s, query.until_s or last_s + 1
    events = history.events(*period_s, (), MAX_EVENTS + 1, carries=False)  # there can be one for each part
    templates = Environment(
        loader=PackageLoader("speckleqc.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    helpers = figure_words, local_time, percent, sketch, statistics, unix_s, value_text
    return templates.get_template("report.html").render(
        {helper.__name__: helper for helper in helpers},
        station=station,
        query=query,
        ids=_chosen_ids(history, query),
        made=f"{local_time(time.time(), '%Y-%m-%d %H:%M %Z')} by speckleqc {__version__}",
        span_s=(first_s, last_s),
        sources=sorted(sources),
        tags={
            name: (values.most_common(MAX_TAG_VALUES), len(values)) for name, values in sorted(tags.items())
        },
        verdicts=verdicts,
        reasons=reasons.most_common(),
        recipes=[_recipe(history, name, tally) for name, tally in tallies.items()],
        events=events[:MAX_EVENTS][::-1],
        more_events=len(events) > MAX_EVENTS,
    )


def _recipe(history: History, name: str, tally: Tally) -> dict[str, Any]:
    return {
        "name": name,
        "tally": tally,
        "figures": [(each, tally.table.trend(each.name, each.unit)) for each in tally.table.figures()],
        "map": _defect_map(history, tally),
        "worst": [part for each in tally.worst_ids if (part := _pictured(history, each))],
    }


def _defect_map(history: History, tally: Tally) -> dict[str, Any] | None:
    """In px of the reference, on the outlines of the newest part."""
    result = history.sound_result(tally.pictured_id) if tally.places and tally.pictured_id else None
    if not result or not (field := result.displacement):
        return None
    size_px = field.part.frame_px if field.part else (field.x[-1] + field.x[0], field.y[-1] + field.y[0])
    bin_px, bins = max(size_px) / MAP_BINS, Counter[tuple[float, float]]()
    for (x, y), count in tally.places.items():
        bins[(x // bin_px + 0.5) * bin_px, (y // bin_px + 0.5) * bin_px] += count
    most = max(bins.values())
    return {
        "size_px": size_px,
        "size": " × ".join(f"{side * (field.mm_per_px or 1):.4g}" for side in size_px)
        + (" mm" if field.mm_per_px else " px"),
        "part": field.part.outline if field.part else [],
        "outlines": outlines(result, history.recipe(result.recipe.digest)),
        "discs": [(x, y, 1.3 * bin_px * math.sqrt(count / most)) for (x, y), count in bins.items()],
        "most": most,
    }


def _pictured(history: History, result_id: int) -> dict[str, Any] | None:
    if not (result := history.sound_result(result_id)):
        return None
    recipe, images = history.recipe(result.recipe.digest), history.images(result)
    result = with_figures(result, recipe)
    lead = result.ranked_reasons[0].code if result.reasons else ""
    names = {"strain_limit": ["strain"], "failed_cells": ["failed"], "lost_patch": ["failed"]}.get(lead)
    names = [*(names or ["displacement"]), "speckle"]
    if lead.startswith("roughness") or not result.displacement:
        names = ["microscope"]
    pictures = {}
    for name in names:
        with suppress(KeyError, InputError):  # an image that was not kept, or is damaged
            pictures[name] = base64.b64encode(part_jpeg(result, images, recipe, name, PHOTO_PX)).decode()
    return {"result": result, "pictures": pictures}


def _chosen_ids(history: History, query: Query) -> tuple[int, int] | None:
    """The first and the last id, if the query's range of ids leaves out any result."""
    whole = replace(query, first_id=Query.first_id, last_id=Query.last_id)
    if history.counts(whole) == history.counts(query) or not (first := history.first(query)):
        return None
    return first.id, history.find(query, 1)[0].id
