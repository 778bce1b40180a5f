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
    """Plans and buffers for one window shape. Fill `reference` and `image`, then call `correlate`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.reference: Floats = pyfftw.zeros_aligned(shape, np.float32)
        self.image: Floats = pyfftw.zeros_aligned(shape, np.float32)
        self._plane: Floats = pyfftw.zeros_aligned(shape, np.float32)
        # One axis at a time, with the spectra transposed, is a third faster than FFTW's guess for both axes.
        # The rows are padded, as rows whose length is a power of two compete for the same lines of the cache.
        height, half = shape[0], shape[1] // 2 + 1
        by_row = pyfftw.zeros_aligned((height, half), np.complex64)
        self._spectra = [pyfftw.zeros_aligned((half, height + 4), np.complex64) for _ in range(3)]
        before, after, by_column = (each[:, :height].T for each in self._spectra)
        self._size = before.size
        self._reference_steps = _plan(self.reference, by_row, 1), _plan(by_row, before, 0)
        self._image_steps = _plan(self.image, by_row, 1), _plan(by_row, after, 0)
        self._inverse_steps = (
            _plan(before, by_column, 0, "BACKWARD"),
            _plan(by_column, self._plane, 1, "BACKWARD"),
        )

    def correlate(self, damping: float = 0.0, same_image: bool = False) -> Floats:
        """The correlation plane, valid until the next call: a shift (dx, dy) peaks at [dy, dx], wrapped.

        Each frequency of the cross-power spectrum is divided by its magnitude plus `damping` times the
        mean magnitude: 0 is pure phase correlation, and a large value is plain cross-correlation.
        `same_image` reuses the last call's transform of `image`.
        """
        for step in self._reference_steps + (() if same_image else self._image_steps):
            step.execute()
        _cross_power(self._spectra[0].ravel(), self._spectra[1].ravel(), damping / self._size)
        for step in self._inverse_steps:
            step.execute()
        return self._plane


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
