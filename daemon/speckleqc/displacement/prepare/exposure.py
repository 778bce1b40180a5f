"""Places that show nothing to track: dark, saturated or flat. Each is judged by the pixels around it."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import inner, kernel
from speckleqc.compute.lanes import LANES, Lanes, absolute, broadcast, evens, load, odds, store
from speckleqc.compute.pool import parallel_map, side_by_side
from speckleqc.displacement.blocks import BLOCK_PX, block_shape, majority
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
from speckleqc.displacement.patches import halve, pair_totals

Causes = NDArray[np.uint8]  # each a Status

SAMPLE_ROWS = 64
STRIP_BLOCKS = 48  # rows that a thread takes at once, whose temporary arrays stay in its cache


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
    span = max(5, round(0.7 * speckle_px)) | 1
    width = max(columns, LANES)  # the kernels need so many blocks, so a narrower frame is mirrored
    fine, maps = np.empty((2 * rows, 2 * width), np.float32), np.empty((4, rows, width), np.float32)

    def survey_strip(top: int) -> None:
        bottom = min(top + STRIP_BLOCKS, rows)
        first, end = max(top - span // 4 - 1, 0), min(bottom + span // 4 + 1, rows)
        pixels = image[BLOCK_PX * first : BLOCK_PX * end]
        padding = 0, -len(pixels) % BLOCK_PX, 0, BLOCK_PX * width - image.shape[1]
        if any(padding):
            pixels = cv2.copyMakeBorder(pixels, *padding, cv2.BORDER_REFLECT_101)
        half = np.empty((2 * (end - first), 2 * width), np.float32)
        _halve_rows(pixels, half)
        around = np.asarray(cv2.sepFilter2D(half, -1, *np.full((2, span), 1 / span)), np.float32)
        _survey_blocks(pixels, half, around, white, top - first, top, bottom, fine, maps)

    parallel_map(survey_strip, range(0, rows, STRIP_BLOCKS))
    level, detail, noise, steep_share = maps[..., :columns]

    def flat() -> Flags:
        # Weak detail counts where it stands well clear of the noise, as on a part in dim light.
        clear = cv2.blur(detail - CLEAR_DETAIL * noise, (3, 3)) > 0
        clear &= (detail > (0.45 * FLAT_DETAIL) ** 2) & (detail > (MIN_CONTRAST * level) ** 2)
        return majority((detail < FLAT_DETAIL**2) & ~clear, span)

    def faint_and_bare() -> tuple[Flags, Flags]:
        faint = majority((steep_share < 1 / 3) | (level < DARK_LEVEL), 7)
        return faint, faint & majority(cv2.blur(detail - MIN_SPREAD * noise, (5, 5)) < 0, 9)

    is_flat, (faint, bare) = side_by_side(flat, faint_and_bare)
    return Survey(
        _causes(level) * (is_flat | bare), level, detail, noise * faint, span, fine[:, : 2 * columns], white
    )


def _causes(level: Floats) -> Causes:
    causes = np.full(level.shape, Status.NO_TEXTURE, np.uint8)
    causes[level < DARK_LEVEL], causes[level > BRIGHT_LEVEL] = Status.DARK, Status.SATURATED
    return causes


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


@kernel
def _halve_rows(pixels: NDArray[Any], half: Floats) -> None:
    for row in range(len(half)):
        halve(pixels[2 * row], pixels[2 * row + 1], half[row])


@inner
def _steps(upper: NDArray[Any], lower: NDArray[Any], at: int, faint: float) -> tuple[Lanes, Lanes]:
    """For eight squares of four pixels: the noise's variance, and whether the step across each is steep."""
    above, below = (load(upper, at), load(upper, at + LANES)), (load(lower, at), load(lower, at + LANES))
    a, b, c, d = (
        evens(above[0], above[1]),
        odds(above[0], above[1]),
        evens(below[0], below[1]),
        odds(below[0], below[1]),
    )
    twist = 0.25 * (a - b - c + d)
    return twist * twist, 1 - (absolute(a - d) <= faint)


@kernel
def _survey_blocks(
    pixels: NDArray[Any],
    half: Floats,
    around: Floats,
    white: int,
    skipped: int,
    top: int,
    bottom: int,
    fine: Floats,
    maps: Floats,
) -> None:
    """Rows `top` to `bottom` of the level, detail, noise and share of steep steps, and those of `fine`."""
    width, unit = maps.shape[2], 0.25 / white**2
    for row in range(top, bottom):
        own = 2 * (row - top + skipped)
        for start in range(0, width, LANES):
            at = min(start, width - LANES)
            detail = noise = steep = broadcast(0)
            for line in range(2):
                means, wider, upper, lower = (
                    half[own + line],
                    around[own + line],
                    pixels[2 * (own + line)],
                    pixels[2 * (own + line) + 1],
                )
                left, right = (
                    load(means, 2 * at) - load(wider, 2 * at),
                    load(means, 2 * at + LANES) - load(wider, 2 * at + LANES),
                )
                store(fine[2 * row + line], 2 * at, left)
                store(fine[2 * row + line], 2 * at + LANES, right)
                detail += pair_totals(left * left, right * right)
                first, second = (
                    _steps(upper, lower, 4 * at, FAINT_STEP * white),
                    _steps(upper, lower, 4 * at + 2 * LANES, FAINT_STEP * white),
                )
                noise, steep = (
                    noise + pair_totals(first[0], second[0]),
                    steep + pair_totals(first[1], second[1]),
                )
            level = evens(load(around[own], 2 * at), load(around[own], 2 * at + LANES))
            for plane, values in enumerate((level / white, unit * detail, unit * noise, 0.25 * steep)):
                store(maps[plane, row], at, values)
