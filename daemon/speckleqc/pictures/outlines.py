"""The outline of the measured part, and a ring around each spot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon

from speckleqc.pictures import canvas
from speckleqc.pictures.cells import ShownField

MIN_RING = 0.025  # of the frame's longer side, so that a small spot still shows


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
            for x, y, size_px in spots
        ]
        _draw(axes, rings, canvas.VERMILION, 1.8)
        keys[f"spots ({len(spots)})"] = Line2D([], [], ls="", marker="o", mfc="none", color=canvas.VERMILION)
    return keys


def _draw(axes: Axes, shapes: list[Any], colour: str, width_pt: float) -> None:
    """On a white line, which stands out from every colour of a map."""
    for edge, width in (("white", width_pt + 1.5), (colour, width_pt)):
        axes.add_collection(
            PatchCollection(shapes, facecolor="none", edgecolor=edge, linewidth=width, zorder=4)
        )
