"""Dark specks on faint speckle. A few of their pixels outweigh a whole cell, and they may be dust."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Flags, Floats
from speckleqc.displacement.criteria import (
    FAINT_CONTRAST,
    MIN_NEIGHBOUR_ZNCC,
    MISLED_PX,
    SPECK_FLOOR,
    SPECK_SHARE,
    SPECK_SIGMAS,
)
from speckleqc.displacement.dirt import without_cells
from speckleqc.displacement.field import Field

_STEP_PX = 8  # between the pixels that are sampled


def speck_floor(image: NDArray[Any], part: Flags) -> float | None:
    """The share of the local level below which only specks lie; None if the part has none that matter."""
    level, on_part = _level(image) + 1e-3, _sampled(part)
    if not on_part.any():
        return None
    own, beside = ((_sampled(image, left) / level - 1)[on_part] for left in range(2))
    sigma = 1.48 * float(np.median(np.abs(own)))
    specks = own < -SPECK_SIGMAS * sigma
    if sigma > FAINT_CONTRAST or np.square(own[specks]).sum() <= SPECK_SHARE * own.size * sigma**2:
        return None
    # Dots of paint on a plain surface have only noise between them.
    own, beside = (each[~specks].clip(-2 * sigma, 2 * sigma) for each in (own, beside))
    return 1 - SPECK_FLOOR * sigma if own @ beside > MIN_NEIGHBOUR_ZNCC * (own @ own) else None


def without_specks(image: NDArray[Any], floor: float) -> NDArray[Any]:
    lowest = cv2.resize(floor * _level(image), image.shape[::-1])
    return np.asarray(np.maximum(image, lowest.astype(image.dtype)))


def sounder(plain: Field, speckless: Field) -> Field:
    """The field without specks, if they have misled or cost any cell and it has enough vectors itself."""
    apart_px = np.hypot(plain.dx - speckless.dx, plain.dy - speckless.dy)
    misled = apart_px > np.maximum(MISLED_PX, 3 * speckless.sigma)
    if speckless.valid.sum() > np.sum(plain.valid & ~misled):
        return replace(speckless, speckless=True)
    return without_cells(plain, misled)


def _sampled(image: NDArray[Any], left_px: int = 0) -> NDArray[Any]:
    first = _STEP_PX // 2
    return image[first::_STEP_PX, first - left_px : image.shape[1] - left_px : _STEP_PX]


def _level(image: NDArray[Any]) -> Floats:
    return np.asarray(cv2.medianBlur(_sampled(image).astype(np.float32), 5))
