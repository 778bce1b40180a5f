"""Whether enough of an area was measured for it to pass. A defect may be what destroyed a match."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Flags
from speckleqc.displacement.criteria import (
    DIRTY_CELLS,
    DIRTY_SHARE,
    EXACTLY_STILL_PX,
    MIN_VALID_SHARE,
    POOR_STILL_QUALITY,
    STILL_SIGMAS,
)
from speckleqc.displacement.field import Field, Status
from speckleqc.inspection.areas import largest_patch, largest_patch_cells
from speckleqc.recipe import DisplacementRecipe, Trust
from speckleqc.records.figure import rounded, value_text
from speckleqc.records.reasons import Reason

_CURES = {
    Status.DARK: "Check the laser and the exposure.",
    Status.SATURATED: "Look for glare, or shorten the exposure.",
    Status.NO_TEXTURE: "Check the focus, or ignore areas that show no speckle.",
    Status.AMBIGUOUS: "The pattern repeats or runs one way, so try larger cells. Or dirt covers it.",
    Status.DECORRELATED: "The surface changed, moved out of reach, or is not the one in the reference.",
    Status.VALID: "They lack neighbours that move with them. Look for a tear, or try a smaller step_px.",
}


def doubts(field: Field, failed: Flags, area: Flags, trust: Trust, zone: str | None) -> Iterator[Reason]:
    """`area` holds the cells of the whole part, or those of a zone that lie on it."""
    status = field.status
    place, failed = place_text(zone), failed & area
    total, failures, out_of_view = (
        int(np.count_nonzero(cells)) for cells in (area, failed, status[area] == Status.OUT_OF_VIEW.value)
    )
    if not total:
        message = f"No cell of {place} is measured. Check the recipe's zones and ignored areas."
        yield Reason(code="nothing_measured", zone=zone, message=message)
        return
    if (share := failures / total) > trust.max_failed_share:
        message = (
            f"{share:.1%} of the cells of {place} failed, over the {trust.max_failed_share:.1%} allowed. "
            f"{causes_text(status[failed], _ambiguity_cure(field))}"
        )
        yield Reason(
            code="failed_cells",
            zone=zone,
            value=round(share, 4),
            limit=trust.max_failed_share,
            at_px=_middle(field, failed),
            message=message,
        )
    elif (touching := round(largest_patch(failed) * field.cell_share)) > trust.max_touching_failed:
        limit = trust.max_touching_failed
        message = f"{touching} failed cells touch in {place}, over the {limit} allowed. "
        message += causes_text(status[failed], _ambiguity_cure(field))
        yield Reason(
            code="lost_patch",
            zone=zone,
            value=touching,
            limit=limit,
            unit="cells",
            message=message,
            at_px=_middle(field, failed),
        )
    elif failures + out_of_view == total:
        yield Reason(code="nothing_measured", zone=zone, message=f"No cell of {place} has a trusted vector.")
    if (share := out_of_view / total) > trust.max_out_of_view_share:
        limit_share = trust.max_out_of_view_share
        message = f"{share:.1%} of {place} left the view, over the {limit_share:.1%} allowed. Hold it still."
        yield Reason(code="out_of_view", zone=zone, value=round(share, 4), limit=limit_share, message=message)


def _middle(field: Field, cells: Flags) -> tuple[float, float]:
    """Of the largest patch of these cells."""
    patch = largest_patch_cells(cells)
    return round(float(field.x[patch].mean()), 1), round(float(field.y[patch].mean()), 1)


def no_part(status: NDArray[np.uint8]) -> Reason:
    blank = status[status != Status.MASKED]
    message = "The recipe ignores the whole frame. Shrink its ignored areas."
    if blank.size:
        message = f"The reference shows no part that fills half a cell. {causes_text(blank)}"
    return Reason(code="nothing_measured", message=message)


def spot_doubts(field: Field, recipe: DisplacementRecipe) -> Iterator[Reason]:
    """A limit on spots judges them by itself. Without one, only those that `trust` allows may pass."""
    limit_px, smallest_px = recipe.spot_limit_px, field.smallest_spot_px
    unit, per_px = ("mm", recipe.mm_per_px) if recipe.mm_per_px else ("px", 1.0)

    def size(length_px: float) -> str:
        return value_text(rounded(length_px * per_px), unit)

    for zone, limits in [(None, recipe.limits), *((each.name, each.limits) for each in recipe.zones)]:
        if (own_px := limits.spot_px(recipe.mm_per_px)) and smallest_px and smallest_px > own_px:
            message = (
                f"Only spots of {size(smallest_px)} or more would be seen, but the limit in "
                f"{place_text(zone)} is {size(own_px)}. Finer speckle and steadier light show smaller ones."
            )
            value = round(smallest_px, 1)
            yield Reason(
                code="spots_unseen", zone=zone, value=value, limit=own_px, unit="px", message=message
            )
    allowed_px = recipe.trust.max_spot_px
    spots = [spot for spot in field.spots if spot.size_px > allowed_px]
    if spots and (limit_px is None or field.valid[field.on_part].mean() < MIN_VALID_SHARE):
        x, y, size_px, *_ = spots[0]
        others = f" It is the largest of {len(spots)}." if len(spots) > 1 else ""
        message = (
            f"The motion does not explain a spot of {size(size_px)} at x {size(x)}, y {size(y)}.{others}"
        )
        yield Reason(
            code="spot",
            value=round(size_px, 1),
            limit=allowed_px,
            unit="px",
            message=message,
            figure="spot",
            at_px=(round(x, 1), round(y, 1)),
        )


def fixed_pattern_doubts(field: Field) -> Iterator[Reason]:
    valid, share = field.valid, field.window_share
    hidden = np.sum(field.status[field.on_part] == Status.AMBIGUOUS) > DIRTY_CELLS * field.on_part.sum()
    if hidden and share and share > DIRTY_SHARE:
        message = f"Up to {share:.0%} of the pattern lies in front of the part. Clean the window."
        yield Reason(code="fixed_pattern", value=round(share, 2), message=message)
    elif hidden and field.layered:
        message = (
            "A pattern stayed in place, while the surface behind it moved or changed. "
            "Clean the window, and check the part."
        )
        yield Reason(code="fixed_pattern", message=message)
    elif (
        valid.any()
        and (quality := float(np.median(field.quality[valid]))) < POOR_STILL_QUALITY
        and exactly_still(field)
    ):
        message = (
            f"The part reads exactly still, but matches its reference by only {quality:.2f}. A dirty "
            "window in front of a wrong or missing part reads the same. Check the window and the part."
        )
        yield Reason(code="fixed_pattern", value=round(quality, 2), limit=POOR_STILL_QUALITY, message=message)


def exactly_still(field: Field) -> bool:
    """Whether the mean motion of the cells that agree with most others is within its own noise of zero."""
    vectors, sigma = (field.dx + 1j * field.dy)[field.valid], field.sigma[field.valid]
    apart_px = np.abs(vectors - complex(np.median(vectors.real), np.median(vectors.imag)))
    agreeing = apart_px <= np.maximum(4 * sigma, np.median(apart_px))
    noise_px = np.sqrt(np.square(sigma[agreeing]).mean() / (agreeing.sum() * field.cell_share))
    return bool(abs(vectors[agreeing].mean()) < math.hypot(EXACTLY_STILL_PX, STILL_SIGMAS * noise_px))


def place_text(zone: str | None) -> str:
    return "the part" if zone is None else f"zone '{zone}'"


def causes_text(status: NDArray[np.uint8], ambiguity_cure: str | None = None) -> str:
    """These failed cells counted by cause, with the cure for the commonest."""
    counts = Counter(map(Status, status.tolist())).most_common()
    words = {cause: cause.name.lower().replace("_", " ") for cause in Status}
    words[Status.VALID] = "without strain"
    cure = _CURES[counts[0][0]]
    if ambiguity_cure and counts[0][0] == Status.AMBIGUOUS:
        cure = ambiguity_cure
    return f"Cells: {', '.join(f'{count} {words[cause]}' for cause, count in counts)}. {cure}"


def _ambiguity_cure(field: Field) -> str | None:
    if field.smeared:
        return "The part moved during the exposure. Shorten the exposure, or wait until the part is at rest."
    if field.layered or (field.window_share or 0) > DIRTY_SHARE:
        return "They may show only the dirt on the window."
    return coarse_text(field.needed_cell_px) if field.needed_cell_px else None


def coarse_text(needed_cell_px: int) -> str:
    return f"The cells are too small for this speckle. Raise cell_px to {needed_cell_px} or more."
