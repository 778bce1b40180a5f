"""Cells with no vector, each cause by a colour and a symbol."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from speckleqc.displacement.field import Status
from speckleqc.pictures import canvas
from speckleqc.pictures.cells import ShownField

MIN_SYMBOL_PT = 2.5  # smaller cells show their cause by colour alone
CAUSES = {
    Status.MASKED: ("masked", canvas.GREY, "_"),
    Status.OUT_OF_VIEW: ("out of view", canvas.SKY, "4"),
    Status.DARK: ("dark", canvas.BLUE, "."),
    Status.SATURATED: ("saturated", canvas.YELLOW, "+"),
    Status.NO_TEXTURE: ("no texture", canvas.PURPLE, "|"),
    Status.AMBIGUOUS: ("ambiguous", canvas.ORANGE, "2"),
    Status.DECORRELATED: ("decorrelated", canvas.VERMILION, "x"),
}


def mark_causes(axes: Axes, shown: ShownField) -> dict[str, Any]:
    """Returns the legend's keys, by label: each a symbol on a patch."""
    field, keys = shown.field, {}
    tint = np.zeros((*field.status.shape, 4))
    cell_pt = 72 * axes.bbox.width / axes.figure.dpi / max(field.status.shape)
    for status, (name, colour, symbol) in CAUSES.items():
        if not (cells := (field.status == status) & np.logical_not(field.background)).any():
            continue
        tint[cells] = to_rgba(colour, 0.8)
        look: dict[str, Any] = {"ls": "", "marker": symbol, "color": canvas.INK, "markeredgewidth": 0.8}
        if (size_pt := min(0.4 * cell_pt, 9)) >= MIN_SYMBOL_PT:
            axes.plot(
                field.x[cells] * shown.per_px, field.y[cells] * shown.per_px, markersize=size_pt, **look
            )
        keys[f"{name} ({cells.sum():,})"] = Patch(color=colour, alpha=0.8), Line2D([], [], ms=4, **look)
    if keys:
        axes.imshow(tint, extent=shown.grid_extent, interpolation="nearest")
    return keys
