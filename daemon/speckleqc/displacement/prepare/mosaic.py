"""Raw frames of a colour sensor, whose filters lay a still pattern two pixels wide over the surface."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.displacement.criteria import MOSAIC_SHARE

_NULL = np.array([0.25, 0.5, 0.25])  # passes nothing that repeats every two pixels


def has_mosaic(image: NDArray[Any]) -> bool:
    """Whether the four pixels of a square differ in the same way all along the rows."""
    height, width = image.shape[0] // 2 * 2, image.shape[1] // 2 * 2
    rows = image[:height, :width].reshape(height // 2, 2, width)[:: max(height // 64, 1)]
    steps = np.array([rows[:, down, across::2] for down in range(2) for across in range(2)], np.float32)
    steps -= steps.mean(axis=0)
    steps = np.copysign(np.sqrt(np.abs(steps)), steps)  # so that edges and stuck pixels weigh little
    return bool(np.square(steps.mean(axis=(1, 2))).mean() > MOSAIC_SHARE * np.square(steps).mean())


def without_mosaic(image: NDArray[Any]) -> NDArray[Any]:
    return cv2.sepFilter2D(image, -1, _NULL, _NULL)
