"""What a station would make of a model's readings."""

import numpy as np

from speckleqc.inspection.roughness_limits import roughness_reasons
from speckleqc.recipe import RoughnessRecipe
from speckleqc.records.reasons import verdict_of
from speckleqc.roughness.grade import Grade, Refusal
from speckleqc.training.task import Array

Reading = tuple[Grade, Refusal | None]  # the network's answer, and the screen's


def refused(readings: list[Reading]) -> Array:
    return np.array([refusal is not None for _, refusal in readings])


def verdicts(readings: list[Reading], limit_um: float) -> Array:
    """What the daemon would say of each reading, under the guard band."""
    recipe = RoughnessRecipe.model_validate({"limits": {"max_ra_um": limit_um}})
    grades = (Grade(refusal=refusal) if refusal else grade for grade, refusal in readings)
    return np.array([str(verdict_of(list(roughness_reasons(grade, recipe)))) for grade in grades])
