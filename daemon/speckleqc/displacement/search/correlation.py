"""Phase correlation of a template with a window (Kuglin and Hines, 1975), on pyFFTW.

FFTW's complex transforms are much faster than its real ones. So each real row is folded into a complex row of
half the length: its second half becomes the imaginary part, and a twist moves the frequencies by half a step.
The transform then holds just the half of the spectrum that a real row needs. This is a right-angle
convolution. It differs from the usual one only in that what wraps around sideways changes its sign.
"""

import math
from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np
import pyfftw
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.lanes import LANES, prefetch, whole_lanes
from speckleqc.compute.pool import per_thread

Spectrum = NDArray[np.complex64]
Area = tuple[int, int, int, int]  # top, bottom, left and right; it may overhang its image

_FAST_SIDES = sorted(odd << power for odd in (2, 3, 5) for power in range(4, 20))
_PADDING = 4  # rows whose length is a power of two would compete for the same lines of the cache


class _Correlator:
    """Plans and memory for one even side of the window, and so many rows of the template and of the result.

    The window and the template are transformed together, because threads queue for the GIL after each call.
    """

    def __init__(self, sizes: tuple[int, int, int]) -> None:
        side, template_rows, result_rows = sizes
        half = side // 2
        self.twist = np.exp(1j * np.pi / side * np.arange(half)).astype(np.complex64)
        self.line = np.empty(side, np.float32)
        # One axis at a time, with the spectra transposed, is faster than FFTW's own plan for both axes.
        # Two arrays serve all steps, so that they stay in the cache.
        self.spectra, self.columns = _arrays(side)
        self.folded: Spectrum = np.ndarray((side + template_rows, half), np.complex64, self.spectra)
        both = self.columns[:, : 2 * side].reshape(half, 2, side).swapaxes(0, 1)
        back: Spectrum = np.ndarray((half, side + _PADDING), np.complex64, self.columns)[:, :side]
        self.forward = _plan(self.folded, self.columns[:, : len(self.folded)].T), _plan(both, self.spectra)
        self.backward = (
            _plan(self.spectra[0], back, "BACKWARD"),
            _plan(back.T[:result_rows], self.folded[:result_rows], "BACKWARD"),
        )


@partial(per_thread, kept=32)
def _arrays(side: int) -> tuple[Spectrum, Spectrum]:
    shapes = (2, side // 2, side), (side // 2, 2 * side + _PADDING)
    return tuple(pyfftw.zeros_aligned(shape, np.complex64) for shape in shapes)


def correlate(
    image: Floats, box: Area, source: Floats, template: Area, reach: int, damping: float
) -> tuple[Floats, float]:
    """The correlation of a template with the image around a box of the same size, and its rms.

    The plane has no shift at its centre, and ends one pixel beyond the reach. It is valid until the
    thread's next call.
    """
    height, shifts = box[1] - box[0], 2 * reach + 3
    longest = max(height, box[3] - box[2])
    # A large box may lose a fifth of its side at the full reach.
    side = _FAST_SIDES[bisect_left(_FAST_SIDES, max(0.6 * longest + shifts - 1, longest))]
    work = _correlator((side, whole_lanes(height), whole_lanes(shifts)))
    _fold_pair(image, box, source, template, reach, work.twist, work.line, work.folded, work.columns)
    for step in work.forward:
        step.execute()
    energy = cross_power(work.spectra[0].ravel(), work.spectra[1].ravel(), damping / work.spectra[0].size)
    for step in work.backward:
        step.execute()
    plane: Floats = np.ndarray((shifts, shifts), np.float32, work.columns)
    _unfold(work.folded, work.twist, work.line, plane)
    return plane, math.sqrt(energy / 2)


def _plan(source: Spectrum, target: Spectrum, direction: str = "FORWARD") -> Any:
    """Measured plans differ from run to run, and their rounding with them, so this one is estimated."""
    return pyfftw.FFTW(source, target, (-1,), f"FFTW_{direction}", ("FFTW_ESTIMATE",))


_correlator = per_thread(_Correlator, 32)


@inner
def _fold(
    source: Floats, area: Area, down: int, across: int, twist: Spectrum, line: Floats, folded: Spectrum
) -> None:
    """Put the area's first pixel at (across, down), and zeros around it. Rows wrap around."""
    top, bottom, left, right = area
    first, count = max(left, 0), max(min(right, source.shape[1]) - max(left, 0), 0)
    own, second_half = line[across + first - left :], line[twist.size :]
    for i in range(line.size):
        line[i] = 0
    for row in range(len(folded)):
        target = folded[(row + down) % len(folded)]
        if 0 <= top + row < min(bottom, len(source)):
            pixels = source[top + row, first:]
            for i in range(0, count, 2 * LANES):
                prefetch(source, (top + row + 4) * source.shape[1] + first + i)
            for i in range(count):
                own[i] = pixels[i]
            for i in range(twist.size):
                target[i] = np.complex64(complex(line[i], second_half[i])) * twist[i]
        else:
            for i in range(twist.size):
                target[i] = 0


@kernel
def _fold_pair(
    image: Floats,
    box: Area,
    source: Floats,
    template: Area,
    reach: int,
    twist: Spectrum,
    line: Floats,
    folded: Spectrum,
    columns: Spectrum,
) -> None:
    """Fold the window around the box, and then the template. Clear the columns below the template."""
    side, (top, bottom, left, right) = line.size, box
    above, inset = (side - bottom + top) // 2, (side - right + left) // 2
    window = top - above, top - above + side, left - inset, left - inset + side
    # The window's rows are rolled, so that the shifts within reach come first in the result.
    _fold(image, window, reach + 1 - above, 0, twist, line, folded[:side])
    _fold(source, template, 0, inset, twist, line, folded[side:])
    for index in range(len(columns)):
        below = columns[index, len(folded) :]
        for i in range(below.size):
            below[i] = 0


@kernel
def _unfold(folded: Spectrum, twist: Spectrum, line: Floats, plane: Floats) -> None:
    """The real part holds the shifts to the right, and the imaginary part those to the left, negated."""
    half, middle = twist.size, plane.shape[1] // 2
    right = line[half:]
    for row in range(len(plane)):
        source, target = folded[row], plane[row]
        for i in range(half):
            value = source[i] * twist[i].conjugate()
            line[i], right[i] = -value.imag, value.real
        for i in range(target.size):
            target[i] = line[unsigned(half - middle + i)]


@kernel
def cross_power(image: Spectrum, reference: Spectrum, damping: float) -> float:
    """Replace `image` with the normalised cross-power spectrum, and return the sum of its squares.

    Each frequency is divided by its magnitude plus `damping` times the sum of all magnitudes: 0 is pure phase
    correlation, and a large value is plain cross-correlation.
    """
    total = energy = np.float32(0)
    for i in range(reference.size):
        cross = image[i] * reference[i].conjugate()
        image[i] = cross
        total += np.sqrt(cross.real * cross.real + cross.imag * cross.imag)
    floor = np.float32(damping * total + 1e-20)
    for i in range(reference.size):
        cross = image[i]
        magnitude = np.sqrt(cross.real * cross.real + cross.imag * cross.imag)
        scale = np.float32(1) / (magnitude + floor)
        image[i] = complex(cross.real * scale, cross.imag * scale)
        energy += (magnitude * scale) ** 2
    return float(energy)
