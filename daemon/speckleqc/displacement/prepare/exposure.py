"""Places that show nothing to track: dark, saturated or flat. Each is judged by the pixels around it."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import kernel
from speckleqc.compute.pool import side_by_side
from speckleqc.displacement.blocks import BLOCK_PX, majority
from speckleqc.displacement.criteria import (
    BRIGHT_LEVEL,
    CLEAR_DETAIL,
    DARK_LEVEL,
    FLAT_DETAIL,
    MIN_CONTRAST,
    MIN_SPREAD,
)
from speckleqc.displacement.field import Status
from speckleqc.displacement.prepare.block_statistics import block_statistics

Causes = NDArray[np.uint8]  # each a Status


class Survey(NamedTuple):
    """Maps with a value for each block. Levels are shares of full scale."""

    blank: Causes  # VALID if most blocks around show a pattern, or else the Status that says why not
    level: Floats
    detail: Floats  # a variance
    noise: Floats  # the part of it that may be the sensor's, where the pattern is faint
    span: int  # blocks along the side of the square that votes
    fine: Floats  # the image at half its resolution, less its local mean
    white: int  # the unit of `fine`


def survey(image: NDArray[Any], white: int, speckle_px: float = 0) -> Survey:
    """Light spreads over neighbouring pixels. Noise, hot pixels and uneven black levels do not."""
    span = max(5, round(0.7 * speckle_px)) | 1
    fine, (level, detail, noise, steep_share) = block_statistics(image, white, span)

    def flat() -> Flags:
        weak = detail < FLAT_DETAIL**2
        if not (found := majority(weak, span)).any():
            return found
        # Weak detail counts where it stands well clear of the noise, as on a part in dim light.
        clear = cv2.blur(detail - CLEAR_DETAIL * noise, (3, 3)) > 0
        clear &= (detail > (0.45 * FLAT_DETAIL) ** 2) & (detail > (MIN_CONTRAST * level) ** 2)
        return majority(weak & ~clear, span)

    def faint_and_bare() -> tuple[Flags, Flags]:
        faint = majority((steep_share < 1 / 3) | (level < DARK_LEVEL), 7)
        return faint, faint & majority(cv2.blur(detail - MIN_SPREAD * noise, (5, 5)) < 0, 9)

    is_flat, (faint, bare) = side_by_side(flat, faint_and_bare)
    return Survey(_causes(level) * (is_flat | bare), level, detail, noise * faint, span, fine, white)


def _causes(level: Floats) -> Causes:
    dark, bright = level < DARK_LEVEL, level > BRIGHT_LEVEL
    between = ~(dark | bright) * np.uint8(Status.NO_TEXTURE)
    return np.asarray(between + dark * np.uint8(Status.DARK) + bright * np.uint8(Status.SATURATED))


def blank_cells(blank: Causes, corners: NDArray[np.int64], side: int) -> tuple[Doubles, Causes]:
    """For the square at each (top, left): the share of it that is blank, and the commonest reason."""
    causes = np.array([Status.NO_TEXTURE, Status.DARK, Status.SATURATED], np.uint8)
    starts, ends = ((edges.reshape(-1, 2) + BLOCK_PX // 2) // BLOCK_PX for edges in (corners, corners + side))
    counts = np.zeros((len(starts), causes.size), np.int64)
    _count_in_squares(blank, causes, starts, ends, counts)
    shares = counts.sum(axis=1) / (ends - starts).prod(axis=1)
    return shares.reshape(corners.shape[:-1]), causes[counts.argmax(axis=1)].reshape(corners.shape[:-1])


@kernel
def _count_in_squares(
    blank: Causes,
    causes: Causes,
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> None:
    for square in range(len(starts)):
        for row in range(starts[square, 0], ends[square, 0]):
            for found in blank[row, starts[square, 1] : ends[square, 1]]:
                if found:
                    for index in range(causes.size):
                        counts[square, index] += found == causes[index]
