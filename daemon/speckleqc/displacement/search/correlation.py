"""Phase correlation of two windows (Kuglin and Hines, 1975), on pyFFTW."""

from typing import Any

import numpy as np
import pyfftw
from numpy.typing import NDArray

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import kernel
from speckleqc.compute.pool import per_thread

Spectrum = NDArray[np.complex64]


class Correlator:
    """Plans and memory for one window shape.

    Put the image into `window` and call `take_image`. Then put a reference there, and call `correlate`.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        # One axis at a time, with the spectra transposed, is faster than FFTW's own plan for both axes. Their
        # rows are padded, as rows whose length is a power of two compete for the same lines of the cache.
        height, half = shape[0], shape[1] // 2 + 1
        # Three arrays serve all steps, so that they stay in the cache.
        self._own, between, self._image = (
            pyfftw.zeros_aligned((half, height + 4), np.complex64) for _ in range(3)
        )
        self.window: Floats = np.ndarray(shape, np.float32, self._own)
        self._by_row: Spectrum = np.ndarray((height, half), np.complex64, between)
        own, by_column, image = (each[:, :height].T for each in (self._own, between, self._image))
        self._along_rows: dict[int, Any] = {}
        self._to_own, self._to_image = _plan(self._by_row, own, 0), _plan(self._by_row, image, 0)
        self._back = _plan(own, by_column, 0, "BACKWARD"), _plan(by_column, self.window, 1, "BACKWARD")

    def take_image(self) -> None:
        self._transform_rows(0)
        self._to_image.execute()

    def correlate(self, damping: float = 0.0, blank_rows: int = 0) -> Floats:
        """The correlation plane, in `window`: a shift (dx, dy) peaks at [dy, dx], wrapped.

        Each frequency of the cross-power spectrum is divided by its magnitude plus `damping` times the
        mean magnitude: 0 is pure phase correlation, and a large value is plain cross-correlation.
        `blank_rows` at the top of the reference, and as many at its bottom, are known to be zero.
        """
        self._transform_rows(blank_rows // 4 * 4)  # rounded, so that few plans are made
        self._to_own.execute()
        _cross_power(self._own.ravel(), self._image.ravel(), damping / self._by_row.size)
        for step in self._back:
            step.execute()
        return self.window

    def _transform_rows(self, blank: int) -> None:
        end = len(self.window) - blank
        if blank not in self._along_rows:
            self._along_rows[blank] = _plan(self.window[blank:end], self._by_row[blank:end], 1)
        self._by_row[:blank] = self._by_row[end:] = 0
        self._along_rows[blank].execute()


def _plan(source: NDArray[Any], target: NDArray[Any], axis: int, direction: str = "FORWARD") -> Any:
    """Measured plans differ from run to run, and their rounding with them, so this one is estimated."""
    flags = ("FFTW_ESTIMATE", *(["FFTW_DESTROY_INPUT"] if direction == "BACKWARD" else []))
    return pyfftw.FFTW(source, target, (axis,), f"FFTW_{direction}", flags)


correlator = per_thread(Correlator, 32)  # by the window's (height, width)


@kernel
def _cross_power(reference: Spectrum, image: Spectrum, damping: float) -> None:
    """Replace `reference` with the normalised cross-power spectrum. `damping` is of the summed magnitudes."""
    total = np.float32(0)
    for i in range(reference.size):
        cross = image[i] * reference[i].conjugate()
        reference[i] = cross
        total += np.sqrt(cross.real * cross.real + cross.imag * cross.imag)
    floor = np.float32(damping * total + 1e-20)
    for i in range(reference.size):
        cross = reference[i]
        scale = np.float32(1) / (np.sqrt(cross.real * cross.real + cross.imag * cross.imag) + floor)
        reference[i] = complex(cross.real * scale, cross.imag * scale)
