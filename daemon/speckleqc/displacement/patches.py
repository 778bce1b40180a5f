"""Small squares of an image, copied into scratch memory, and the filters that kernels run on them.

A patch lies in a flat array, `stride` pixels apart from row to row, so that a filter is one long loop.
"""

from typing import Any

from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner, unsigned
from speckleqc.compute.lanes import LANES, Lanes, broadcast, evens, larger, load, odds, square_root, store

RUN = 4 * LANES  # pixels that `sum_along` and `block_totals` take at once


@inner
def copy_patch(image: NDArray[Any], left: int, top: int, rows: int, stride: int, out: Floats) -> None:
    """`rows` rows of `stride` pixels; beyond the image, its edge is repeated."""
    height, width = image.shape
    # Down the columns first, so that the processor waits for many rows of memory at once.
    for column in range(0, stride, LANES):
        x = left + column
        if 0 <= x <= width - LANES and 0 <= top <= height - rows:
            for row in range(rows):
                store(out, row * stride + column, load(image, (top + row) * width + x))
            continue
        for row in range(rows):
            source, target = min(max(top + row, 0), height - 1), row * stride + column
            if 0 <= x <= width - LANES:
                store(out, target, load(image, source * width + x))
            else:
                for i in range(LANES):
                    out[unsigned(target + i)] = image[source, unsigned(min(max(x + i, 0), width - 1))]


@inner
def find_patch(
    image: Floats, left: int, top: int, rows: int, stride: int, spare: Floats
) -> tuple[Floats, int, int]:
    """An array that holds these pixels, the index of the first, and the step from row to row.

    It is the image itself, or at the image's edge a copy in `spare`, which has two axes as well.
    """
    height, width = image.shape
    if 0 <= left <= width - stride and 0 <= top <= height - rows:
        return image, top * width + left, width
    copy_patch(image, left, top, rows, stride, spare[0])
    return spare, 0, stride


@inner
def diagonal_steps(patch: Floats, at: int, stride: int) -> tuple[Lanes, Lanes]:
    """The differences along the falling and the rising diagonal of squares of four pixels (Roberts, 1963)."""
    return load(patch, at + stride + 1) - load(patch, at), load(patch, at + 1) - load(patch, at + stride)


@inner
def sum_along(source: Floats, first: int, step: int, terms: int, count: int, out: Floats) -> None:
    """For `count` pixels from `first` on, rounded up to a RUN, the sum of so many terms `step` apart."""
    for i in range(0, count, RUN):
        a = b = c = d = broadcast(0)
        for term in range(terms):
            at = first + i + term * step
            a, b = a + load(source, at), b + load(source, at + LANES)
            c, d = c + load(source, at + 2 * LANES), d + load(source, at + 3 * LANES)
        for place, sums in enumerate((a, b, c, d)):
            store(out, i + place * LANES, sums)


@inner
def pair_totals(first: Lanes, second: Lanes) -> Lanes:
    """Of sixteen numbers in a row, the sum of each two."""
    return evens(first, second) + odds(first, second)


@inner
def halve(upper: NDArray[Any], lower: NDArray[Any], means: Floats) -> None:
    """The mean of each square of four pixels in two rows, which are at least 16 pixels long."""
    for start in range(0, means.size, LANES):
        at = min(start, means.size - LANES)
        left, right = 2 * at, 2 * at + LANES
        both = pair_totals(load(upper, left) + load(lower, left), load(upper, right) + load(lower, right))
        store(means, at, 0.25 * both)


@inner
def block_totals(columns: Floats, at: int) -> Lanes:
    """Of a RUN of numbers, the sum of each four."""
    left = pair_totals(load(columns, at), load(columns, at + LANES))
    return pair_totals(left, pair_totals(load(columns, at + 2 * LANES), load(columns, at + 3 * LANES)))


@inner
def root_of_light(contrast: Lanes) -> Lanes:
    """Less one. Its noise is about the same in dark and bright speckles."""
    return square_root(larger(contrast + 1.05, 0)) - 1
