"""Taking the lighting out of an image, so that only the surface's own pattern is compared."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import kernel, unsigned
from speckleqc.compute.pool import parallel_map, per_thread
from speckleqc.displacement.criteria import MAX_SHOT_NOISE, NOISY_SLOPES
from speckleqc.displacement.prepare.speckle_size import Speckle

STRIP_ROWS = 128
MAX_LIGHTING_PX = 181  # so that a square of 16-bit pixels sums within 31 bits


class Filter(NamedTuple):
    lighting_px: int  # the side of the square whose mean is taken for the lighting
    smoothing_px: float  # sigma of a Gaussian, or 0
    shot_share: float  # of the noise variance: the part that grows with brightness


class Contrast(NamedTuple):
    """Each pixel over its local mean, less one."""

    full: Floats
    half: Floats  # at half the resolution, for searching


def choose_filter(speckle: Speckle) -> Filter:
    """Smooth only where the finest detail is noisy or aliased, as smoothing costs precision elsewhere."""
    diameter_px, noise = speckle.diameter_px, speckle.noise_share
    smoothing_px = 0.0
    if noise * diameter_px**2 > NOISY_SLOPES:  # in proportion to the noise's share of the slopes
        smoothing_px = (0.2 + 1.5 * noise**0.5) * max(1, diameter_px / 5)
    lighting_px = min(max(41, round(7 * diameter_px)), MAX_LIGHTING_PX) | 1
    return Filter(lighting_px, smoothing_px, 0.85 if noise < MAX_SHOT_NOISE else 0.0)


def _empty(shape: tuple[int, ...]) -> Contrast:
    return Contrast(np.empty(shape, np.float32), np.empty((shape[0] // 2, shape[1] // 2), np.float32))


spare_contrast = per_thread(_empty)  # new memory costs more to touch than to fill


def local_contrast(
    image: NDArray[Any], how: Filter, full_scale: int, into: Contrast | None = None
) -> Contrast:
    height = len(image)
    result = into or _empty(image.shape)
    margin = how.lighting_px // 2
    # A frame that is narrower than the square is mirrored more than once.
    rows, columns = (np.pad(np.arange(length), margin, "reflect") for length in image.shape)
    pedestal = full_scale / 200  # keeps the noise of black regions small

    def fill_strip(top: int) -> None:
        bottom = min(top + STRIP_ROWS, height)
        strip = result.full[top:bottom]
        if how.smoothing_px:
            taps = cv2.getGaussianKernel(2 * round(3 * how.smoothing_px) + 1, how.smoothing_px)
            first = max(top - taps.size // 2, 0)
            smooth = cv2.sepFilter2D(image[first : bottom + taps.size // 2], cv2.CV_32F, taps, taps)
            strip[:] = smooth[top - first : bottom - first]
        scratch = np.zeros((2, columns.size + 1), np.int32)
        _divide(
            image,
            rows[top:],
            columns,
            pedestal,
            not how.smoothing_px,
            scratch,
            strip,
            result.half[top // 2 :],
        )

    parallel_map(fill_strip, range(0, height, STRIP_ROWS))
    return result


@kernel
def _divide(
    image: NDArray[Any],
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    pedestal: float,
    raw: bool,
    scratch: NDArray[np.int32],
    strip: Floats,
    half: Floats,
) -> None:
    """Make `strip` the contrast: of the image if `raw`, or else of the pixels that it holds.

    The sums along a row may wrap round, as their differences do not.
    """
    width = strip.shape[1]
    side = columns.size - width + 1
    margin, down, along = side // 2, scratch[0], scratch[1]
    own, later, scale = down[margin:], along[side:], np.float32(1 / side**2)
    for row in range(1 - side, len(strip)):
        entering = image[rows[row + side - 1]]
        for i in range(width):
            own[i] += entering[i]
        if row < 0:
            continue
        for i in range(margin):
            down[i], own[width + i] = own[columns[i]], own[columns[margin + width + i]]
        total = np.int32(0)
        for i in range(columns.size):
            total = np.int32(total + down[i])
            along[i + 1] = total
        line, pixels, leaving = strip[row], image[rows[row + margin]], image[rows[row]]
        if raw:
            for i in range(width):
                line[i] = pixels[i]
        for i in range(width):
            lighting = np.float32(np.int32(later[i] - along[i])) * scale
            line[i] = (line[i] - lighting) / (lighting + np.float32(pedestal))
        for i in range(width):
            own[i] -= leaving[i]
        if row % 2:
            above, means = strip[row - 1], half[row // 2]
            for i in range(width // 2):
                left, right = unsigned(2 * i), unsigned(2 * i + 1)
                means[i] = np.float32(0.25) * (above[left] + above[right] + line[left] + line[right])
