"""Pictures of one result's field."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.markers import CARETRIGHT
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles
from speckleqc.images import Image
from speckleqc.pictures import Settings, canvas
from speckleqc.pictures.causes import mark_causes
from speckleqc.pictures.cells import ShownField
from speckleqc.pictures.marks import Marks
from speckleqc.pictures.outlines import mark_part, mark_reasons, mark_zones
from speckleqc.pictures.photo import shrunk_to_bytes
from speckleqc.records.figure import value_text
from speckleqc.records.result import Result

MAX_ARROWS = 32  # along a side
# Where no limit sets the scale, a still part's noise must not fill it.
MIN_SCALE_PX = 0.5
MIN_SCALE_STRAIN = 0.01
MIN_SPAN_PX, MIN_SPAN_STRAIN = 0.1, 0.001  # likewise, for one component
NOTHING = "No cell was measured"
ARROW_COLOURS = ListedColormap(colormaps["plasma"](np.linspace(0, 0.55, 256)))  # without its pale end


def draw_map(figure: Figure, kind: str, result: Result, reference: Image | None, recipe: Settings) -> None:
    axes = figure.add_subplot()
    if not result.displacement:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No displacement was measured.", ha="center")
        return
    shown, marks = ShownField(result.displacement), Marks.of(result, recipe)
    keys = {}
    if kind in ("arrows", "failed"):
        _backdrop(axes, shown, reference)
        keys = mark_causes(axes, shown)
    if keys := keys | mark_part(axes, shown) | mark_reasons(axes, shown, marks.reasons_in(kind)):
        figure.legend(keys.values(), keys.keys(), loc="outside lower center", ncols=3, handlelength=0.8)
    MAPS[kind](axes, shown, marks)
    if headline := marks.headline(kind):
        axes.set_title(headline, weight="bold")
    mark_zones(axes, shown, marks.outlines)
    _fit(axes, shown)
    axes.set(xlabel=f"x ({shown.unit})", ylabel=f"y ({shown.unit})")


def draw_thumbnail(figure: Figure, result: Result, recipe: Settings) -> None:
    """The displacement and the failed cells, with no scales."""
    assert result.displacement
    figure.set_layout_engine("none")
    axes, shown = figure.add_axes((0, 0, 1, 1)), ShownField(result.displacement)
    axes.set_axis_off()
    _length_heat(axes, shown, Marks.of(result, recipe))
    mark_causes(axes, shown)
    mark_part(axes, shown)
    mark_reasons(axes, shown, result.reasons)
    _fit(axes, shown)


def _arrows(axes: Axes, shown: ShownField, marks: Marks) -> None:
    axes.set_title(_displacement_title(shown))
    field, per_px, top = shown.field, shown.per_px, _top_length(shown, marks)
    step = math.ceil(max(field.status.shape) / MAX_ARROWS)
    cells = _longest_of_each_block(shown.length_px, step)
    if not cells[0].size:
        return
    spacing = field.step_px * step * per_px
    arrows = axes.quiver(
        *(values[cells] * per_px for values in (field.x, field.y, field.dx, field.dy, shown.length_px)),
        angles="xy",
        units="xy",
        scale_units="xy",
        scale=top / (1.4 * spacing),
        width=0.15 * spacing,
        headwidth=3.2,
        headlength=3.4,
        headaxislength=3.1,
        pivot="middle",
        cmap=ARROW_COLOURS,
        norm=Normalize(0, top),
        zorder=3,
    )
    key = float(f"{top:.1g}")
    axes.quiverkey(arrows, 0.98, 1.03, key, f"{key:g} {shown.unit}", labelpos="W", color=canvas.INK)
    _colour_bar(axes, arrows, f"Displacement ({shown.unit})", _limit(marks.max_px, per_px))


def _longest_of_each_block(length_px: Doubles, step: int) -> tuple[NDArray[np.intp], ...]:
    """Thinning must not drop the cell that failed the part."""
    rows, columns = np.nonzero(np.isfinite(length_px))
    order = np.argsort(-length_px[rows, columns])
    blocks = rows[order] // step * length_px.shape[1] + columns[order] // step
    chosen = order[np.unique(blocks, return_index=True)[1]]
    return rows[chosen], columns[chosen]


def _displacement(axes: Axes, shown: ShownField, marks: Marks) -> None:
    heat = _length_heat(axes, shown, marks)
    _colour_bar(axes, heat, f"Displacement ({shown.unit})", _limit(marks.max_px, shown.per_px))
    axes.set_title(_displacement_title(shown))


def _strain(axes: Axes, shown: ShownField, marks: Marks) -> None:
    top = _scale_top(np.abs(shown.strain), marks.max_strain, MIN_SCALE_STRAIN)
    heat = _heat(axes, shown, shown.strain, "RdBu_r", Normalize(-top, top))
    _colour_bar(axes, heat, "Strain (+ is stretched)", _limit(marks.max_strain, 1, -1))
    axes.set_title(_largest_text(np.abs(shown.strain), ""))


def _vector_component(name: str, way: str, axes: Axes, shown: ShownField, marks: Marks) -> None:
    values = getattr(shown.field, name) * shown.per_px
    _signed(axes, shown, values, MIN_SPAN_PX * shown.per_px, f"{name} ({shown.unit}, + is {way})", shown.unit)
    axes.set_title(axes.get_title("left") + shown.rigid_note)


def _strain_component(name: str, axes: Axes, shown: ShownField, marks: Marks) -> None:
    _signed(axes, shown, getattr(shown.strain_field, name), MIN_SPAN_STRAIN, f"Strain {name}", "")


def _signed(axes: Axes, shown: ShownField, values: Doubles, least_span: float, label: str, unit: str) -> None:
    """White is zero. Values of one sign get a scale of their own range, so that a shift hides no detail."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0, 0)
    colours, middle = ("RdBu_r", 0) if low <= 0 <= high else ("viridis", (low + high) / 2)
    half = max(high - middle, middle - low, least_span / 2)
    _colour_bar(axes, _heat(axes, shown, values, colours, Normalize(middle - half, middle + half)), label, [])
    axes.set_title(f"From {low:.3g} to {high:.3g} {unit}" if known.size else NOTHING)


def _sigma(axes: Axes, shown: ShownField, marks: Marks) -> None:
    _uncertainty(axes, shown, shown.field.sigma * shown.per_px, "dx and dy", shown.unit)


def _strain_sigma(axes: Axes, shown: ShownField, marks: Marks) -> None:
    _uncertainty(axes, shown, shown.field.strain_sigma + 0 * shown.strain, "strain", "")


def _uncertainty(axes: Axes, shown: ShownField, values: Doubles, of: str, unit: str) -> None:
    heat = _heat(axes, shown, values, "cividis", Normalize(0, _scale_top(values, None, 1e-6)))
    _colour_bar(axes, heat, f"Standard uncertainty of {of} ({unit})".removesuffix(" ()"), [])
    axes.set_title(_largest_text(values, unit))


def _quality(axes: Axes, shown: ShownField, marks: Marks) -> None:
    quality = shown.field.quality
    _colour_bar(axes, _heat(axes, shown, quality, "cividis", Normalize(0, 1)), "Correlation", [])
    axes.set_title(f"Down to {np.nanmin(quality):.2f}" if np.isfinite(quality).any() else NOTHING)


def _overlap(axes: Axes, shown: ShownField, marks: Marks) -> None:
    overlap = shown.field.overlap
    heat = _heat(axes, shown, overlap, "cividis", Normalize(0, _scale_top(overlap, None, 1)))
    _colour_bar(axes, heat, "Overlap (cell sides)", [])
    axes.set_title(f"{np.isfinite(overlap).sum():,} of {overlap.size:,} cells had their own search")


def _failed(axes: Axes, shown: ShownField, marks: Marks) -> None:
    on_part = shown.field.on_part.sum()
    axes.set_title(f"{on_part - shown.field.valid.sum():,} of {on_part:,} cells have no vector")


MAPS: dict[str, Callable[[Axes, ShownField, Marks], None]] = {
    "arrows": _arrows,
    "displacement": _displacement,
    "strain": _strain,
    "failed": _failed,
    "overlap": _overlap,
    "dx": partial(_vector_component, "dx", "right"),
    "dy": partial(_vector_component, "dy", "down"),
    **{f"strain-{name}": partial(_strain_component, name) for name in ("xx", "yy", "xy")},
    "sigma": _sigma,
    "strain-sigma": _strain_sigma,
    "quality": _quality,
}


def _backdrop(axes: Axes, shown: ShownField, reference: Image | None) -> None:
    """The reference, so pale that what is drawn on it stands out."""
    if reference is not None:
        pixels = shrunk_to_bytes(reference, round(axes.bbox.width))
        axes.imshow(pixels, "gray", vmin=-650, vmax=190, extent=shown.extent(*reference.shape))


def _heat(axes: Axes, shown: ShownField, values: Doubles, colours: str, norm: Normalize) -> ScalarMappable:
    """Cells with no value are hatched, so that they never read as zero."""
    axes.patch.set(facecolor=canvas.PALE, edgecolor=canvas.GREY, hatch="////")
    return axes.imshow(values, colours, norm, extent=shown.grid_extent, interpolation="nearest")


def _length_heat(axes: Axes, shown: ShownField, marks: Marks) -> ScalarMappable:
    norm = Normalize(0, _top_length(shown, marks))
    return _heat(axes, shown, shown.length_px * shown.per_px, "viridis", norm)


def _fit(axes: Axes, shown: ShownField) -> None:
    left, right, bottom, top = shown.frame_extent
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")


def _colour_bar(axes: Axes, colours: ScalarMappable, label: str, limits: list[float]) -> None:
    label += f", limit {value_text(limits[0])}" if limits else ""
    bar = axes.figure.colorbar(colours, ax=axes, label=label, aspect=24, pad=0.03).ax
    for limit in limits:
        bar.axhline(limit, color="white", linewidth=2)
        bar.plot(0, limit, marker=CARETRIGHT, color=canvas.INK, markersize=7, clip_on=False, in_layout=False)


def _limit(limit: float | None, *factors: float) -> list[float]:
    return [] if limit is None else [limit * factor for factor in factors]


def _top_length(shown: ShownField, marks: Marks) -> float:
    return _scale_top(shown.length_px, marks.max_px, MIN_SCALE_PX) * shown.per_px


def _scale_top(values: Doubles, limit: float | None, least: float) -> float:
    return float(values.max(where=np.isfinite(values), initial=1.1 * limit if limit else least))


def _displacement_title(shown: ShownField) -> str:
    return _largest_text(shown.length_px * shown.per_px, shown.unit) + shown.rigid_note


def _largest_text(values: Doubles, unit: str) -> str:
    return f"Up to {value_text(np.nanmax(values), unit)}" if np.isfinite(values).any() else NOTHING
