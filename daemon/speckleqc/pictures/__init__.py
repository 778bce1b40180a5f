"""Pictures of results, for the command line and the page alike. Matplotlib loads only when one is drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speckleqc.images import Image
    from speckleqc.records.result import Result
    from speckleqc.trends.trend import Trend

Settings = Mapping[str, Any] | None  # a recipe, as History.recipe gives it

KINDS = {
    "arrows": "Displacement vectors",
    "displacement": "Displacement",
    "strain": "Principal strain",
    "failed": "Failed cells",
    "overlap": "Search overlap",
}
COMPONENTS = ("dx", "dy", "strain-xx", "strain-yy", "strain-xy", "sigma", "strain-sigma", "quality")
ALL_KINDS = (*KINDS, *COMPONENTS)  # the page shows KINDS alone


def save_picture(
    path: Path, result: Result, reference: Image | None, kind: str = "arrows", recipe: Settings = None
) -> None:
    """Draw one of ALL_KINDS in the format of the path's suffix. The recipe adds its limits and zones."""
    from speckleqc.pictures.canvas import one_line, saved_figure
    from speckleqc.pictures.maps import draw_map

    with saved_figure(path, (8, 7)) as figure:
        figure.suptitle(f"{result.verdict}   {one_line(result.part_id or f'result {result.id}', 48)}")
        draw_map(figure, kind, result, reference, recipe)


def save_series(path: Path, trends: Sequence[Trend]) -> None:
    """Draw figures over time, against the limits that judged each part."""
    from speckleqc.pictures.canvas import saved_figure
    from speckleqc.pictures.series import draw_series

    with saved_figure(path, (10, 1.5 + 1.6 * max(len(trends), 1))) as figure:
        draw_series(figure, trends)
