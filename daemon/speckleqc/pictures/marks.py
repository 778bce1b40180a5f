"""What a picture shows beside the field: limits, zones, and what the part was rejected for."""

from dataclasses import dataclass

from speckleqc.pictures import Settings
from speckleqc.recipe import Area
from speckleqc.records.early_figures import with_figures
from speckleqc.records.figure import Figure
from speckleqc.records.reasons import Reason
from speckleqc.records.result import Result

Outlines = dict[str, list[list[tuple[float, float]]]]  # by name: polygons, a line or a point, in px


@dataclass(frozen=True)
class Marks:
    """Each limit is the one that the part broke, and otherwise the whole part's."""

    max_px: float | None
    max_strain: float | None
    faults: list[Figure]  # the worst first
    reasons: list[Reason]
    outlines: Outlines

    @classmethod
    def of(cls, result: Result, recipe: Settings) -> "Marks":
        result = with_figures(result, recipe)
        faults = [each for each in result.faulty_figures if each.name not in ("ra", "roughness_class")]
        figures = [*faults, *(each for each in result.figures if "." not in each.name)]

        def limit(*quantities: str) -> float | None:
            return next((each.limit for each in figures if each.name.rpartition(".")[2] in quantities), None)

        length, scale = limit("max", "displacement"), result.displacement and result.displacement.mm_per_px
        return cls(
            length and length / (scale or 1),
            limit("strain"),
            faults,
            result.reasons,
            outlines(result, recipe),
        )

    def headline(self, kind: str) -> str | None:
        """The figure that the part was rejected for, if this kind of picture shows it."""
        for figure in self.faults:
            if kind in _kinds(figure.name):
                name = figure.name if len(figure.name) <= 24 else f"{figure.name[:11]}…{figure.name[-12:]}"
                return f"{name} {figure.text}\n{figure.nearer_limit_text}".strip()
        return None

    def reasons_in(self, kind: str) -> list[Reason]:
        return [reason for reason in self.reasons if reason.figure and kind in _kinds(reason.figure)]


def _kinds(figure_name: str) -> tuple[str, ...]:
    """The pictures that show this figure."""
    quantity = figure_name.rpartition(".")[2]
    return {"strain": ("strain",), "lost": ("arrows", "failed")}.get(quantity, ("arrows", "displacement"))


def outlines(result: Result, recipe: Settings) -> Outlines:
    """A result of version 0.1.0 holds none, so they then come from its recipe."""
    if result.displacement and result.displacement.outlines:
        return {
            name: [list(each) for each in shapes] for name, shapes in result.displacement.outlines.items()
        }
    section = (recipe or {}).get("displacement", {})
    return {
        zone["name"]: [Area.model_construct(**zone).outline_px(section.get("mm_per_px"))]
        for zone in section.get("zones", [])
        if "image" not in zone
    }
