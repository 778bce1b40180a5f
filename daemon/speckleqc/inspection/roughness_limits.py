"""A roughness grade against a recipe's limits."""

import math
from collections.abc import Iterator

from speckleqc.recipe import RoughnessRecipe
from speckleqc.records.figure import value_text
from speckleqc.records.reasons import Reason
from speckleqc.roughness.grade import Grade

CLASS_CONFIDENCE = 0.95  # as sure as one end of the 90% interval is
_FIGURES = {"µm": "ra", "class": "roughness_class"}  # by unit
_BEYOND = {1: "over", -1: "under"}


def roughness_reasons(grade: Grade, recipe: RoughnessRecipe) -> Iterator[Reason]:
    for reason in _reasons(grade, recipe):
        yield reason.model_copy(update={"figure": _FIGURES.get(reason.unit or "")})


def _reasons(grade: Grade, recipe: RoughnessRecipe) -> Iterator[Reason]:
    if grade.refusal:
        yield Reason.model_validate(
            {"code": f"roughness_{grade.refusal.code}", "message": grade.refusal.message}
        )
        return
    if grade.saturated:
        message = "Ra is at an end of what the model can answer. Retrain it with specimens like this one."
        yield Reason(code="roughness_range", message=message, value=grade.ra_um, unit="µm")
    limits = recipe.limits
    for side, ra_limit, class_limit in (
        (1, limits.max_ra_um, limits.max_class),
        (-1, limits.min_ra_um, limits.min_class),
    ):
        if ra_limit is not None:
            yield from _ra_reasons(grade, ra_limit, side, recipe.guard_band)
        if class_limit is not None:
            yield from _class_reasons(grade, class_limit, side, recipe.guard_band)


def _ra_reasons(grade: Grade, limit: float, side: int, guard_band: bool) -> Iterator[Reason]:
    """`side` is 1 for an upper limit and -1 for a lower one."""
    ra_um, interval_um = grade.ra_um, grade.interval_um
    if ra_um is None or interval_um is None or not all(map(math.isfinite, (ra_um, *interval_um))):
        yield Reason(code="roughness_range", message="The model gives no Ra. Limit the class instead.")
    elif guard_band and len({side * (end - limit) > 0 for end in interval_um}) > 1:
        message = (
            f"Ra is {value_text(round(ra_um, 3))} µm, but its interval, "
            f"{interval_um[0]:.3g} to {interval_um[1]:.3g} µm, "
            f"crosses the limit of {limit:g} µm. Measure this part with a stylus."
        )
        yield Reason(
            code="roughness_uncertain", message=message, value=round(ra_um, 3), limit=limit, unit="µm"
        )
    elif side * (ra_um - limit) > 0:
        message = f"Ra of {value_text(round(ra_um, 3))} µm is {_BEYOND[side]} the limit of {limit:g} µm."
        yield Reason(code="roughness_limit", message=message, value=round(ra_um, 3), limit=limit, unit="µm")


def _class_reasons(grade: Grade, limit: int, side: int, guard_band: bool) -> Iterator[Reason]:
    found = grade.roughness_class
    inside = sum(p for number, p in enumerate(grade.probabilities or (), 1) if side * (number - limit) <= 0)
    if found is None or (guard_band and not max(inside, 1 - inside) >= CLASS_CONFIDENCE):
        message = (
            f"Roughness is class {found}, but the chance that it is within the limit of class {limit} "
            f"is {inside:.0%}. Measure this part with a stylus."
        )
        yield Reason(code="roughness_uncertain", message=message, value=found, limit=limit, unit="class")
    elif side * (found - limit) > 0:
        message = f"Roughness class {found} is {_BEYOND[side]} the limit of class {limit}."
        yield Reason(code="roughness_limit", message=message, value=found, limit=limit, unit="class")
