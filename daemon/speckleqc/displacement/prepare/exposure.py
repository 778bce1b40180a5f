"""Places that show nothing to track: dark, saturated or flat. Each is judged by the pixels around it."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Floats
from speckleqc.compute.jit import kernel, unsigned
from speckleqc.displacement.blocks import BLOCK_PX, block_shape, majority, sums_in_squares
from speckleqc.displacement.criteria import (
    BRIGHT_LEVEL,
    CLEAR_DETAIL,
    DARK_LEVEL,
    FAINT_STEP,
    FLAT_DETAIL,
    MIN_CONTRAST,
    MIN_SPREAD,
)
from speckleqc.displacement.field import Status

Causes = NDArray[np.uint8]  # each a Status

SAMPLE_ROWS = 64


def full_scale(image: NDArray[Any]) -> int:
    """The level of white. In uint16, the data may have 10 bits or more, at either end of the word.

    It follows the pixels that show a pattern, so that neither a lamp nor a stuck pixel can raise it.
    """
    if image.dtype == np.uint8:
        return 255
    rows = image[:: max(len(image) // SAMPLE_ROWS, 1)]
    lower, upper = np.minimum(rows[:, 4:], rows[:, :-4]), np.maximum(rows[:, 4:], rows[:, :-4])
    patterned = lower[(lower < 0.9 * upper) & (lower > 0.1 * upper)]
    levels = patterned if patterned.size > 0.01 * lower.size else lower
    top = int(np.quantile(levels, 0.999, method="lower"))
    bits = int(np.bitwise_or.reduce(levels, axis=None))
    unused_below = (bits & -bits).bit_length() - 1
    return (1 << min(max(top.bit_length(), 10 + unused_below), 16)) - 1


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
    rows, columns = block_shape(image.shape)
    padding = 0, rows * BLOCK_PX - image.shape[0], 0, columns * BLOCK_PX - image.shape[1]
    pixels = cv2.copyMakeBorder(image, *padding, cv2.BORDER_REFLECT_101)
    half, sums = np.empty((2 * rows, 2 * columns), np.float32), np.zeros((3, rows, columns), np.float32)
    _survey_pixels(pixels, FAINT_STEP * white, half, sums[0], sums[1])
    span = max(5, round(0.7 * speckle_px)) | 1
    around: NDArray[Any] = cv2.blur(half, (span, span))
    _survey_detail(half, around, sums[2])
    sums[::2] /= white**2
    noise, steep_share, detail = sums
    level = around[::2, ::2] / white
    # Weak detail counts where it stands well clear of the noise, as on a part in dim light.
    clear = (
        (detail > (0.45 * FLAT_DETAIL) ** 2)
        & (cv2.blur(detail - CLEAR_DETAIL * noise, (3, 3)) > 0)
        & (detail > (MIN_CONTRAST * level) ** 2)
    )
    flat = majority((detail < FLAT_DETAIL**2) & ~clear, span)
    faint = majority((steep_share < 1 / 3) | (level < DARK_LEVEL), 7)
    bare = faint & majority(cv2.blur(detail - MIN_SPREAD * noise, (5, 5)) < 0, 9)
    return Survey(_causes(level) * (flat | bare), level, detail, noise * faint, span, half, white)


def _causes(level: Floats) -> Causes:
    causes = np.full(level.shape, Status.NO_TEXTURE, np.uint8)
    causes[level < DARK_LEVEL], causes[level > BRIGHT_LEVEL] = Status.DARK, Status.SATURATED
    return causes


def blank_cells(blank: Causes, corners: NDArray[np.int64], side: int) -> tuple[Doubles, Causes]:
    """For the square at each (top, left): the share of it that is blank, and the commonest reason."""
    causes = np.array([Status.NO_TEXTURE, Status.DARK, Status.SATURATED], np.uint8)
    starts, ends = ((edges + BLOCK_PX // 2) // BLOCK_PX for edges in (corners, corners + side))
    counts = np.array([sums_in_squares(blank == cause, starts, ends) for cause in causes])
    return counts.sum(axis=0) / (ends - starts).prod(axis=-1), causes[counts.argmax(axis=0)]


@kernel
def _survey_pixels(pixels: NDArray[Any], faint: float, half: Floats, noise: Floats, steep: Floats) -> None:
    """The mean of each square of four pixels; for each block, its noise and its share of steep steps."""
    quarter = np.float32(0.25)
    for row in range(half.shape[0]):
        upper, lower, means = pixels[2 * row], pixels[2 * row + 1], half[row]
        noises, steeps = noise[row // 2], steep[row // 2]
        for block in range(noise.shape[1]):
            for side in range(2):
                at = unsigned(4 * block + 2 * side)
                a, b = np.float32(upper[at]), np.float32(upper[at + unsigned(1)])
                c, d = np.float32(lower[at]), np.float32(lower[at + unsigned(1)])
                means[unsigned(2 * block + side)] = quarter * (a + b + c + d)
                noises[block] += quarter * (quarter * (a - b - c + d)) ** 2
                steeps[block] += quarter * np.float32(abs(a - d) > np.float32(faint))


@kernel
def _survey_detail(half: Floats, around: Floats, detail: Floats) -> None:
    """Take the local mean out of `half`, and sum its squares."""
    for row in range(half.shape[0]):
        means, wider, details = half[row], around[row], detail[row // 2]
        for block in range(detail.shape[1]):
            for side in range(2):
                at = unsigned(2 * block + side)
                means[at] -= wider[at]
                details[block] += np.float32(0.25) * means[at] ** 2
