"""Cells that show nothing to track: dark, saturated or flat."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.measure.field import Status
from speckleqc.measure.jit import inner, kernel
from speckleqc.measure.motion import Doubles
from speckleqc.measure.resample import Floats

FLAT = 0.007  # deviation, as a share of full scale, below which a patch shows only noise
FAINT = 0.03  # of full scale: few steps from pixel to pixel are larger in a sensor's own pattern
DARK, BRIGHT = 0.1, 0.95  # of full scale
BLOCKS = 6  # along a cell's side; a patch is two blocks square
PARTLY_BLANK, MOSTLY_BLANK = 1 / 3, 0.6  # of a cell's pixels
UNLIT_LIKENESS = 0.05  # correlation of neighbouring pixels; speckle one pixel wide has about 0.2


def full_scale(image: NDArray[Any]) -> int:
    """The level of white. In uint16, the data may have 10 bits or more, at either end of the word."""
    if image.dtype == np.uint8:
        return 255
    bits = int(np.bitwise_or.reduce(image, axis=None))
    unused_below = (bits & -bits).bit_length() - 1
    return (1 << min(max(bits.bit_length(), 10 + unused_below), 16)) - 1


def is_unlit(image: NDArray[Any], white: int) -> bool:
    """Whether the image is dark and shows only the sensor's own pattern, which would pass for a still part.

    Light spreads over neighbouring pixels. Hot pixels and uneven black levels do not.
    """
    rows = image[:: max(len(image) // 64, 1)]
    if rows.mean() >= DARK * white:
        return False
    near, far = (np.square(rows[:, lag:] - rows[:, :-lag].astype(np.float32)).mean() for lag in (1, 4))
    return bool(near >= (1 - UNLIT_LIKENESS) * far)


def sensor_only(image: NDArray[Any], corners: NDArray[np.int64], side: int, white: int) -> NDArray[np.bool_]:
    """As `is_unlit`, for each cell of a grid at any brightness: its pattern is faint and does not spread."""
    found = np.empty((*corners.shape[:2], 2), np.float32)
    pixels = np.require(image, np.uint16, ["C", "W"])
    _survey_steps(pixels, corners.reshape(-1, 2), side, FAINT * white, found.reshape(-1, 2))
    likeness, steep_share = (cv2.medianBlur(found[..., k].copy(), 3) for k in range(2))
    chance = min(4 / side, 2 * UNLIT_LIKENESS)  # a small cell's likeness scatters more
    return np.asarray((likeness < chance) & (steep_share < 1 / 3))


def blank_parts(
    image: NDArray[Any], mask: NDArray[np.bool_], corners: NDArray[np.int64], side: int, white: int
) -> tuple[Doubles, NDArray[np.uint8]]:
    """For the square at each (top, left): the blank share of its unmasked pixels, and a Status for why."""
    found = np.empty((len(corners), 2))
    scratch = np.empty((4, BLOCKS, BLOCKS)), np.empty((3, side), np.float32)
    _survey(np.require(image, np.uint16, ["C", "W"]), mask, corners, FLAT * white, *scratch, found)
    share, level = found[:, 0], found[:, 1] / white
    cause = np.select([level < DARK, level > BRIGHT], [Status.DARK, Status.SATURATED], Status.NO_TEXTURE)
    return share, cause.astype(np.uint8)


@inner
def _sum_blocks(
    image: NDArray[np.uint16], mask: NDArray[np.bool_], top: int, left: int, columns: Floats, sums: Doubles
) -> None:
    """Each block's count of unmasked pixels, their sum and their sum of squares."""
    side = columns.shape[1]
    counts, levels, squares = columns[0], columns[1], columns[2]
    for band in range(BLOCKS):
        for i in range(side):
            counts[i] = levels[i] = squares[i] = 0
        for row in range(top + band * side // BLOCKS, top + (band + 1) * side // BLOCKS):
            line, wanted = image[row, left:], mask[row, left:]
            for i in range(side):
                level = np.float32(line[i]) * np.float32(wanted[i])
                counts[i] += np.float32(wanted[i])
                levels[i] += level
                squares[i] += level * level
        for moment in range(3):
            for block in range(BLOCKS):
                sums[moment, band, block] = 0
                for i in range(block * side // BLOCKS, (block + 1) * side // BLOCKS):
                    sums[moment, band, block] += columns[moment, i]


@inner
def _patch_sum(sums: Doubles, row: int, column: int) -> float:
    return float(
        sums[row, column] + sums[row, column + 1] + sums[row + 1, column] + sums[row + 1, column + 1]
    )


@inner
def _blank_part(sums: Doubles, flat: float) -> tuple[float, float]:
    """The share of the pixels that lie in a flat patch, and their mean level."""
    blank = sums[3]
    for row in range(BLOCKS):
        for column in range(BLOCKS):
            blank[row, column] = 0
    for row in range(BLOCKS - 1):
        for column in range(BLOCKS - 1):
            count = _patch_sum(sums[0], row, column)
            mean = _patch_sum(sums[1], row, column) / count
            if _patch_sum(sums[2], row, column) / count - mean * mean < flat * flat:
                blank[row, column] = blank[row, column + 1] = 1
                blank[row + 1, column] = blank[row + 1, column + 1] = 1
    pixels = blank_pixels = blank_level = 0.0
    for row in range(BLOCKS):
        for column in range(BLOCKS):
            pixels += sums[0, row, column]
            blank_pixels += blank[row, column] * sums[0, row, column]
            blank_level += blank[row, column] * sums[1, row, column]
    return blank_pixels / pixels, blank_level / blank_pixels


@kernel
def _survey(
    image: NDArray[np.uint16],
    mask: NDArray[np.bool_],
    corners: NDArray[np.int64],
    flat: float,
    sums: Doubles,
    columns: Floats,
    found: Doubles,
) -> None:
    for index in range(len(corners)):
        _sum_blocks(image, mask, corners[index, 0], corners[index, 1], columns, sums)
        found[index, 0], found[index, 1] = _blank_part(sums, flat)


@kernel
def _survey_steps(
    image: NDArray[np.uint16], corners: NDArray[np.int64], side: int, faint: float, found: Floats
) -> None:
    """For each cell, the correlation of neighbouring pixels, and the share of their steps over `faint`."""
    count = side - 4
    for index in range(len(corners)):
        top, left = corners[index, 0], corners[index, 1]
        near = far = steep = np.float32(0)
        for row in range(top, top + count):
            line, below, far_below = image[row, left:], image[row + 1, left:], image[row + 4, left:]
            for i in range(count):
                level = np.float32(line[i])
                across, down = np.float32(line[i + 1]) - level, np.float32(below[i]) - level
                near += across * across + down * down
                steep += np.float32(abs(across) > np.float32(faint))
                across, down = np.float32(line[i + 4]) - level, np.float32(far_below[i]) - level
                far += across * across + down * down
        found[index, 0], found[index, 1] = 1 - near / (far + 1), steep / (count * count)
