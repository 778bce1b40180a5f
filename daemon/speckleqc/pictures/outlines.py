"""Lines on a map: the measured part, its spots and zones, and the places that it was rejected for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Polygon
from matplotlib.patheffects import withStroke

from speckleqc.pictures import canvas
from speckleqc.pictures.cells import ShownField
from speckleqc.pictures.marks import Outlines
from speckleqc.records.reasons import Reason

MIN_RING = 0.025  # of the frame's longer side, so that a small spot still shows
EDGE_LOOK: dict[str, Any] = {"capstyle": "projecting", "zorder": 5, "clip_on": False, "in_layout": False}


def mark_part(axes: Axes, shown: ShownField) -> dict[str, Any]:
    """Returns the legend's keys, by label."""
    part, spots, keys = shown.field.part, shown.field.spots, {}
    if not part:
        return {}
    if part.outline and part.area_px < np.prod(part.frame_px):
        _draw(axes, [Polygon(np.multiply(each, shown.per_px)) for each in part.outline], canvas.BLUE, 1.0)
        keys["measured area"] = Line2D([], [], color=canvas.BLUE)
    if spots:
        least_px = MIN_RING * max(part.frame_px)
        rings = [
            Circle((x * shown.per_px, y * shown.per_px), max(0.6 * size_px, least_px) * shown.per_px)
            for x, y, size_px, *_ in spots
        ]
        _draw(axes, rings, canvas.VERMILION, 1.8)
        keys[f"spots ({len(spots)})"] = Line2D([], [], ls="", marker="o", mfc="none", color=canvas.VERMILION)
    return keys


def mark_zones(axes: Axes, shown: ShownField, outlines: Outlines) -> None:
    """Points and extensometers too."""
    label = {"facecolor": "white", "edgecolor": "none", "pad": 1.5, "alpha": 0.85}
    for name, shapes in outlines.items():
        for number, shape in enumerate(shapes):
            corners = np.multiply(shape, shown.per_px)
            if len(corners) > 2:
                for colour, style in (("white", "-"), (canvas.INK, "--")):
                    axes.fill(*corners.T, fill=False, color=colour, ls=style, zorder=4)
            else:
                axes.plot(*corners.T, "o-", color=canvas.INK, ms=4, lw=1, path_effects=_halo(1), zorder=4)
            if not number:
                corner = tuple(corners[corners.sum(axis=1).argmin()].clip(0))
                axes.annotate(
                    canvas.one_line(name, 24), corner, (5, -5), textcoords="offset points",
                    va="top", size=9, bbox=label, clip_on=True, zorder=7,
                )  # fmt: skip


def mark_reasons(axes: Axes, shown: ShownField, reasons: Sequence[Reason]) -> dict[str, Any]:
    """A line around the cells that are over a limit, and a cross where each figure is worst."""
    field, keys = shown.field, dict[str, Any]()
    breaches = [reason for reason in reasons if reason.code.endswith("_limit")]
    reasons = breaches or reasons
    over = np.zeros(field.status.shape, bool)
    over.flat[[cell for reason in reasons for cell in reason.cells]] = True
    if over.any():
        left, right, bottom, top = shown.grid_extent
        x, y = np.linspace(left, right, len(field.x[0]) + 1), np.linspace(top, bottom, len(field.x) + 1)
        across, down = (np.argwhere(np.diff(over, axis=n, prepend=False, append=False)) for n in (0, 1))
        edges = [[(x[j], y[i]), (x[j + 1], y[i])] for i, j in across]
        edges += [[(x[j], y[i]), (x[j], y[i + 1])] for i, j in down]
        for colour, width in (("white", 4), (canvas.RED, 2.2)):
            axes.add_collection(LineCollection(edges, colors=colour, linewidths=width, **EDGE_LOOK))
        keys[f"{'over' if breaches else 'near'} the limit"] = Patch(
            fill=False, edgecolor=canvas.RED, linewidth=2
        )
    if places := [reason.at_px for reason in reasons if reason.at_px and reason.figure]:
        look: dict[str, Any] = {"ls": "", "marker": "+", "ms": 11, "mew": 2.2, "color": canvas.RED}
        axes.plot(*np.multiply(places, shown.per_px).T, path_effects=_halo(2.2), zorder=6, **look)
        keys["worst"] = Line2D([], [], **look)
    return keys


def _halo(width_pt: float) -> list[Any]:
    return [withStroke(linewidth=width_pt + 2, foreground="white")]


def _draw(axes: Axes, shapes: list[Any], colour: str, width_pt: float) -> None:
    """On a white line, which stands out from every colour of a map."""
    for edge, width in (("white", width_pt + 1.5), (colour, width_pt)):
        axes.add_collection(
            PatchCollection(shapes, facecolor="none", edgecolor=edge, linewidth=width, zorder=4)
        )
