"""Pictures of one result's field."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from speckleqc.images import Image
from speckleqc.measure.field import Cells, Status
from speckleqc.pictures import Settings, canvas
from speckleqc.pictures.cells import ShownField
from speckleqc.pictures.marks import Marks
from speckleqc.pictures.photo import shrunk_to_bytes
from speckleqc.records.result import Result

MAX_ARROWS = 40  # along a side
MAX_MARKED_CELLS = 60  # along a side; smaller cells show their cause by colour alone
# A still part's noise must not fill the scale.
MIN_SCALE_PX = 0.5
MIN_SCALE_STRAIN = 0.002

CAUSES = {
    Status.MASKED: ("masked", canvas.GREY, "_"),
    Status.OUT_OF_VIEW: ("out of view", canvas.SKY, "4"),
    Status.DARK: ("dark", canvas.BLUE, "."),
    Status.SATURATED: ("saturated", canvas.YELLOW, "+"),
    Status.NO_TEXTURE: ("no texture", canvas.PURPLE, "|"),
    Status.AMBIGUOUS: ("ambiguous", canvas.ORANGE, "2"),
    Status.DECORRELATED: ("decorrelated", canvas.VERMILION, "x"),
}
ARROW_COLOURS = ListedColormap(colormaps["plasma"](np.linspace(0, 0.55, 256)))  # none is pale


def draw_map(figure: Figure, kind: str, result: Result, reference: Image | None, recipe: Settings) -> None:
    part = canvas.one_line(result.part_id or f"Result {result.id}", 48)
    figure.suptitle(f"{result.verdict}   {part}")
    axes = figure.add_subplot()
    if not result.displacement:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No displacement was measured.", ha="center")
        return
    shown, marks = ShownField(result.displacement), Marks.of(recipe)
    left, right, bottom, top = shown.grid_extent if reference is None else shown.extent(*reference.shape)
    if reference is not None and kind in ("arrows", "failed"):
        # Pale, so that what is drawn on it stands out.
        backdrop = shrunk_to_bytes(reference, 900)
        axes.imshow(backdrop, "gray", vmin=-650, vmax=190, extent=(left, right, bottom, top))
    MAPS[kind](axes, shown, marks)
    _zones(axes, shown, marks)
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set(xlabel=f"x ({shown.unit})", ylabel=f"y ({shown.unit})")


def _arrows(axes: Axes, shown: ShownField, marks: Marks) -> None:
    field, per_px, norm = shown.field, shown.per_px, _length_norm(shown, marks)
    step = math.ceil(max(field.status.shape) / MAX_ARROWS)
    cells = _longest_of_each_block(shown.length_px, step)
    x, y, dx, dy, length = (
        a[cells] * per_px for a in (field.x, field.y, field.dx, field.dy, shown.length_px)
    )
    _causes(axes, shown)
    axes.set_title(_displacement_title(shown))
    if not length.size:
        return
    spacing = field.cell_px * step * per_px
    arrows = axes.quiver(
        *(x, y, dx, dy, length),
        **{"angles": "xy", "scale_units": "xy", "units": "xy", "pivot": "middle", "zorder": 3},
        scale=(norm.vmax or 1) / (1.25 * spacing),
        width=0.13 * spacing,
        headwidth=3.2,
        headlength=3.4,
        headaxislength=3.1,
        cmap=ARROW_COLOURS,
        norm=norm,
    )
    key = 10 ** math.floor(math.log10(norm.vmax or 1))
    key *= max(factor for factor in (1, 2, 5) if factor * key <= (norm.vmax or 1) * 1.001)
    axes.quiverkey(arrows, 0.94, 1.025, key, f"{key:g} {shown.unit}", labelpos="W", color=canvas.INK)
    _colour_bar(axes, arrows, f"Displacement ({shown.unit})", _limit(marks.max_px, per_px))


def _longest_of_each_block(length_px: Cells, step: int) -> tuple[NDArray[np.intp], ...]:
    """Thinning must not drop the cell that failed the part."""
    rows, columns = np.nonzero(np.isfinite(length_px))
    order = np.argsort(-length_px[rows, columns])
    blocks = rows[order] // step * length_px.shape[1] + columns[order] // step
    chosen = order[np.unique(blocks, return_index=True)[1]]
    return rows[chosen], columns[chosen]


def _displacement(axes: Axes, shown: ShownField, marks: Marks) -> None:
    heat = _heat(axes, shown, shown.length_px * shown.per_px, "viridis", _length_norm(shown, marks))
    _colour_bar(axes, heat, f"Displacement ({shown.unit})", _limit(marks.max_px, shown.per_px))
    axes.set_title(_displacement_title(shown))


def _strain(axes: Axes, shown: ShownField, marks: Marks) -> None:
    top = 100 * _scale_top(np.abs(shown.strain), marks.max_strain, MIN_SCALE_STRAIN)
    heat = _heat(axes, shown, 100 * shown.strain, "RdBu_r", Normalize(-top, top))
    limits = _limit(marks.max_strain, 100) + _limit(marks.max_strain, -100)
    _colour_bar(axes, heat, "squeezed     Strain (%)     stretched", limits)
    axes.set_title(f"Principal strain: {_largest_text(100 * np.abs(shown.strain), '%')}")


def _overlap(axes: Axes, shown: ShownField, marks: Marks) -> None:
    overlap = shown.field.overlap
    heat = _heat(axes, shown, overlap, "cividis", Normalize(0, _scale_top(overlap, None, 1)))
    _colour_bar(axes, heat, "Overlap (cell sides)", [])
    axes.set_title(f"{np.isfinite(overlap).sum():,} of {overlap.size:,} cells had a search of their own")


def _failed(axes: Axes, shown: ShownField, marks: Marks) -> None:
    _causes(axes, shown)
    measured = (shown.field.status != Status.MASKED).sum()
    axes.set_title(f"{measured - shown.field.valid.sum():,} of {measured:,} cells have no vector")


MAPS: dict[str, Callable[[Axes, ShownField, Marks], None]] = {
    "arrows": _arrows,
    "displacement": _displacement,
    "strain": _strain,
    "failed": _failed,
    "overlap": _overlap,
}


def _heat(axes: Axes, shown: ShownField, values: Cells, colours: str, norm: Normalize) -> ScalarMappable:
    """Cells with no value are hatched, so that they never read as zero."""
    axes.patch.set(facecolor="#e4e7eb", edgecolor=canvas.GREY, hatch="////")
    return axes.imshow(values, colours, norm, extent=shown.grid_extent, interpolation="nearest")


def _causes(axes: Axes, shown: ShownField) -> None:
    field, keys = shown.field, []
    tint = np.zeros((*field.status.shape, 4))
    side = max(field.status.shape)
    for status, (name, colour, marker) in CAUSES.items():
        if not (cells := field.status == status).any():
            continue
        tint[cells] = to_rgba(colour, 0.8)
        look: dict[str, Any] = {
            "linestyle": "",
            "marker": marker,
            "color": canvas.INK,
            "markeredgewidth": 0.8,
        }
        if side <= MAX_MARKED_CELLS:
            x, y = field.x[cells] * shown.per_px, field.y[cells] * shown.per_px
            axes.plot(x, y, markersize=min(170 / side, 9), **look)
        key = Rectangle((0, 0), 1, 1, color=colour, alpha=0.8), Line2D([], [], markersize=5, **look)
        keys.append((key, f"{name} ({cells.sum():,})"))
    if keys:
        axes.imshow(tint, extent=shown.grid_extent, interpolation="nearest")
        handles, labels = zip(*keys, strict=True)
        axes.figure.legend(
            handles, labels, loc="outside lower center", ncols=3, handlelength=1, handleheight=1
        )


def _zones(axes: Axes, shown: ShownField, marks: Marks) -> None:
    for name, box_px in marks.zones_px.items():
        left, top, width, height = (length_px * shown.per_px for length_px in box_px)
        for colour, style in (("white", "-"), (canvas.INK, "--")):
            axes.add_patch(
                Rectangle((left, top), width, height, fill=False, color=colour, ls=style, zorder=4)
            )
        label = {"facecolor": "white", "edgecolor": "none", "pad": 1.5, "alpha": 0.85}
        axes.text(left, top, canvas.one_line(name, 24), va="top", size=9, bbox=label, clip_on=True, zorder=5)


def _colour_bar(axes: Axes, colours: ScalarMappable, label: str, limits: list[float]) -> None:
    bar = axes.figure.colorbar(colours, ax=axes, label=label, aspect=30, pad=0.07 if limits else 0.03)
    for limit in limits:
        bar.ax.axhline(limit, color="white", linewidth=4)
        bar.ax.axhline(limit, color=canvas.INK, linewidth=2)
        place = bar.ax.get_yaxis_transform()
        bar.ax.text(-0.2, limit, "limit", transform=place, ha="right", va="center", rotation=90, size=10)


def _limit(limit: float | None, factor: float) -> list[float]:
    return [] if limit is None else [limit * factor]


def _length_norm(shown: ShownField, marks: Marks) -> Normalize:
    return Normalize(0, _scale_top(shown.length_px, marks.max_px, MIN_SCALE_PX) * shown.per_px)


def _scale_top(values: Cells, limit: float | None, least: float) -> float:
    return float(values.max(where=np.isfinite(values), initial=1.1 * limit if limit else least))


def _displacement_title(shown: ShownField) -> str:
    what = "Less rigid motion" if shown.rigid_removed else "Displacement"
    return f"{what}: {_largest_text(shown.length_px * shown.per_px, shown.unit)}"


def _largest_text(values: Cells, unit: str) -> str:
    return f"up to {np.nanmax(values):.3g} {unit}" if np.isfinite(values).any() else "none measured"
