"""From the sums over each block of a tile to its mismatch, and to the shift that is left over around it.

The maps of a tile have a margin of zeros, so that a sum over a square is two long loops with no edge to mind.
"""

from typing import NamedTuple

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner
from speckleqc.compute.lanes import (
    LANES,
    aligned_zeros,
    larger,
    load,
    smaller,
    square_root,
    store,
    whole_lanes,
)
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.criteria import MAX_MISMATCH, OWN_ENERGY, SHADING
from speckleqc.displacement.patches import sum_along

# Planes of the sums over each block. A is the reference, and B the image.
# ALONG_X and ALONG_Y are the images' difference times the reference's slope, and SLOPES its squared slope.
A, B, SQUARES, PRODUCT, ALONG_X, ALONG_Y, SLOPES, CHECKED = range(8)
_SPARE, _NEAR = CHECKED + 1, CHECKED + 2  # and two more: sums over squares
SHIFT_BLOCKS = 7  # the side of the square in which a shift that is left over is measured
# The square whose energy is expected of a block is so much wider than that of its lighting.
_ENERGY_BLOCKS = 8
_PIXELS = BLOCK_PX**2


class TileMaps(NamedTuple):
    sums: Floats  # (plane, row, column)
    margin: int  # rows above the tile's first
    span: int  # blocks over which the lighting is even


def tile_maps(rows: int, columns: int, span: int) -> TileMaps:
    """Room for a tile of up to so many blocks."""
    margin = max(SHIFT_BLOCKS, (span + _ENERGY_BLOCKS) // 2)
    shape = rows + 2 * margin + 1, whole_lanes(columns + max(margin, LANES + 1))
    return TileMaps(aligned_zeros(_NEAR + 3, *shape), margin, span)


@inner
def _box_sum(maps: TileMaps, values: Floats, side: int, out: Floats) -> None:
    """The sum of the square around each block, as far as the tile goes."""
    width, spare, (first, end) = values.shape[1], maps.sums[_SPARE], _own_blocks(maps)
    sum_along(values, first - side // 2 * width, width, side, end - first, spare[maps.margin :])
    sum_along(spare, first - side // 2, 1, side, end - first, out[maps.margin :])


@inner
def _own_blocks(maps: TileMaps) -> tuple[int, int]:
    """Where the tile's rows start and end in a plane."""
    _, height, width = maps.sums.shape
    return maps.margin * width, (height - maps.margin - 1) * width


@inner
def find_mismatch(maps: TileMaps) -> None:
    """Replace the products by the squared difference over the local energy, both about the local mean."""
    sums, (first, end) = maps.sums, _own_blocks(maps)
    count, near_a, near_b = sums[_NEAR], sums[_NEAR + 1], sums[_NEAR + 2]
    _box_sum(maps, sums[CHECKED], maps.span, count)
    _box_sum(maps, sums[A], maps.span, near_a)
    _box_sum(maps, sums[B], maps.span, near_b)
    for at in range(first, end, LANES):
        a, b, squares = load(sums[A], at), load(sums[B], at), load(sums[SQUARES], at)
        scale = load(sums[CHECKED], at) / (_PIXELS * load(count, at) + 1e-9)
        mean_a, mean_b = load(near_a, at) * scale, load(near_b, at) * scale
        gap = smaller(larger(mean_a - mean_b, -SHADING), SHADING)
        energy = squares - 2 * (mean_a * a + mean_b * b) + _PIXELS * (mean_a * mean_a + mean_b * mean_b)
        store(sums[SQUARES], at, energy)
        store(
            sums[PRODUCT], at, squares - 2 * (load(sums[PRODUCT], at) + gap * (a - b)) + _PIXELS * gap * gap
        )
    _box_sum(maps, sums[CHECKED], maps.span + _ENERGY_BLOCKS, count)
    _box_sum(maps, sums[SQUARES], maps.span + _ENERGY_BLOCKS, near_a)
    for at in range(first, end, LANES):
        around = load(near_a, at) / (load(count, at) + 1e-9)
        expected = OWN_ENERGY * (load(sums[SQUARES], at) - around) + around + 1e-9
        store(sums[PRODUCT], at, smaller(load(sums[PRODUCT], at) / expected, MAX_MISMATCH))


@inner
def find_shift(maps: TileMaps) -> None:
    """Replace the slopes by the length of one Lucas-Kanade step, weighted by how much pattern it rests on."""
    sums, (first, end) = maps.sums, _own_blocks(maps)
    along_x, along_y, near, wide, count = sums[A], sums[B], sums[_NEAR], sums[_NEAR + 1], sums[_NEAR + 2]
    _box_sum(maps, sums[ALONG_X], SHIFT_BLOCKS, along_x)
    _box_sum(maps, sums[ALONG_Y], SHIFT_BLOCKS, along_y)
    _box_sum(maps, sums[SLOPES], SHIFT_BLOCKS, near)
    _box_sum(maps, sums[SLOPES], 2 * SHIFT_BLOCKS + 1, wide)
    _box_sum(maps, sums[CHECKED], 2 * SHIFT_BLOCKS + 1, count)
    for at in range(first, end, LANES):
        x, y = load(along_x, at), load(along_y, at)
        squared = 4 / SHIFT_BLOCKS**2 * (x * x + y * y) * load(count, at) * load(sums[CHECKED], at)
        store(sums[SLOPES], at, square_root(squared / (load(near, at) * load(wide, at) + 1e-12)))
