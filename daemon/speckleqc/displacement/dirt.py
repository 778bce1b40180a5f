"""The pattern that different surfaces share: dirt on the window, or on the sensor.

It never moves, so it makes a wrong or missing part read as a still one that matches fairly well.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.blocks import shrunk
from speckleqc.displacement.criteria import (
    AGEING,
    DIRTY_CELLS,
    DIRTY_SHARE,
    DRAWN_PX,
    MIN_AGEING,
    SAME_SURFACE,
)
from speckleqc.displacement.field import Field, Status

Fingerprint = NDArray[np.int8]

STEP_PX = 2


def fingerprint(contrast: NDArray[Any], part: Flags) -> Fingerprint:
    """The finest detail at every second pixel, away from the outline, which all parts share."""
    detail = (contrast - cv2.blur(contrast, (7, 7)))[::STEP_PX, ::STEP_PX] * shrunk(part, 8)[
        ::STEP_PX, ::STEP_PX
    ]
    around = cv2.sqrt(cv2.blur(detail * detail, (15, 15)) + 1e-9)
    return np.asarray(np.clip(32 * detail / around, -127, 127), np.int8)


def shared_pattern(
    own: Fingerprint, others: Sequence[Fingerprint], cell_px: int, corners: NDArray[np.int64]
) -> Doubles:
    """For the cell at each (top, left), the share of its variance that all of the others have too."""
    rows, columns = (length * STEP_PX // cell_px for length in own.shape)
    grid = np.s_[: rows * cell_px // STEP_PX, : columns * cell_px // STEP_PX]

    def by_cell(first: Fingerprint, second: Fingerprint) -> NDArray[Any]:
        product = np.multiply(first[grid], second[grid], dtype=np.float32)
        return cv2.resize(product, (columns, rows), interpolation=cv2.INTER_AREA)

    energy = by_cell(own, own)
    least = np.min([by_cell(own, each) / np.sqrt(energy * by_cell(each, each) + 1e-9) for each in others], 0)
    share = cv2.medianBlur(least, 3).clip(0).astype(np.float64)
    row, column = np.moveaxis((corners + cell_px // 2) // cell_px, -1, 0)
    share = share[row.clip(max=rows - 1), column.clip(max=columns - 1)]
    return np.where((share < SAME_SURFACE) & (not _one_ageing_surface([own, *others])), share, np.nan)


def _one_ageing_surface(patterns: Sequence[Fingerprint]) -> bool:
    """Whether the patterns form a row along which the changes add up.

    Different surfaces share only the dirt, so none of them lies between two others.
    """
    samples = np.array([each[::3, ::3].ravel() for each in patterns], np.float32)
    products = samples @ samples.T
    sizes = np.sqrt(products.diagonal()) + 1e-9
    change = -np.log(np.clip(products / np.outer(sizes, sizes), DIRTY_SHARE / 2, 1))

    def between(first: int, middle: int, last: int) -> bool:
        smaller, larger = sorted([change[first, middle], change[middle, last]])
        return bool(change[first, last] - larger > max(AGEING * smaller, MIN_AGEING * larger))

    return any(all(map(between, row, row[1:], row[2:])) for row in permutations(range(len(patterns))))


def window_share(shared: Doubles, on_part: Flags) -> float | None:
    """The share in the dirtiest place on the part; None if the others showed the same surface."""
    known = shared[on_part & np.isfinite(shared)]
    return float(np.quantile(known, 1 - DIRTY_CELLS)) if known.size > on_part.sum() / 2 else None


def behind_window(field: Field, shared: Doubles) -> Field:
    """The field without the vectors that the shared pattern could have given by itself."""
    if (worst := window_share(shared, field.on_part)) is None:
        return field
    share = np.where(shared > DIRTY_SHARE, shared, 0)
    length_px = np.hypot(field.dx, field.dy)
    # With no part at all, a cell's correlation is the root of the share.
    fooled = (share > 0) & (length_px < DRAWN_PX) & (field.quality < (1 + np.sqrt(share)) / 2)
    # The pattern holds a small motion back by its share, so three sigma must cover the rest.
    held_back_px = np.minimum(length_px, 2 * DRAWN_PX) * share / (1 - share)
    sigma = np.hypot(field.sigma, held_back_px / 3)
    return without_cells(replace(field, sigma=sigma, window_share=worst), fooled)


def without_cells(field: Field, fooled: Flags) -> Field:
    dx, dy, sigma, quality = (
        np.where(fooled, np.nan, each) for each in (field.dx, field.dy, field.sigma, field.quality)
    )
    status = np.where(fooled, np.uint8(Status.AMBIGUOUS), field.status)
    return replace(field, dx=dx, dy=dy, sigma=sigma, quality=quality, status=status)
