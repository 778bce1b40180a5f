"""Reading an image between its pixels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner, unsigned
from speckleqc.compute.lanes import LANES, Lanes, aligned_zeros, broadcast, load, store, whole_lanes
from speckleqc.displacement.motion import Motion, steepness
from speckleqc.displacement.patches import find_patch

TAPS = 8
BEFORE = 3  # taps to the left of the pixel
PHASES = 512  # fractions of a pixel that have their own taps
TWO_PASS_GRADIENT = 0.3  # a steeper motion would need more rows than the first pass has room for
BAND = 0.42  # cycles a pixel up to which the taps are accurate


def _design_taps() -> tuple[Floats, Floats]:
    """Least-squares taps for a spectrum that falls like speckle's: to interpolate, and to differentiate."""
    frequency = np.linspace(0.002, BAND, 64)[:, None]
    weight = 1 / frequency - 1 / BAND  # at a low frequency, a small error of phase is a large one of position
    turn = 2j * np.pi * frequency

    def fitted(taps: int, response: NDArray[Any]) -> NDArray[Any]:
        waves = weight * np.exp(turn * (np.arange(taps) - BEFORE))
        return np.linalg.solve((waves.conj().T @ waves).real, (waves.conj().T @ (weight * response)).real).T

    between = fitted(TAPS, np.exp(turn * np.arange(PHASES) / PHASES))
    return np.ascontiguousarray(between, np.float32), fitted(TAPS - 1, turn)[0].astype(np.float32)


BETWEEN, SLOPE = _design_taps()


def patch_stride(side: int) -> int:
    """The length of a row that has room for a square of this side and its taps, in whole lanes."""
    return whole_lanes(side + TAPS)


def patch_planes(count: int, side: int) -> Floats:
    """Scratch memory for so many squares, each with room for the rows that `resampled` passes through."""
    return aligned_zeros(count, (2 * side + 2 * TAPS) * patch_stride(side))


@inner
def _in_registers(taps: Floats) -> tuple[float, ...]:
    return taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7]


@inner
def _convolve_down(
    source: Floats, first: int, step: int, taps: Floats, rows: int, stride: int, out: Floats
) -> None:
    """The source's rows lie `step` apart. Each is read once, and then stays in a register."""
    weights, zero = _in_registers(taps), broadcast(0)
    for column in range(0, stride, LANES):
        lines = zero, zero, zero, zero, zero, zero, zero, zero
        for row in range(1 - TAPS, rows):
            entering = load(source, first + (row + TAPS - 1) * step + column)
            lines = lines[1], lines[2], lines[3], lines[4], lines[5], lines[6], lines[7], entering
            if row >= 0:
                total = weights[0] * lines[0]
                for tap in range(1, TAPS):
                    total += weights[tap] * lines[tap]
                store(out, row * stride + column, total)


@inner
def _convolve_across(source: Floats, taps: Floats, side: int, stride: int, out: Floats) -> None:
    weights = _in_registers(taps)
    for column in range(0, side, LANES):
        for at in range(column, side * stride, stride):
            total = weights[0] * load(source, at)
            for tap in range(1, TAPS):
                total += weights[tap] * load(source, at + tap)
            store(out, at, total)


@inner
def slope(patch: Floats, at: int, step: int) -> Lanes:
    """The derivative along the axis whose pixels lie `step` apart."""
    total = broadcast(0)
    for tap in range(1, BEFORE + 1):
        total += SLOPE[BEFORE + tap] * (load(patch, at + tap * step) - load(patch, at - tap * step))
    return total


@inner
def split(position: float) -> tuple[int, int]:
    """A position as its whole pixel and its phase."""
    steps = math.floor(position * PHASES + 0.5)
    return steps // PHASES, steps % PHASES


@inner
def _shifted(image: Floats, x: float, y: float, side: int, stride: int, spare: Floats, out: Floats) -> None:
    """The square of `side` pixels whose first pixel is at (x, y)."""
    (left, phase_x), (top, phase_y) = split(x), split(y)
    patch, first, step = find_patch(image, left - BEFORE, top - BEFORE, side + TAPS, stride, out[None])
    _convolve_down(patch, first, step, BETWEEN[phase_y], side, stride, spare)
    _convolve_across(spare, BETWEEN[phase_x], side, stride, out)


@inner
def _read_line(line: Floats, start: float, step: float, count: int, out: Floats, out_step: int) -> None:
    """`count` evenly spaced readings along a line of pixels."""
    one = PHASES << 16  # positions advance in fixed point
    position, advance = int((start - BEFORE) * one) + (1 << 15), int(step * one)
    last = line.size - TAPS
    for i in range(count):
        first, phase = position // one, unsigned((position >> 16) % PHASES)
        total = np.float32(0)
        if 0 <= first <= last:
            for tap in range(TAPS):
                total += BETWEEN[phase, tap] * line[unsigned(first + tap)]
        else:
            for tap in range(TAPS):
                total += BETWEEN[phase, tap] * line[min(max(first + tap, 0), line.size - 1)]
        out[unsigned(i * out_step)] = total
        position += advance


@inner
def _warped(
    image: Floats, x: float, y: float, motion: Motion, side: int, stride: int, spare: Floats, out: Floats
) -> None:
    """The square whose first pixel is at (x, y), deformed by the gradient of `motion`.

    Two passes along lines, first the image's rows and then the cell's columns (Catmull and Smith, 1980).
    """
    down = 1 + motion.yy
    top = math.floor(y + min(motion.yx, 0.0) * side) - BEFORE
    rows = int((down + abs(motion.yx)) * side) + TAPS + 2
    lean = motion.xy / down
    for row in range(rows):
        line = image[min(max(top + row, 0), image.shape[0] - 1)]
        _read_line(
            line, x + lean * (top + row - y), 1 + motion.xx - lean * motion.yx, side, spare[row:], rows
        )
    for column in range(side):
        line = spare[column * rows : (column + 1) * rows]
        _read_line(line, y - top + motion.yx * column, down, side, out[column:], stride)


@inner
def _turned(image: Floats, x: float, y: float, motion: Motion, side: int, stride: int, out: Floats) -> None:
    """As `_warped`, at any angle: each pixel is read from the square of taps around it."""
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    for row in range(side):
        for column in range(side):
            left, phase_x = split(x + (1 + motion.xx) * column + motion.xy * row - BEFORE)
            top, phase_y = split(y + motion.yx * column + (1 + motion.yy) * row - BEFORE)
            across, down, total = BETWEEN[phase_x], BETWEEN[phase_y], np.float32(0)
            inside = 0 <= left <= last_column - TAPS
            for line in range(TAPS):
                pixels = image[min(max(top + line, 0), last_row)]
                if inside:
                    for tap in range(TAPS):
                        total += down[line] * across[tap] * pixels[unsigned(left + tap)]
                else:
                    for tap in range(TAPS):
                        total += down[line] * across[tap] * pixels[min(max(left + tap, 0), last_column)]
            out[row * stride + column] = total


@inner
def resampled(
    image: Floats, left: int, top: int, motion: Motion, side: int, stride: int, spare: Floats, out: Floats
) -> None:
    """The image where a square of the reference went. `motion` is that of the square's first pixel."""
    if steepness(motion) == 0:
        _shifted(image, left + motion.dx, top + motion.dy, side, stride, spare, out)
    elif steepness(motion) < TWO_PASS_GRADIENT:
        _warped(image, left + motion.dx, top + motion.dy, motion, side, stride, spare, out)
    else:
        _turned(image, left + motion.dx, top + motion.dy, motion, side, stride, out)
