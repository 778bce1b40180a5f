"""Small pieces of the two frames, for the checks that look more closely than a cell's fit does."""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.images import Image

_LIGHTING_PX = 25
MARGIN_PX = 4  # of a piece, in which `smoothed` is not exact


class Frames(NamedTuple):
    """Without what the sensor added."""

    reference: Image
    image: Image
    measured: Flags  # for each pixel of the reference
    speckle_px: float


def contrast(piece: NDArray[Any]) -> Floats:
    """Each pixel over its local mean, less one."""
    pixels = piece.astype(np.float32)
    return np.asarray(pixels / (cv2.blur(pixels, (_LIGHTING_PX, _LIGHTING_PX)) + 1) - 1, np.float32)


def smoothed(piece: Floats, by_x: int = 0, by_y: int = 0, sigma_px: float = 1) -> Floats:
    """Without noise and aliasing at the scale of a pixel, and differentiated so often along each axis."""
    taps = _taps(sigma_px)
    return np.asarray(cv2.sepFilter2D(piece, -1, taps[by_x], taps[by_y]), np.float32)


@cache
def _taps(sigma_px: float) -> Doubles:
    """A Gaussian and its first two derivatives."""
    x = np.arange(-MARGIN_PX, MARGIN_PX + 1)
    bell = cv2.getGaussianKernel(x.size, sigma_px).ravel()
    variance = x**2 @ bell
    return np.array([bell, x * bell / variance, (x**2 - variance) * bell / variance**2])
