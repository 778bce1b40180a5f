"""Taking the lighting out of an image, so that only the surface's own pattern is compared."""

from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import kernel
from speckleqc.compute.lanes import LANES, aligned_zeros, broadcast, load, store
from speckleqc.compute.pool import parallel_map, per_thread
from speckleqc.displacement.criteria import MAX_SHOT_NOISE, NOISY_SLOPES
from speckleqc.displacement.patches import RUN, halve, sum_along
from speckleqc.displacement.prepare.speckle_size import Speckle

STRIP_ROWS = 192
MAX_LIGHTING_PX = 181  # so that a column of 16-bit pixels has an exact sum in float32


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
    """Both in one allocation, which is then large enough for numpy to ask for huge pages."""
    height, width = shape
    both = np.empty(height * width + (height // 2) * (width // 2), np.float32)
    return Contrast(both[: height * width].reshape(shape), both[height * width :].reshape(height // 2, -1))


spare_contrast = per_thread(_empty)  # new memory costs more to touch than to fill


@lru_cache(16)
def _mirrored(length: int, margin: int) -> NDArray[np.int64]:
    """The indices along an axis and its margins. A frame that is narrower than them is mirrored again."""
    return np.pad(np.arange(length), margin, "reflect")


def local_contrast(
    image: NDArray[Any], how: Filter, full_scale: int, into: Contrast | None = None
) -> Contrast:
    height = len(image)
    result = into or _empty(image.shape)
    rows, columns = (_mirrored(length, how.lighting_px // 2) for length in image.shape)
    pedestal = full_scale / 200  # keeps the noise of black regions small

    def fill_strip(top: int) -> None:
        bottom = min(top + STRIP_ROWS, height)
        strip = result.full[top:bottom]
        if how.smoothing_px:
            taps = cv2.getGaussianKernel(2 * round(3 * how.smoothing_px) + 1, how.smoothing_px)
            first = max(top - taps.size // 2, 0)
            smooth = cv2.sepFilter2D(image[first : bottom + taps.size // 2], cv2.CV_32F, taps, taps)
            strip[:] = smooth[top - first : bottom - first]
        scratch = aligned_zeros(2, columns.size + 2 * RUN)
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
    scratch: Floats,
    strip: Floats,
    half: Floats,
) -> None:
    """Make `strip` the contrast: of the image if `raw`, or else of the pixels that it holds."""
    width = strip.shape[1]
    side, last = columns.size - width + 1, width - LANES
    margin, down, eights, scale = side // 2, scratch[0], scratch[1], np.float32(1 / side**2)
    own = down[margin:]
    for row in range(1 - side, len(strip)):
        entering, leaving = image[rows[row + side - 1]], image[rows[max(row - 1, 0)]]
        left = np.float32(row > 0)
        for i in range(width):
            own[i] += np.float32(entering[i]) - left * np.float32(leaving[i])
        if row < 0:
            continue
        for i in range(margin):
            down[i], own[width + i] = own[columns[i]], own[columns[margin + width + i]]
        sum_along(down, 0, 1, LANES, columns.size, eights)
        line, pixels = strip[row], image[rows[row + margin]]
        square = last_square = broadcast(0)
        for i in range(side):
            square, last_square = square + load(down, i), last_square + load(down, last + i)
        last_pixels = load(pixels, last) if raw else load(line, last)
        for i in range(0, last, LANES):
            lighting = scale * square
            store(line, i, ((load(pixels, i) if raw else load(line, i)) - lighting) / (lighting + pedestal))
            square += load(eights, i + side) - load(eights, i)
        store(line, last, (last_pixels - scale * last_square) / (scale * last_square + pedestal))
        if row % 2:
            halve(strip[row - 1], line, half[row // 2])
