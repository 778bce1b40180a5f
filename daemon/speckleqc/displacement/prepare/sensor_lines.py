"""A sensor's row and column noise: an offset for each line of pixels, which can outweigh faint speckle."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.displacement.criteria import LINE_SHARE, LINE_SPREAD, MAX_LINE_STEP

_SAMPLES = 64  # along each line
_AROUND = 20  # lines to each side, whose median is the level without the offsets


def has_lines(image: NDArray[Any], white: int) -> bool:
    return any(_has_columns(each, white) for each in (image, image.T))


def _has_columns(image: NDArray[Any], white: int) -> bool:
    """Whether the small steps from column to column are the same all the way down, and follow no pattern."""
    steps = np.diff(image[:: max(len(image) // _SAMPLES, 1)].astype(np.float32), axis=1)
    roots = np.copysign(np.sqrt(np.abs(steps)), steps)  # so that edges weigh little
    upper, lower = (half.mean(axis=0) for half in np.array_split(roots, 2))
    if (upper * lower).mean() <= LINE_SHARE * np.square(roots).mean():
        return False
    # Independent offsets step back as often as not. Stripes on the part rise and fall over several pixels.
    steps_back = (upper[1:] * lower[:-1]).mean() < 0
    return bool(steps_back and np.abs(steps.mean(axis=0)).mean() < MAX_LINE_STEP * white)


class Lines:
    """The offsets of a reference's columns and rows."""

    def __init__(self, reference: NDArray[Any]) -> None:
        self._known = [_bounded(each) for each in _offsets(reference)]

    def removed(self, image: NDArray[Any]) -> NDArray[Any]:
        columns, rows = map(_of_sensor, _offsets(image), self._known)
        depth = cv2.CV_8U if image.dtype == np.uint8 else cv2.CV_16U
        return cv2.subtract(image, np.add.outer(rows, columns), dtype=depth)


def _offsets(image: NDArray[Any]) -> Iterator[Floats]:
    """Of the columns and of the rows. A median leaves the part's outline alone."""
    for axis in (0, 1):
        means = cv2.reduce(image, axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
        around = sliding_window_view(np.pad(means, _AROUND, "reflect"), 2 * _AROUND + 1)
        yield means - np.median(around, axis=1)


def _of_sensor(offsets: Floats, known: Floats) -> Floats:
    """The known offsets at this frame's exposure, and what most lines add to them. A new scratch stays."""
    fixed = known * (_bounded(offsets) @ known / (known @ known + 1e-9))
    return np.asarray(fixed + _bounded(offsets - fixed), np.float32)


def _bounded(offsets: Floats) -> Floats:
    most = LINE_SPREAD * np.median(np.abs(offsets))
    return np.asarray(offsets.clip(-most, most), np.float32)
