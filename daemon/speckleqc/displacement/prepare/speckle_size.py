"""How large and how noisy an image's speckle is."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.pool import parallel_map

SAMPLE_PX = 128
SAMPLES = 9


class Speckle(NamedTuple):
    diameter_px: float  # full width at half height of the autocovariance
    area_px: float  # pixels for each independent sample (Bartlett's formula)
    noise_share: float  # of the variance: white noise, and detail too fine for the pixels


def speckle_px(image: NDArray[Any]) -> float:
    """The speckle diameter: the full width at half height of the autocovariance; about 1 for noise alone."""
    return describe_speckle(image).diameter_px


def describe_speckle(image: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> Speckle:
    """From the median of a few samples, so that an edge or a glint in one of them does not count."""
    side = min(SAMPLE_PX, *image.shape)
    taper = np.hanning(side + 2)[1:-1].astype(np.float32)
    window = np.outer(taper, taper)
    near = np.arange(-(side // 4), side // 4 + 1)

    def describe(box: tuple[slice, slice]) -> Speckle | None:
        inside = np.ones((side, side), np.float32) if mask is None else mask[box].astype(np.float32)
        sample, around = image[box] * inside, (side // 2 | 1, side // 2 | 1)
        lighting = cv2.blur(sample, around)
        if not inside.all():
            lighting /= cv2.blur(inside, around) + np.float32(1e-9)
        spectrum = cv2.dft((sample - lighting) * inside * window)
        covariance = cv2.idft(cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        return _describe(covariance[near][:, near] / covariance[0, 0]) if covariance[0, 0] > 0 else None

    found = [each for each in parallel_map(describe, _samples(image, mask, side)) if each]
    return Speckle(*np.median(found, axis=0).tolist()) if found else Speckle(1.0, 1.0, 1.0)


def _samples(image: NDArray[Any], mask: NDArray[np.bool_] | None, side: int) -> list[tuple[slice, slice]]:
    """Squares spread over the image, from among those that are least masked and have most contrast."""
    tops, lefts = (np.linspace(0, n - side, min(n // side * 2 - 1, 7)).astype(int) for n in image.shape)
    boxes = [np.s_[top : top + side, left : left + side] for top in tops for left in lefts]
    if mask is not None:
        shares = np.array([np.count_nonzero(mask[box][::4, ::4]) for box in boxes])
        boxes = [boxes[index] for index in np.flatnonzero(shares >= 0.9 * shares.max())]
    detail = np.array([image[box][::8, ::8] for box in boxes], np.float32)
    detail = np.abs(np.diff(detail)).mean(axis=(1, 2))
    lively = np.flatnonzero(detail >= 0.4 * detail.max())
    chosen = lively[np.linspace(0, lively.size - 1, min(SAMPLES, lively.size)).astype(int)]
    return [boxes[index] for index in chosen]


def _describe(correlation: NDArray[Any]) -> Speckle:
    middle = correlation.shape[0] // 2
    halves = [_half_width(line[middle:]) for line in (correlation[middle], correlation[:, middle])]
    radius = min(middle, round(3 * max(halves)) + 1)
    core = correlation[middle - radius : middle + radius + 1, middle - radius : middle + radius + 1]
    # This filter passes only the corner of the spectrum, where speckle that the pixels resolve has nothing.
    corner = np.array([1, -4, 6, -4, 1]) / 6
    noise = corner @ correlation[middle - 2 : middle + 3, middle - 2 : middle + 3] @ corner
    return Speckle(
        2 * float(np.sqrt(halves[0] * halves[1])), float(np.square(core).sum()), max(float(noise), 0)
    )


def _half_width(falling: NDArray[Any]) -> float:
    below = np.flatnonzero(falling < 0.5)
    if not below.size:
        return float(falling.size)
    lag = below[0]
    return float(lag - (0.5 - falling[lag]) / (falling[lag - 1] - falling[lag]))
