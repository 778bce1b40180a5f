"""The figures of a result that lists none, such as one of version 0.1.0, from its columns and its recipe."""

from collections.abc import Mapping
from typing import Any

from speckleqc.records.figure import Figure, rounded
from speckleqc.records.result import Result
from speckleqc.records.summary import summarise

Settings = Mapping[str, Any]  # a recipe, as the history keeps it

# Each figure's column in the table of results, and the section of the recipe that gives it.
_COLUMNS = {
    "max": ("max_px", "displacement"),
    "strain": ("max_strain", "displacement"),
    "valid_share": ("valid_share", "displacement"),
    "correlation": ("correlation", "displacement"),
    "ra": ("ra_um", "roughness"),
    "roughness_class": ("roughness_class", "roughness"),
}
_QUANTITIES = {
    "displacement_limit": "max",
    "strain_limit": "strain",
    "moving_patch_limit": "moving",
    "lost_patch_limit": "lost",
}


class EarlyFigures:
    def __init__(self, recipe: Settings | None) -> None:
        recipe = recipe or {"displacement": {}, "roughness": {}}
        limits: dict[str, float] = {}
        for section in (recipe.get("displacement", {}), recipe.get("roughness", {})):
            limits |= section.get("limits", {}) if section.get("judge", True) else {}
        self._scale = recipe.get("displacement", {}).get("mm_per_px")
        lengths = [limits["max_px"] * (self._scale or 1)] if "max_px" in limits else []
        lengths += [limits["max_mm"]] if "max_mm" in limits else []
        units_and_limits = {
            "max": ("mm" if self._scale else "px", min(map(rounded, lengths), default=None), None),
            "strain": ("", limits.get("max_strain"), None),
            "valid_share": ("", None, None),
            "correlation": ("", None, None),
            "ra": ("µm", limits.get("max_ra_um"), limits.get("min_ra_um")),
            "roughness_class": ("", limits.get("max_class"), limits.get("min_class")),
        }
        self.blank = tuple(
            Figure(name=name, value=None, unit=unit, limit=limit, min_limit=min_limit)
            for name, (unit, limit, min_limit) in units_and_limits.items()
            if _COLUMNS[name][1] in recipe
        )

    def values(self, entry: object) -> list[float | None]:
        """In the order of `blank`."""
        values = [getattr(entry, _COLUMNS[figure.name][0], None) for figure in self.blank]
        if self._scale and values[0]:
            values[0] = rounded(values[0] * self._scale)
        return values


def with_figures(result: Result, recipe: Settings | None) -> Result:
    """The result as a screen shows it. A zone has only the figure that a reason gives."""
    if result.figures:
        return result
    early, scale = EarlyFigures(recipe), result.displacement and result.displacement.mm_per_px
    values = zip(early.blank, early.values(summarise(result, {})), strict=True)
    figures = {each.name: each.model_copy(update={"value": value}) for each, value in values}
    figures.pop("correlation", None)
    reasons = []
    for reason in result.reasons:
        name = {"µm": "ra", "class": "roughness_class"}.get(reason.unit or "")
        if reason.code in _QUANTITIES and reason.value is not None and reason.limit is not None:
            name = ".".join(filter(None, (reason.zone, _QUANTITIES[reason.code])))
            unit, factor = ("mm", scale) if scale and reason.unit == "px" else (reason.unit or "", 1)
            value, limit = rounded(reason.value * factor), rounded(reason.limit * factor)
            figures[name] = Figure(name=name, value=value, unit=unit, limit=limit)
        reasons.append(reason.model_copy(update={"figure": name}))
    return result.model_copy(update={"figures": list(figures.values()), "reasons": reasons})
