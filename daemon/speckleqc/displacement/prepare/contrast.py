"""Taking the lighting out of an image, so that only the surface's own pattern is compared."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.prepare.speckle_size import Speckle
from speckleqc.displacement.subpixel.resample import Floats

STRIP_ROWS = 128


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
    if noise * diameter_px**2 > 0.2:  # in proportion to the noise's share of the slopes
        smoothing_px = (0.2 + 1.5 * noise**0.5) * max(1, diameter_px / 5)
    return Filter(max(41, round(7 * diameter_px)) | 1, smoothing_px, 0.85 if noise < 0.1 else 0.0)


def local_contrast(image: NDArray[Any], how: Filter, full_scale: int) -> Contrast:
    height, width = image.shape
    result = Contrast(np.empty(image.shape, np.float32), np.empty((height // 2, width // 2), np.float32))
    margin = how.lighting_px // 2

    def fill_strip(top: int) -> None:
        first, bottom = max(top - margin, 0), min(top + STRIP_ROWS, height)
        source, own = image[first : bottom + margin], slice(top - first, bottom - first)
        lighting: NDArray[Any] = cv2.boxFilter(source, cv2.CV_32F, (how.lighting_px, how.lighting_px))[own]
        pixels = source
        if how.smoothing_px:
            taps = cv2.getGaussianKernel(2 * round(3 * how.smoothing_px) + 1, how.smoothing_px)
            pixels = cv2.sepFilter2D(source, cv2.CV_32F, taps, taps)
        strip = result.full[top:bottom]
        np.subtract(pixels[own], lighting, out=strip)
        lighting += full_scale / 200  # keeps the noise of black regions small
        strip /= lighting
        half = result.half[top // 2 : bottom // 2]
        if half.size:
            even = strip[: 2 * half.shape[0], : 2 * half.shape[1]]
            cv2.resize(even, half.shape[::-1], half, interpolation=cv2.INTER_AREA)

    parallel_map(fill_strip, range(0, height, STRIP_ROWS))
    return result
