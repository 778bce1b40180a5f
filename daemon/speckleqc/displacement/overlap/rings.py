"""A coarse search of every shift around a cell, on one bit a sample and 64 bits at a time."""

from typing import Any

import cv2
import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from speckleqc.compute.jit import inner, kernel
from speckleqc.compute.pool import parallel_map

SAMPLES = 25  # to a cell's side, whatever its size in pixels
REACH = 83  # samples each way: 166 px at 50 px cells
_SPAN = 2 * REACH + 1
_LANES = 168  # _SPAN, rounded up to whole vector registers
_TILE = 8  # a tile of 8 x 8 bits is one word, and a cell is 3 x 3 tiles
_BITS = 9 * _TILE**2
_KEPT_ROWS = 32  # of tiles: a power of two that spans a cell
_CELLS_PER_TASK = 8


def ring_matches(
    reference: NDArray[Any], image: NDArray[Any], cell_px: int, cells: NDArray[Any]
) -> NDArray[np.float32]:
    """For each (row, column) in `cells`, its best match at each size of shift.

    Returns (cells, REACH + 1) correlations of bits, up to 1. Ring r holds every shift whose larger
    component is r samples.
    """
    profiles = np.empty((len(cells), REACH + 1), np.float32)
    corners = np.ascontiguousarray(cells * SAMPLES)
    before, after = parallel_map(lambda frame: _bit_rows(frame, cell_px), (reference, image))

    def search(start: int) -> None:
        some = slice(start, start + _CELLS_PER_TASK)
        words, tiles = np.zeros((3, 3), np.int64), np.zeros((_KEPT_ROWS, _LANES + 2 * _TILE), np.int64)
        _search(before, after, corners[some], profiles[some], words, tiles, np.zeros((2, _LANES), np.int64))

    parallel_map(search, range(0, len(cells), _CELLS_PER_TASK))
    return profiles


def _bit_rows(frame: NDArray[Any], cell_px: int) -> NDArray[Any]:
    """At each sample, a byte of the eight bits from there rightwards; REACH samples of zeros all round."""
    scale = SAMPLES / cell_px
    small = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (3, 3), 0.55)  # or fine grain is lost between two samples
    # The sign of a slope needs no threshold, so it is blind to gain, bit depth and uneven light.
    bits = (small[:-1, :-1] > small[1:, 1:]).view(np.uint8)
    rows = np.pad(bits, (REACH, REACH + _TILE))
    for step in (1, 2, 4):
        rows[:, :-step] += rows[:, step:] * np.uint8(2**step)
    return rows


@intrinsic  # type: ignore[untyped-decorator]
def _count_bits(_: Any, word: Any) -> Any:
    return numba.int64(word), lambda _context, builder, _signature, values: builder.ctpop(values[0])


@kernel
def _search(
    before: Any, after: Any, corners: Any, profiles: Any, words: Any, tiles: Any, fewest: Any
) -> None:
    """Fill `profiles` for the cells at `corners`. The last three arrays are scratch."""
    by_row, by_column = fewest[0], fewest[1]
    for index in range(len(corners)):
        top, left = corners[index, 0], corners[index, 1]
        for y in range(3 * _TILE):
            for j in range(3):
                byte = before[top + REACH + y, left + REACH + _TILE * j]
                words[y // _TILE, j] = words[y // _TILE, j] << 8 | byte
        by_column[:] = _BITS
        for y in range(_SPAN + 3 * _TILE - 1):
            # Each row of tiles is the one above, with its oldest byte pushed out by a new one.
            line, previous, newest = after[top + y, left:], tiles[(y - 1) % _KEPT_ROWS], tiles[y % _KEPT_ROWS]
            for x in range(_LANES + 2 * _TILE):
                newest[x] = previous[x] << 8 | line[x]
            row = y - 3 * _TILE + 1
            if row >= 0:
                by_row[row] = _compare_row(words, tiles, y, abs(row - REACH), by_column)
        for ring in range(REACH + 1):
            near, far = REACH - ring, REACH + ring
            misses = min(by_row[near], by_row[far], by_column[near], by_column[far])
            profiles[index, ring] = 1 - 2 * misses / _BITS


@inner
def _compare_row(words: Any, tiles: Any, y: int, ring: int, by_column: Any) -> int:
    """Count the bits that differ at each shift of one row, and return the fewest on its own ring.

    The row's other shifts lie on the left or right side of larger rings, and go into `by_column`.
    """
    fewest = _BITS
    for x in range(_LANES):
        misses = 0
        for i in range(3):
            for j in range(3):
                misses += _count_bits(words[i, j] ^ tiles[(y - _TILE * (2 - i)) % _KEPT_ROWS, x + _TILE * j])
        on_ring = abs(x - REACH) <= ring
        fewest = min(fewest, misses if on_ring else _BITS)
        by_column[x] = min(by_column[x], _BITS if on_ring else misses)
    return fewest
