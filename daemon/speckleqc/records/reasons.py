"""Why a part did not pass. The verdict follows from the reasons alone."""

from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import Field

from speckleqc.records import Record, Verdict

Breach = Literal[
    "displacement_limit",
    "strain_limit",
    "moving_patch_limit",
    "lost_patch_limit",
    "spot_limit",
    "roughness_limit",
]
# The doubts that come of judging a measurement. A replay judges these anew.
JudgedDoubt = Literal[
    "failed_cells",
    "lost_patch",
    "spot",
    "spots_unseen",
    "fixed_pattern",
    "uncertain",
    "unmeasured",
    "out_of_view",
    "nothing_measured",
    "no_rigid_motion",
    "roughness_uncertain",
    "roughness_range",
    "roughness_size",
    "roughness_dark",
    "roughness_saturated",
    "roughness_blurred",
    "roughness_hazy",
    "roughness_patchy",
    "roughness_unfamiliar",
    "collecting",
]
Doubt = Literal[
    JudgedDoubt,
    "changed_spot",
    "check_specimen",
    "setup",
    "no_recipe",
    "no_reference",
    "reference_taken",
    "reference_refused",
    "reference_expired",
    "reference_damaged",
    "reference_mismatch",
    "camera_fault",
    "overrun",
    "interrupted",
    "internal_error",
]


class Reason(Record):
    code: Breach | Doubt
    """A code that ends in _limit makes the part FAIL; any other makes it INVALID."""
    message: str
    zone: str | None = None
    """The zone, point or extensometer. Null for the whole part."""
    value: float | None = None
    limit: float | None = None
    unit: str | None = None
    """Of value and limit. It is the unit in which the recipe gives the limit."""
    figure: str | None = None
    """The name of the figure that this is about."""
    at_px: tuple[float, float] | None = None
    """Where in the reference the figure is at its worst."""
    cells: list[int] = Field(default_factory=list)
    """The cells that are over the limit, as positions in the per-cell lists."""


def verdict_of(reasons: Sequence[Reason]) -> Verdict:
    if any(reason.code in get_args(Breach) for reason in reasons):
        return "FAIL"
    return "INVALID" if reasons else "PASS"
