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
from speckleqc.displacement.search.correlation import Area, correlate

PEAKS = 8
UNWHITENED = 1e4  # whitening would hide the repeats of a periodic pattern
TURNS = np.radians(np.arange(-10, 11, 2.5))


class Rectangle(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def propose(reference: Floats, image: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Up to PEAKS rows of (dx, dy, height), the highest first. The images are at half resolution."""
    return _peaks(image, box, reach_px, reference, _halved(box), DAMPING)


def propose_close(reference: Floats, image: Floats, box: Rectangle, dx: int, dy: int) -> Doubles:
    """As `propose`, within CLOSE_BY_PX of (dx, dy) and at full resolution, which tells close shifts apart."""
    cell, margin = reference[box.top : box.bottom, box.left : box.right], CLOSE_BY_PX + 1
    to_image = np.array([[1.0, 0, box.left + dx - margin], [0, 1, box.top + dy - margin]])
    size = cell.shape[1] + 2 * margin, cell.shape[0] + 2 * margin
    around = cv2.warpAffine(image, to_image, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    plane = np.asarray(cv2.matchTemplate(around, cell, cv2.TM_CCORR_NORMED), np.float32)
    peaks = np.zeros((PEAKS, 3))
    found = _find_peaks(plane, math.sqrt(np.square(plane).mean()), 1.0, 1, peaks)
    peaks[:, :2] += dx, dy
    return peaks[:found]


def repeats(reference: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Rows of (dx, dy, height) at which the box looks like the reference again, among them (0, 0)."""
    peaks = _peaks(reference, box, reach_px, reference, _halved(box), UNWHITENED, lowest=0.5)
    # A pattern's many repeats raise the plane's deviation, so they stand out only beside the highest.
    return peaks[peaks[:, 2] > min(MIN_PEAK_SIGMAS + 1, 0.3 * peaks[:, 2].max(initial=0))]


def echoes(reference: Floats, image: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Rows of (dx, dy, height) at which the images' difference in the box comes again, negated."""
    margin = math.ceil(reach_px) + 2
    top, left = (max(edge - margin, 0) // 2 * 2 for edge in (box.top, box.left))
    around = np.s_[top // 2 : (box.bottom + margin) // 2, left // 2 : (box.right + margin) // 2]
    difference = image[around] - reference[around]
    inside = Rectangle(box.top - top, box.bottom - top, box.left - left, box.right - left)
    return _peaks(difference, inside, reach_px, -difference, _halved(inside), UNWHITENED)


def _halved(box: Rectangle) -> Area:
    return box.top // 2, box.bottom // 2, box.left // 2, box.right // 2


def propose_turned(reference: Floats, image: Floats, box: Rectangle, reach_px: float) -> Doubles:
    """Rows of (dx, dy, angle in radians) for the box's centre, the likeliest first."""
    top, bottom, left, right = _halved(box)
    height, width = bottom - top, right - left
    found = []
    for angle in TURNS:
        to_source = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), math.degrees(angle), 1)
        to_source[:, 2] += left, top
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        turned = np.asarray(cv2.warpAffine(reference, to_source, (width, height), flags=flags), np.float32)
        peaks = _peaks(image, box, reach_px, turned, (0, height, 0, width), DAMPING)
        found += [(peak, dx, dy, angle) for dx, dy, peak in peaks[:1]]
    return np.array(sorted(found, reverse=True)).reshape(-1, 4)[:PEAKS, 1:]


def _peaks(
    image: Floats,
    box: Rectangle,
    reach_px: float,
    source: Floats,
    template: Area,
    damping: float,
    lowest: float = MIN_PEAK_SIGMAS,
) -> Doubles:
    reach = min(math.ceil(reach_px / 2) + 1, max(image.shape))
    plane, deviation = correlate(image, _halved(box), source, template, reach, damping)
    peaks = np.zeros((PEAKS, 3))
    return peaks[: _find_peaks(plane, deviation, lowest, 2, peaks)]


@inner
def _vertex(before: float, peak: float, after: float) -> float:
    """The true peak's offset from the highest sample: by a parabola if it is broad, by a sinc if sharp."""
    if min(before, after) > 0 and peak > max(before, after):
        return (after - before) / (2 * (2 * peak - before - after))
    side = max(before, after, 0.0)
    return math.copysign(side / (peak + side), after - before) if side <= peak else 0.0


@inner
def _is_summit(plane: Floats, y: int, x: int) -> bool:
    """The rim of the reach is judged on its own, so that a falling ridge has a summit where it leaves."""
    middle = len(plane) // 2
    higher, on_rim = 0, max(abs(y - middle), abs(x - middle)) == middle - 1
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            if not on_rim or max(abs(row - middle), abs(column - middle)) == middle - 1:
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
def _find_peaks(plane: Floats, deviation: float, min_height: float, step_px: int, peaks: Doubles) -> int:
    """Fill `peaks` in order of height, and return their count. The plane's border is beyond the reach."""
    lowest, count, middle = np.float32(min_height * deviation), 0, len(plane) // 2
    for y in range(1, len(plane) - 1):
        line, above = plane[y], 0
        for x in range(line.size):
            above += line[x] > lowest
        if not above:
            continue
        for x in range(1, line.size - 1):
            if line[x] > lowest and _is_summit(plane, y, x):
                dx = x - middle + _vertex(line[x - 1], line[x], line[x + 1])
                dy = y - middle + _vertex(plane[y - 1, x], line[x], plane[y + 1, x])
                _insert(peaks, step_px * dx, step_px * dy, line[x] / deviation)
                count = min(count + 1, len(peaks))
                lowest = max(lowest, np.float32(peaks[-1, 2] * deviation))
    return count
