"""The turn and shift of a part that was put back at any angle.

A turn turns the magnitude of the spectrum with it, whatever the shift. So the angle is where the two
magnitudes correlate along circles, and phase correlation then gives the shift (Reddy and Chatterji, 1996).
"""

import cmath
import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.criteria import MIN_ANGLE_SIGMAS
from speckleqc.displacement.search.windows import TURNS, Rectangle, propose

MAX_SIDE = 1024  # of the half-size image: its middle is enough
BAND = 0.03, 0.3  # cycles for each pixel of it


def find_turn(reference: Floats, image: Floats) -> tuple[complex, complex] | None:
    """A (turn, shift) that takes x + iy in the reference to turn * (x + iy) + shift. Images are half size.

    Small turns are left to the other searches, which keep to the reach.
    """
    before, after = parallel_map(_rings, (reference, image))
    by_angle = np.fft.irfft((after * before.conj()).sum(axis=0))
    by_angle -= by_angle.mean()
    peak = int(by_angle.argmax())
    if not by_angle[peak] > MIN_ANGLE_SIGMAS * by_angle.std():
        return None
    left, middle, right = by_angle.take([peak - 1, peak, peak + 1], mode="wrap")
    if middle <= (left + right) / 2:  # a blank image
        return None
    angle = math.pi * (peak + (right - left) / (2 * (2 * middle - left - right))) / by_angle.size
    height, width = reference.shape
    centre = complex(width - 0.5, height - 0.5)  # at full size

    def shifts(angle: float) -> list[tuple[float, float, complex]]:
        to_turned = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -math.degrees(angle), 1)
        turned = np.asarray(cv2.warpAffine(reference, to_turned, (width, height)), np.float32)
        peaks = propose(turned, image, Rectangle(0, 2 * height, 0, 2 * width), max(height, width))
        return [(peak, angle, complex(dx, dy)) for dx, dy, peak in peaks[:1]]

    # A magnitude looks the same after half a turn.
    angles = [each for each in (angle, angle + math.pi) if math.cos(each) < math.cos(TURNS[-1])]
    found = [each for some in parallel_map(shifts, angles) for each in some]
    if not found:
        return None
    _, angle, shift = max(found, key=lambda each: each[0])
    turn = cmath.rect(1, angle)
    return turn, centre - turn * centre + shift


def _rings(half: Floats) -> NDArray[Any]:
    """The magnitude of the spectrum along half circles, each scaled to a mean of one and then transformed."""
    top, left = (max(length - MAX_SIDE, 0) // 2 for length in half.shape)
    middle = half[top : top + MAX_SIDE, left : left + MAX_SIDE]
    side = cv2.getOptimalDFTSize(max(*middle.shape, 16))
    square = np.zeros((side, side), np.float32)
    limit = float(2 * middle[::4, ::4].std())  # edges and glints must not outweigh the speckle
    square[: middle.shape[0], : middle.shape[1]] = middle.clip(-limit, limit)
    reach = int(BAND[1] * side) + 2
    spectrum = cv2.dft(square)  # packed: after the first column, pairs of real and imaginary parts
    spectrum = np.concatenate([spectrum[-reach:, 1 : 2 * reach + 1], spectrum[:reach, 1 : 2 * reach + 1]])
    magnitude = np.abs(spectrum.view(np.complex64))
    rings = cv2.remap(
        magnitude, *_half_circles(side, reach), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    # The frame's own edges lie along the axes in both images.
    around = cv2.blur(rings, (3, 31)) + np.float32(1e-12)
    return np.fft.rfft(rings / around - 1)


@lru_cache(4)
def _half_circles(side: int, middle: int) -> tuple[Floats, Floats]:
    """The x and y of their points, where zero frequency is in row `middle` and left of the first column."""
    radii = np.arange(BAND[0] * side, BAND[1] * side, dtype=np.float32)[:, None]
    angles = np.linspace(-np.pi / 2, np.pi / 2, side + side % 2, endpoint=False, dtype=np.float32)
    return radii * np.cos(angles) - 1, radii * np.sin(angles) + middle
