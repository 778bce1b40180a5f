"""Candidate shifts, from the phase correlation of a box of the reference with its surroundings in the image.

The search runs at half resolution: four times faster, and a candidate need only be right to a pixel.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from speckleqc.compute.arrays import Doubles, Floats
from speckleqc.compute.jit import inner, kernel
from speckleqc.displacement.criteria import CLOSE_BY_PX, DAMPING, MIN_PEAK_SIGMAS
from speckleqc.displacement.search.correlation import correlator

PEAKS = 8
UNWHITENED = 1e4  # whitening would hide the repeats of a periodic pattern
TURNS = np.radians(np.arange(-10, 11, 2.5))
_FAST_SIDES = sorted(odd << power for odd in (2, 3, 5) for power in range(4, 20))


class Rectangle(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def propose(reference: Floats, image: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Up to PEAKS rows of (dx, dy, height), the highest first. The images are at half resolution."""
    return _Window(image, box, reach_px).peaks(_halved(reference, box), DAMPING)


def propose_close(reference: Floats, image: Floats, box: Rectangle, dx: int, dy: int) -> Doubles:
    """As `propose`, within CLOSE_BY_PX of (dx, dy) and at full resolution, which tells close shifts apart."""
    cell, margin = reference[box.top : box.bottom, box.left : box.right], CLOSE_BY_PX + 1
    around = np.empty(np.add(cell.shape, 2 * margin), np.float32)
    _paste(image, margin - box.top - dy, margin - box.left - dx, around)
    matched = cv2.matchTemplate(around, cell, cv2.TM_CCORR_NORMED)
    plane = np.fft.ifftshift(np.asarray(matched, np.float32))
    peaks = np.zeros((PEAKS, 3))
    found = _find_peaks(plane, CLOSE_BY_PX, 1.0, peaks)
    peaks[:, :2] += dx, dy
    return peaks[:found]


def repeats(reference: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Rows of (dx, dy, height) at which the box looks like the reference again, among them (0, 0)."""
    peaks = _Window(reference, box, reach_px).peaks(_halved(reference, box), UNWHITENED, lowest=0.5)
    # A pattern's many repeats raise the plane's deviation, so they stand out only beside the highest.
    return peaks[peaks[:, 2] > min(MIN_PEAK_SIGMAS + 1, 0.3 * peaks[:, 2].max(initial=0))]


def echoes(reference: Floats, image: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Rows of (dx, dy, height) at which the images' difference in the box comes again, negated."""
    margin = math.ceil(reach_px) + 2
    top, left = (max(edge - margin, 0) // 2 * 2 for edge in (box.top, box.left))
    around = Rectangle(top, box.bottom + margin, left, box.right + margin)
    difference = _halved(image, around) - _halved(reference, around)
    inside = Rectangle(box.top - top, box.bottom - top, box.left - left, box.right - left)
    return _Window(difference, inside, reach_px).peaks(-_halved(difference, inside), UNWHITENED)


def _halved(half: Floats, box: Rectangle) -> Floats:
    return half[box.top // 2 : box.bottom // 2, box.left // 2 : box.right // 2]


def propose_turned(reference: Floats, image: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Rows of (dx, dy, angle in radians) for the box's centre, the likeliest first."""
    window = _Window(image, box, reach_px)
    height, width = window.box_shape
    found = []
    for angle in TURNS:
        to_source = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), math.degrees(angle), 1)
        to_source[:, 2] += box.left // 2, box.top // 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        turned = np.asarray(cv2.warpAffine(reference, to_source, (width, height), flags=flags), np.float32)
        found += [(peak, dx, dy, angle) for dx, dy, peak in window.peaks(turned, DAMPING)[:1]]
    return np.array(sorted(found, reverse=True)).reshape(-1, 4)[:PEAKS, 1:]


class _Window:
    """The image around a box, loaded into this thread's correlator."""

    def __init__(self, image: Floats, box: Rectangle, reach_px: float) -> None:
        self.box_shape = (box.bottom // 2 - box.top // 2, box.right // 2 - box.left // 2)
        self._reach = min(math.ceil(reach_px / 2) + 1, max(image.shape))
        # A large box may lose a fifth of its side at the full reach.
        longest = max(self.box_shape)
        needed = max(0.6 * longest + 2 * self._reach + 2, longest)
        side = next(side for side in _FAST_SIDES if side >= needed)
        self._inset = (side - self.box_shape[0]) // 2, (side - self.box_shape[1]) // 2
        self._correlator = correlator((side, side))
        _paste(image, self._inset[0] - box.top // 2, self._inset[1] - box.left // 2, self._correlator.window)
        self._correlator.take_image()

    def peaks(self, template: Floats, damping: float, lowest: float = MIN_PEAK_SIGMAS) -> Doubles:
        _paste(template, *self._inset, self._correlator.window)
        plane = self._correlator.correlate(damping, blank_rows=self._inset[0])
        peaks = np.zeros((PEAKS, 3))
        count = _find_peaks(plane, self._reach, lowest, peaks)
        peaks[:, :2] *= 2
        return peaks[:count]


def _paste(source: Floats, top: int, left: int, target: Floats) -> None:
    """Put the source's first pixel at (left, top) of the target, and zeros around it."""
    height, width = target.shape
    seen = source[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    if not seen.size:
        target.fill(0)
        return
    top, left = max(top, 0), max(left, 0)
    margins = top, height - top - len(seen), left, width - left - seen.shape[1]
    cv2.copyMakeBorder(seen, *margins, cv2.BORDER_CONSTANT | cv2.BORDER_ISOLATED, target)


@inner
def _vertex(before: float, peak: float, after: float) -> float:
    """The true peak's offset from the highest sample: by a parabola if it is broad, by a sinc if sharp."""
    if min(before, after) > 0 and peak > max(before, after):
        return (after - before) / (2 * (2 * peak - before - after))
    side = max(before, after, 0.0)
    return math.copysign(side / (peak + side), after - before) if side <= peak else 0.0


@inner
def _is_summit(plane: Floats, y: int, x: int, reach: int) -> bool:
    """The rim of the reach is judged on its own, so that a falling ridge has a summit where it leaves."""
    higher, on_rim = 0, max(abs(y), abs(x)) == reach
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            if not on_rim or max(abs(row), abs(column)) == reach:
                higher += plane[row, column] > plane[y, x]
    return higher == 0


@inner
def _insert(peaks: Doubles, dx: float, dy: float, height: float) -> None:
    place = len(peaks) - 1
    while place and peaks[place - 1, 2] < height:
        for term in range(3):
            peaks[place, term] = peaks[place - 1, term]
        place -= 1
    peaks[place, 0], peaks[place, 1], peaks[place, 2] = dx, dy, height


@kernel
def _find_peaks(plane: Floats, reach: int, min_height: float, peaks: Doubles) -> int:
    """Fill `peaks` in order of height, and return their count. Negative shifts index from the far end."""
    energy = np.float32(0)
    for row in range(plane.shape[0]):
        for column in range(plane.shape[1]):
            energy += plane[row, column] ** 2
    deviation = math.sqrt(energy / plane.size)
    lowest, count = np.float32(min_height * deviation), 0
    for y in range(-reach, reach + 1):
        line, above = plane[y], 0
        for i in range(line.size):
            above += line[i] > lowest
        if not above:
            continue
        for x in range(-reach, reach + 1):
            if line[x] > lowest and _is_summit(plane, y, x, reach):
                dx = x + _vertex(line[x - 1], line[x], line[x + 1])
                dy = y + _vertex(plane[y - 1, x], line[x], plane[y + 1, x])
                _insert(peaks, dx, dy, line[x] / deviation)
                count = min(count + 1, len(peaks))
                lowest = max(lowest, np.float32(peaks[-1, 2] * deviation))
    return count
