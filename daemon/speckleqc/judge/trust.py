"""Whether enough of an area was measured for it to pass. A defect may be what destroyed a match."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from speckleqc.judge.areas import Flags, largest_patch
from speckleqc.measure.field import Status
from speckleqc.recipe import Trust
from speckleqc.records.reasons import Reason

_CURES = {
    Status.DARK: "Check the laser and the exposure.",
    Status.SATURATED: "Look for glare, or shorten the exposure.",
    Status.NO_TEXTURE: "Check the focus, or ignore areas that show no speckle.",
    Status.AMBIGUOUS: "The pattern repeats or runs one way; try larger cells.",
    Status.DECORRELATED: "The surface changed, moved out of reach, or is not the one in the reference.",
    Status.VALID: "They have too few neighbours that move with them; look for a tear.",
}


def doubts(
    status: NDArray[np.uint8], failed: Flags, area: Flags, trust: Trust, zone: str | None
) -> Iterator[Reason]:
    """`area` holds the unmasked cells of the whole part, or of a zone."""
    place, total = place_text(zone), int(area.sum())
    failed = failed & area
    out_of_view = int((area & (status == Status.OUT_OF_VIEW)).sum())
    if not total:
        message = f"No cell of {place} is measured. Check the recipe's zones and ignored areas."
        yield Reason(code="nothing_measured", zone=zone, message=message)
        return
    if (share := int(failed.sum()) / total) > trust.max_failed_share:
        message = (
            f"{share:.1%} of the cells of {place} failed, over the {trust.max_failed_share:.1%} allowed. "
            f"{causes_text(status[failed])}"
        )
        yield Reason(
            code="failed_cells",
            zone=zone,
            value=round(share, 4),
            limit=trust.max_failed_share,
            message=message,
        )
    elif (touching := largest_patch(failed)) > trust.max_touching_failed:
        limit = trust.max_touching_failed
        message = f"{touching} failed cells touch in {place}, over the {limit} allowed. "
        message += causes_text(status[failed])
        yield Reason(code="lost_patch", zone=zone, value=touching, limit=limit, unit="cells", message=message)
    elif failed.sum() + out_of_view == total:
        yield Reason(code="nothing_measured", zone=zone, message=f"No cell of {place} has a trusted vector.")
    if (share := out_of_view / total) > trust.max_out_of_view_share:
        limit_share = trust.max_out_of_view_share
        message = f"{share:.1%} of {place} left the view, over the {limit_share:.1%} allowed. Hold it still."
        yield Reason(code="out_of_view", zone=zone, value=round(share, 4), limit=limit_share, message=message)


def place_text(zone: str | None) -> str:
    return "the part" if zone is None else f"zone '{zone}'"


def causes_text(status: NDArray[np.uint8]) -> str:
    """These failed cells counted by cause, with the cure for the commonest."""
    counts = Counter(map(Status, status.tolist())).most_common()
    words = {cause: cause.name.lower().replace("_", " ") for cause in Status}
    words[Status.VALID] = "without strain"
    return f"Cells: {', '.join(f'{count} {words[cause]}' for cause, count in counts)}. {_CURES[counts[0][0]]}"
