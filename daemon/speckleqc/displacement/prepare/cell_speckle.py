"""How large the speckle is in each cell, from the likeness of neighbouring pixels."""

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import kernel
from speckleqc.compute.lanes import (
    LANES,
    aligned_zeros,
    broadcast,
    counted_from,
    load,
    store,
    total,
    whole_lanes,
)
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.patches import RUN, copy_patch, root_of_light, sum_along


def cell_speckle_areas(contrast: Floats, part: Flags, grid: Grid, lighting_px: int) -> Doubles:
    """Pixels for each independent sample. The mean of a square of `lighting_px` is taken for the lighting."""
    side, margin = grid.cell_px, lighting_px // 2
    stride = whole_lanes(side + lighting_px + 1)
    likeness = np.empty((*grid.shape, 2))

    def measure(row: int) -> None:
        top = grid.tops[row]
        above, below = max(margin - top, 0), max(top + side + margin - len(contrast), 0)
        band = contrast[top - margin + above : top + side + margin]
        band = np.asarray(cv2.copyMakeBorder(band, above, below, margin + 1, stride, cv2.BORDER_REFLECT_101))
        planes = aligned_zeros(3, (side + lighting_px) * stride + RUN)
        _likeness(band, part[top : top + side], grid.lefts, lighting_px, planes, stride, likeness[row])

    parallel_map(measure, range(grid.shape[0]))
    down, across = np.moveaxis(np.log(likeness.clip(0.05, 0.99)), -1, 0)
    return np.asarray(np.maximum(np.pi / (2 * np.sqrt(down * across)), 1))


@kernel
def _likeness(
    band: Floats,
    part: Flags,
    lefts: NDArray[np.int64],
    lighting_px: int,
    planes: Floats,
    stride: int,
    found: Doubles,
) -> None:
    """For each cell of a row, the correlation of its pixels with those above and with those to the left."""
    root, fine, spare, side = planes[0], planes[1], planes[2], len(part)
    margin, count = lighting_px // 2, side * stride
    for index, left in enumerate(lefts):
        copy_patch(band, left, 0, len(band), stride, root)
        for at in range(0, len(band) * stride, LANES):
            store(root, at, root_of_light(load(root, at)))
        sum_along(root, 0, stride, lighting_px, count, spare)
        sum_along(spare, 0, 1, lighting_px, count, fine)
        copy_patch(part, left - 1, 0, side, stride, spare)
        for at in range(0, count, LANES):
            detail = load(root, at + margin * stride + margin) - load(fine, at) * (1 / lighting_px**2)
            store(fine, at, detail * load(spare, at))
        own = down = across = broadcast(0)
        for column in range(0, side, LANES):
            inside, above = counted_from(column) <= side - 1, broadcast(0)
            for at in range(column, count, stride):
                detail = inside * load(fine, at + 1)
                own, down, above = own + detail * detail, down + detail * above, detail
                across += detail * load(fine, at)
        energy = total(own) + 1e-12
        found[index, 0], found[index, 1] = total(down) / energy * side / (side - 1), total(across) / energy
