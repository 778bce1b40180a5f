"""Figures over time, against the limits that each part was judged by."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from speckleqc.pictures import canvas
from speckleqc.records.figure import value_text
from speckleqc.trends.trend import Trend

VERDICTS: dict[str, dict[str, Any]] = {
    "PASS": {"marker": "o", "markersize": 3, "color": canvas.BLUE},
    "INVALID": {"marker": "^", "markersize": 6, "color": canvas.ORANGE},
    "FAIL": {"marker": "X", "markersize": 7, "color": canvas.VERMILION, "markeredgewidth": 0},
}


def draw_series(figure: Figure, trends: Sequence[Trend]) -> None:
    if not trends:
        figure.text(0.5, 0.5, "Nothing was measured.", ha="center")
        return
    column = figure.subplots(len(trends), sharex=True, squeeze=False)[:, 0]
    for axes, trend in zip(column, trends, strict=True):
        _draw_panel(axes, trend)
    _time_axis(column[-1], np.concatenate([trend.local_times for trend in trends]))
    keys = {line.get_label(): line for axes in column for line in axes.lines}
    figure.legend(keys.values(), keys.keys(), loc="outside upper right", ncols=len(keys))


def _draw_panel(axes: Axes, trend: Trend) -> None:
    """A part beyond the scale is drawn at its edge."""
    times, values = trend.local_times, trend.values.clip(*trend.scale)
    for verdict, look in VERDICTS.items():
        chosen = trend.verdicts == verdict
        (points,) = axes.plot(times[chosen], values[chosen], ls="", label=verdict, clip_on=False, **look)
        points.set(in_layout=False, rasterized=len(times) > 5000)
    for label, style, colour, lines in (
        ("limit", "--", canvas.INK, (trend.limit, trend.min_limit)),
        ("control limit", ":", canvas.GREEN, (trend.control_high, trend.control_low)),
        ("average", "-", canvas.GREEN, (trend.average,)),
    ):
        for line in lines:
            if np.isfinite(line).any():
                shape = style if len(times) > 1 else "_"
                axes.plot(times, line, shape, drawstyle="steps-post", color=colour, lw=1.2, label=label)
    newest = (("min", trend.min_limit[-1]), ("max", trend.limit[-1]))
    limits = [f"{word} {value_text(limit, trend.unit)}" for word, limit in newest if np.isfinite(limit)]
    axes.set_title(", ".join([canvas.one_line(trend.title, 60), *limits]), pad=4)
    axes.set_ylim(trend.scale)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="y", color=canvas.PALE)
    axes.spines[["top", "right"]].set_visible(False)


def _time_axis(axes: Axes, times: NDArray[Any]) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)
    formatter = ConciseDateFormatter(locator)
    formatter.formats[5] = formatter.zero_formats[5] = "%H:%M:%S"  # bare seconds mean nothing at a glance
    formatter.offset_formats[5] = formatter.offset_formats[4]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    margin = max((times.max() - times.min()) / 50, np.timedelta64(3, "s"))
    axes.set(xlim=(times.min() - margin, times.max() + margin), xlabel="Local time")
