"""Finding cells that moved during the exposure, and so match anywhere along the smear."""

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import kernel
from speckleqc.compute.lanes import LANES, broadcast, counted_from, prefetch, total
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.criteria import MIN_EVENNESS, SMEARED_SHARE
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.patches import diagonal_steps


def smeared(reference: Floats, image: Floats, grid: Grid, motions: Doubles, suspect: Flags) -> Flags:
    """Those of the suspect cells around which the image has lost the reference's detail in one direction."""
    corners, motions = grid.corners[suspect], motions[suspect]
    moved = (corners + motions[:, 1::-1].round().astype(np.int64)).clip(
        0, np.subtract(image.shape, grid.cell_px)
    )
    deformation = np.eye(2) + motions[:, 2:].reshape(-1, 2, 2)
    before, after = parallel_map(
        lambda each: _tensors(*each, grid.cell_px), ((reference, corners), (image, moved))
    )
    after = deformation.swapaxes(1, 2) @ after @ deformation
    # Pooled with the suspect neighbours, as one small cell's slopes are uneven by chance.
    pooled = np.zeros((*grid.shape, 8))
    pooled[suspect] = np.concatenate([before.reshape(-1, 4), after.reshape(-1, 4)], axis=1)
    a, b, _, c, d, e, _, f = cv2.blur(pooled, (3, 3))[suspect].T
    # For the two ratios of the energies, 4 x product / sum squared.
    roundness = 4 * (a * c - b * b) * (d * f - e * e) / ((a * f + c * d - 2 * b * e) ** 2 + 1e-30)
    found = np.zeros(grid.shape, bool)
    found[suspect] = roundness < 4 * MIN_EVENNESS / (1 + MIN_EVENNESS) ** 2
    return found & (cv2.blur(found.astype(np.float32), (3, 3)) > SMEARED_SHARE)


def _tensors(image: Floats, corners: NDArray[np.int64], side: int) -> Doubles:
    found = np.empty((len(corners), 2, 2))
    _sum_slopes(image, corners, side, found)
    return found


@kernel
def _sum_slopes(image: Floats, corners: NDArray[np.int64], side: int, found: Doubles) -> None:
    """Each square's structure tensor, scaled so that every square weighs alike."""
    width = image.shape[1]
    for index in range(len(corners)):
        top, left = corners[index, 0], corners[index, 1]
        falls = rises = both = broadcast(0)
        for start in range(0, side - 1, LANES):
            column = min(start, side - 1 - LANES)  # the last lanes end with the square, and may repeat some
            new = start <= counted_from(column)
            for row in range(top, top + side - 1, max(side // 12, 2)):
                at = row * width + left + column
                prefetch(image, at + 2 * side)  # for the next cells
                prefetch(image, at + 2 * side + width)
                falling, rising = diagonal_steps(image, at, width)
                falling, rising = new * falling, new * rising
                falls += falling * falling
                rises += rising * rising
                both += falling * rising
        xx, yy = total(falls + rises + 2 * both) + 1e-12, total(falls + rises - 2 * both) + 1e-12
        xy = total(falls - rises)
        found[index, 0, 0], found[index, 1, 1] = xx / (xx + yy), yy / (xx + yy)
        found[index, 0, 1] = found[index, 1, 0] = xy / (xx + yy)
