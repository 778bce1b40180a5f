"""Results over time, against the limits that each was judged by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from speckleqc.pictures import Settings, canvas
from speckleqc.pictures.marks import Marks
from speckleqc.store.history import Entry

Values = NDArray[np.float64]  # one for each result; NaN where there is none

VERDICTS: dict[str, dict[str, Any]] = {
    "PASS": {"marker": "o", "markersize": 3, "color": canvas.BLUE},
    "INVALID": {"marker": "^", "markersize": 6, "color": canvas.ORANGE},
    "FAIL": {"marker": "X", "markersize": 7, "color": canvas.VERMILION, "markeredgewidth": 0},
}


@dataclass(frozen=True)
class Panel:
    title: str
    values: Values
    limits: list[Values] = field(default_factory=list)


def draw_series(figure: Figure, entries: Sequence[Entry], recipes: Mapping[str, Settings]) -> None:
    entries = sorted(entries)
    panels = [panel for panel in _panels(entries, recipes) if np.isfinite(panel.values).any()]
    if not panels:
        figure.text(0.5, 0.5, "Nothing was measured." if entries else "There are no results.", ha="center")
        return
    times = (np.array([entry.time_s for entry in entries]) * 1000).astype("datetime64[ms]")
    verdicts = np.array([entry.verdict for entry in entries])
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, panels, strict=True):
        _draw_panel(axes, panel, times, verdicts)
    _time_axis(column[-1], times)
    keys = {line.get_label(): line for axes in column for line in axes.lines}
    figure.legend(keys.values(), keys.keys(), loc="outside upper right", ncols=len(keys))


def _panels(entries: Sequence[Entry], recipes: Mapping[str, Settings]) -> list[Panel]:
    marks = {digest: Marks.of(recipes.get(digest)) for digest in {entry.recipe_digest for entry in entries}}

    def measured(name: str) -> Values:
        return np.array([getattr(entry, name) for entry in entries], np.float64)

    def setting(name: str) -> Values:
        return np.array([getattr(marks[entry.recipe_digest], name) for entry in entries], np.float64)

    mm_per_px, length_px = setting("mm_per_px"), measured("max_px")
    all_scaled = np.isfinite(mm_per_px[np.isfinite(length_px)]).all()
    unit, per_px = ("mm", mm_per_px) if all_scaled else ("px", 1.0)
    return [
        Panel(f"Largest displacement ({unit})", length_px * per_px, [setting("max_px") * per_px]),
        Panel("Largest strain (%)", 100 * measured("max_strain"), [100 * setting("max_strain")]),
        Panel("Cells with no vector (%)", 100 - 100 * measured("valid_share")),
        Panel("Correlation with the reference", measured("correlation")),
        Panel("Roughness Ra (µm)", measured("ra_um"), [setting("min_ra_um"), setting("max_ra_um")]),
    ]


def _draw_panel(axes: Axes, panel: Panel, times: NDArray[Any], verdicts: NDArray[Any]) -> None:
    for verdict, look in VERDICTS.items():
        chosen = verdicts == verdict
        points = axes.plot(times[chosen], panel.values[chosen], ls="", label=verdict, clip_on=False, **look)[
            0
        ]
        points.set(in_layout=False, rasterized=len(times) > 5000)
    for limit in panel.limits:
        if np.isfinite(limit).any():
            style = "--" if len(times) > 1 else "_"
            axes.plot(times, limit, style, drawstyle="steps-post", color=canvas.INK, lw=1.2, label="limit")
    axes.set_title(panel.title, pad=4)
    axes.set_ylim(0, 1.1 * np.nanmax([panel.values, *panel.limits]) or 1)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y", color=canvas.PALE)
    axes.spines[["top", "right"]].set_visible(False)


def _time_axis(axes: Axes, times: NDArray[Any]) -> None:
    zone = datetime.now().astimezone().tzinfo
    locator = AutoDateLocator(zone, minticks=3, maxticks=7)
    formatter = ConciseDateFormatter(locator, zone)
    formatter.formats[5] = formatter.zero_formats[5] = "%H:%M:%S"  # bare seconds mean nothing at a glance
    formatter.offset_formats[5] = formatter.offset_formats[4]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    margin = max((times.max() - times.min()) / 50, np.timedelta64(3, "s"))
    axes.set(xlim=(times.min() - margin, times.max() + margin), xlabel=f"Time ({zone})")
