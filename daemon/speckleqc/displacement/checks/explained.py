"""How far the cells' motions explain the image, pixel by pixel."""

from typing import NamedTuple

import cv2
import numpy as np

from speckleqc.compute.arrays import Doubles, Flags, quantile
from speckleqc.displacement.blocks import grown
from speckleqc.displacement.checks.residual import Leftover
from speckleqc.displacement.criteria import (
    BENT_PX,
    CLEARED_MISMATCH,
    RIM_PX,
    SLACK_PX,
    UNEVEN_FACTOR,
    UNEVEN_PX,
    UNEVEN_SHARE,
)
from speckleqc.displacement.field import Spot, Status, among
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.prepare.exposure import Causes
from speckleqc.displacement.prepare.reference import PreparedReference
from speckleqc.displacement.search.matches import Matches
from speckleqc.displacement.search.propagation import WORST_MISMATCH


class Explained(NamedTuple):
    motions: Doubles  # for each cell: its own Motion, or that of the nearest valid cell
    excused: Flags  # cells that need no vector: off the part, at its rim, or out of view
    checked: Flags  # for each block
    spotted: Flags  # likewise
    spots: list[Spot]
    smallest_spot_px: float | None
    uneven_px: Doubles  # for each cell: the uncertainty that comes of a peak or a small slip in it


def explain(reference: PreparedReference, matches: Matches, status: Causes, every_block: bool) -> Explained:
    """Without `every_block`, cells whose fit has already explained each pixel are not compared again."""
    grid, valid = reference.grid, np.equal(status, Status.VALID)
    # The outline can hide a cell's pattern. Its pixels are still checked, by the motion next to it.
    rim = reference.on_rim & grown(valid, -(-RIM_PX // grid.cell_px))
    rim &= among(status, Status.AMBIGUOUS, Status.DECORRELATED)
    excused = ~reference.on_part | rim | (status == Status.OUT_OF_VIEW)
    motions = np.where(valid[..., None], matches.cells[..., :6], np.nan)
    if not valid.any():
        none = np.zeros_like(reference.residual.part_blocks)
        return Explained(motions, excused, none, none, [], None, np.zeros(grid.shape))
    _tie_gradients(motions, grid)
    bent = np.linalg.norm(motions - matches.cells[..., :6], axis=-1) * grid.cell_px > BENT_PX
    if not valid.all():
        motions[~valid] = matches.borrowed(valid, ~valid)
    wanted = reference.touches_part
    if not every_block:
        untied = np.equal(motions, matches.cells[..., :6]).all(axis=-1)
        # The same shift gives less mismatch in coarser speckle, and in a larger block.
        room = np.minimum(10 / reference.speckle_areas, 1) * min(50 / grid.cell_px, 1) ** 2
        wanted = wanted & ~(valid & untied & (matches.cells[..., WORST_MISMATCH] < CLEARED_MISMATCH * room))
    on_part = np.where(wanted[..., None], motions, np.nan)
    left = reference.residual.leftover(matches.pair.image, on_part)
    found = reference.spot_finder.find(left, valid, bent)
    return Explained(motions, excused, left.checked, *found, _uneven_px(left, valid, wanted))


def _uneven_px(left: Leftover, valid: Flags, compared: Flags) -> Doubles:
    """From the largest shift that is left over in each cell, as far as that is beyond the noise around."""
    means_px, largest_px = left.mean_shift_px, left.largest_shift_px
    typical_px = quantile(means_px[valid & ((means_px > 0) | ~compared)], 0.5)
    noise_px = cv2.medianBlur(np.where(valid & (means_px > 0), means_px, typical_px).astype(np.float32), 5)
    beyond_px = np.minimum(largest_px - UNEVEN_FACTOR * noise_px, UNEVEN_SHARE * largest_px)
    return np.where(largest_px > UNEVEN_PX, np.maximum(beyond_px, 0.0), 0.0)


def _tie_gradients(motions: Doubles, grid: Grid) -> None:
    """Keep each cell's gradient near the slopes to its neighbours.

    A cell's own gradient could explain a blister that none of the vectors shows.
    """
    for term, centres in enumerate((grid.x, grid.y)):
        turned, centres = motions.swapaxes(0, 1 - term), centres.swapaxes(0, 1 - term)
        slopes = np.full((len(turned) + 1, turned.shape[1], 2), np.nan)
        slopes[1:-1] = np.diff(turned[..., :2], axis=0) / np.diff(centres, axis=0)[..., None]
        least, most = np.fmin(slopes[:-1], slopes[1:]), np.fmax(slopes[:-1], slopes[1:])
        slack, own = SLACK_PX / grid.cell_px, turned[..., 2 + term :: 2]
        own[:] = np.fmin(np.fmax(own, np.minimum(least - slack, 0)), np.maximum(most + slack, 0))
