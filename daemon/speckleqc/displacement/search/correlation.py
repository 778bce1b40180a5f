"""Phase correlation of two windows (Kuglin and Hines, 1975), on pyFFTW."""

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
        half = (shape[0], shape[1] // 2 + 1)
        self._spectra = [pyfftw.zeros_aligned(half, np.complex64) for _ in range(2)]
        self._plane: Floats = pyfftw.zeros_aligned(shape, np.float32)
        # Measured plans differ from run to run, and their rounding with them.
        how = {"axes": (0, 1), "flags": ("FFTW_ESTIMATE",)}
        self._plans = (
            pyfftw.FFTW(self.reference, self._spectra[0], **how),
            pyfftw.FFTW(self.image, self._spectra[1], **how),
            pyfftw.FFTW(self._spectra[0], self._plane, direction="FFTW_BACKWARD", **how),
        )

    def correlate(self, damping: float = 0.0, same_image: bool = False) -> Floats:
        """The correlation plane, valid until the next call: a shift (dx, dy) peaks at [dy, dx], wrapped.

        Each frequency of the cross-power spectrum is divided by its magnitude plus `damping` times the
        mean magnitude: 0 is pure phase correlation, and a large value is plain cross-correlation.
        `same_image` reuses the last call's transform of `image`.
        """
        self._plans[0].execute()
        if not same_image:
            self._plans[1].execute()
        _cross_power(self._spectra[0].ravel(), self._spectra[1].ravel(), damping)
        self._plans[2].execute()
        return self._plane


correlator = per_thread(Correlator, 32)  # by the window's (height, width)


@kernel
def _cross_power(reference: Spectrum, image: Spectrum, damping: float) -> None:
    """Replace `reference` with the normalised cross-power spectrum."""
    total = np.float32(0)
    for i in range(reference.size):
        cross = image[i] * reference[i].conjugate()
        reference[i] = cross
        total += np.sqrt(cross.real * cross.real + cross.imag * cross.imag)
    floor = np.float32(damping * total / reference.size + 1e-20)
    for i in range(reference.size):
        cross = reference[i]
        scale = np.float32(1) / (np.sqrt(cross.real * cross.real + cross.imag * cross.imag) + floor)
        reference[i] = complex(cross.real * scale, cross.imag * scale)
