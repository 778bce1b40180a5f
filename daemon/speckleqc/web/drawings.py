"""The page's slow work: pictures, long trends and reports. These run in the studio's process."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from speckleqc.inspection.figures import figure_words
from speckleqc.pictures.jpegs import part_jpeg
from speckleqc.records.figure import value_text
from speckleqc.report.document import report_html
from speckleqc.store.history import History, Query
from speckleqc.trends.gathering import Table
from speckleqc.trends.trend import Trend
from speckleqc.web.parts import ShownPart

PHOTO_PX = 1200
MAX_CHARTS = 12
MAX_POINTS = 1500  # of one chart; zooming in brings the rest
LINES = ("limit", "min_limit", "average", "control_high", "control_low")


def part_picture(part: ShownPart, name: str) -> bytes:
    return part_jpeg(part.result, part.images, part.recipe, name, PHOTO_PX)


def report(data_dir: Path, query: Query, station: str) -> bytes:
    return report_html(History(data_dir), query, station).encode()


def trends(
    data_dir: Path, query: Query, count: int, names: tuple[str, ...], zoom: tuple[np.datetime64, ...]
) -> bytes:
    """As JSON. `zoom` is empty, or has the first and last local time to show."""
    history = History(data_dir)
    table = Table(history, history.find_measured(query, count)[::-1])
    limits = {(each.name, each.unit): each.limits_text for each in table.figures()}
    charts = []
    for trend in table.chosen(names, MAX_CHARTS):
        about = {
            "title": trend.title,
            "words": figure_words(trend.name),
            "limits": limits[trend.name, trend.unit],
        }
        charts.append(about | _chart(_within(trend, *zoom) if zoom else trend))
    return json.dumps(charts).encode()


def _within(trend: Trend, first: np.datetime64, last: np.datetime64) -> Trend:
    times = trend.local_times
    return trend.only((times >= first) & (times <= last))


def _chart(whole: Trend) -> dict[str, Any]:
    trend = whole.thinned(MAX_POINTS)
    columns = {name: getattr(trend, name).tolist() for name in ("values", *LINES)}
    return {
        name: [None if np.isnan(each) else each for each in column] for name, column in columns.items()
    } | {
        "parts": len(whole.ids),
        "beyond": int(whole.beyond.sum()),
        "scale": trend.scale,
        "ids": trend.ids.tolist(),
        "times": np.datetime_as_string(trend.local_times).tolist(),
        "verdicts": trend.verdicts.tolist(),
        "texts": [value_text(each, trend.unit) for each in trend.values],
    }
