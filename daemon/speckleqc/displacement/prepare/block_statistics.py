"""The level, detail and noise of each block of an image."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner, kernel
from speckleqc.compute.lanes import LANES, Lanes, absolute, broadcast, evens, load, odds, store
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import BLOCK_PX, block_shape
from speckleqc.displacement.criteria import FAINT_STEP
from speckleqc.displacement.patches import halve, pair_totals

STRIP_BLOCKS = 48  # rows that a thread takes at once, whose temporary arrays stay in its cache


def block_statistics(image: NDArray[Any], white: int, span: int) -> tuple[Floats, Floats]:
    """The image at half its resolution, less the mean of a square of `span`; and four maps of the blocks.

    They are the level, the variances of the detail and of the noise, and the share of steep steps.
    """
    rows, columns = block_shape(image.shape)
    width = max(columns, LANES)  # the kernels need so many blocks, so a narrower frame is mirrored
    fine, maps = np.empty((2 * rows, 2 * width), np.float32), np.empty((4, rows, width), np.float32)

    def fill_strip(top: int) -> None:
        bottom = min(top + STRIP_BLOCKS, rows)
        first, end = max(top - span // 4 - 1, 0), min(bottom + span // 4 + 1, rows)
        pixels = image[BLOCK_PX * first : BLOCK_PX * end]
        padding = 0, -len(pixels) % BLOCK_PX, 0, BLOCK_PX * width - image.shape[1]
        if any(padding):
            pixels = cv2.copyMakeBorder(pixels, *padding, cv2.BORDER_REFLECT_101)
        half = np.empty((2 * (end - first), 2 * width), np.float32)
        _halve_rows(pixels, half)
        around = np.asarray(cv2.sepFilter2D(half, -1, *np.full((2, span), 1 / span)), np.float32)
        own = np.s_[2 * (top - first) : 2 * (bottom - first)]
        np.subtract(half[own], around[own], out=fine[2 * top : 2 * bottom])
        _sum_blocks(pixels[2 * own.start :], around[own], fine[2 * top :], white, top, maps)

    parallel_map(fill_strip, range(0, rows, STRIP_BLOCKS))
    return fine[:, : 2 * columns], maps[..., :columns]


@kernel
def _halve_rows(pixels: NDArray[Any], half: Floats) -> None:
    for row in range(len(half)):
        halve(pixels[2 * row], pixels[2 * row + 1], half[row])


@inner
def _alternate(line: NDArray[Any], at: int) -> tuple[Lanes, Lanes]:
    """Of sixteen pixels, those in even places and those in odd places."""
    left, right = load(line, at), load(line, at + LANES)
    return evens(left, right), odds(left, right)


@inner
def _steps(pixels: NDArray[Any], row: int, at: int, white: int) -> tuple[Lanes, Lanes]:
    """For eight squares of four pixels: the noise's variance, and whether the step across each is steep."""
    (a, b), (c, d) = _alternate(pixels[row], at), _alternate(pixels[row + 1], at)
    twist = 0.25 * (a - b - c + d)
    return twist * twist, 1 - (absolute(a - d) <= FAINT_STEP * white)


@kernel
def _sum_blocks(
    pixels: NDArray[Any], around: Floats, fine: Floats, white: int, top: int, maps: Floats
) -> None:
    """Fill the maps from their row `top` on, at which the other arrays begin."""
    width, unit = maps.shape[2], 0.25 / white**2
    for row in range(len(around) // 2):
        for start in range(0, width, LANES):
            at = min(start, width - LANES)
            detail = noise = steep = broadcast(0)
            for line in range(2 * row, 2 * row + 2):
                left, right = _alternate(fine[line], 2 * at)
                detail += left * left + right * right
                first = _steps(pixels, 2 * line, BLOCK_PX * at, white)
                second = _steps(pixels, 2 * line, BLOCK_PX * at + 2 * LANES, white)
                noise += pair_totals(first[0], second[0])
                steep += pair_totals(first[1], second[1])
            level = _alternate(around[2 * row], 2 * at)[0]
            for plane, values in enumerate((level / white, unit * detail, unit * noise, 0.25 * steep)):
                store(maps[plane, top + row], at, values)
