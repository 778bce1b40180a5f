"""Fully developed laser speckle, as a lens with a round pupil images it.

A rough surface gives every plane wave in the pupil an independent complex Gaussian amplitude, and a
camera sees the squared modulus of their sum. That sum is band-limited, so it can be moved by any fraction
of a pixel before it is squared and sampled: fine grain then aliases as it does on a real sensor.
"""

import copy
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.motions import Motion, Shift, arrival

Light = NDArray[np.float32]  # (height, width), with a mean of one where the beam is undisturbed
Waves = NDArray[np.complex64]

_APERTURE = np.array([1, 22, 1], np.float32) / 24  # from point samples to means over their squares
_NODE_STEP = 4  # a motion is inverted at every fourth sample, and is linear in between
_BAND_SAMPLES = 16_000  # warped together; few enough to stay in the processor's cache


class Box(NamedTuple):
    """A rectangle of pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def area(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


class Surface:
    """One rough surface under a frame of `shape` (height, width).

    `grain_px`, from 1 up, is wavelength x f-number / pixel pitch: the period of the finest fringes.
    The pattern repeats `spare_px` beyond the frame, so give at least the largest motion.
    """

    def __init__(
        self, rng: np.random.Generator, shape: tuple[int, int], grain_px: float = 3.0, spare_px: int = 16
    ) -> None:
        self.shape = shape
        self._samples = math.ceil(2 / grain_px)  # to a pixel's side: intensity has twice the waves' band
        self._period_px = [cv2.getOptimalDFTSize(side + spare_px) for side in shape]
        reach = [int(period / (2 * grain_px)) for period in self._period_px]
        self._orders = [np.arange(-most, most + 1) for most in reach]
        self._cycles_y, self._cycles_x = (k / px for k, px in zip(self._orders, self._period_px, strict=True))
        self._pupil = self._cycles_y[:, None] ** 2 + self._cycles_x**2 <= (2 * grain_px) ** -2
        self._amplitudes = self._draw(rng)

    def decorrelated(self, rng: np.random.Generator, correlation: float) -> "Surface":
        """This surface after a change that leaves `correlation` between the two intensity patterns."""
        later = copy.copy(self)
        kept, lost = math.sqrt(correlation), math.sqrt(1 - correlation)
        later._amplitudes = kept * self._amplitudes + lost * self._draw(rng)
        return later

    def light(self, motion: Motion | None = None, box: Box | None = None) -> Light:
        """What each pixel of the frame, or of a box in it, collects once the surface has moved."""
        motion = motion or Shift()
        if box is None and isinstance(motion, Shift):
            waves = self._shifted(motion)
        else:
            waves = self._warped(motion, box or Box(0, 0, self.shape[1], self.shape[0]))
        intensity = cv2.sepFilter2D(waves.real**2 + waves.imag**2, -1, _APERTURE, _APERTURE)
        share = 1 / self._samples
        return np.asarray(cv2.resize(intensity, None, fx=share, fy=share, interpolation=cv2.INTER_AREA))

    def _draw(self, rng: np.random.Generator) -> Waves:
        draws = rng.standard_normal((*self._pupil.shape, 2), np.float32).view(np.complex64)[..., 0]
        return np.asarray(draws * self._pupil / math.sqrt(2 * self._pupil.sum()), np.complex64)

    def _sum_waves(self, gain_y: NDArray[Any], gain_x: NDArray[Any]) -> Waves:
        """One period of the sum, with a gain for each row and column of the pupil."""
        spectrum = np.zeros([period * self._samples for period in self._period_px], np.complex64)
        spectrum[np.ix_(*self._orders)] = self._amplitudes * np.outer(gain_y, gain_x)
        pairs = spectrum[..., None].view(np.float32)
        return np.asarray(cv2.idft(pairs, dst=pairs)).view(np.complex64)[..., 0]

    def _shifted(self, shift: Shift) -> Waves:
        ramp_y = np.exp(-2j * np.pi * self._cycles_y * shift.dy)
        ramp_x = np.exp(-2j * np.pi * self._cycles_x * shift.dx)
        height, width = (side * self._samples for side in self.shape)
        return self._sum_waves(ramp_y, ramp_x)[:height, :width]

    def _warped(self, motion: Motion, box: Box) -> Waves:
        # Dividing by the cubic B-spline's response turns samples into its coefficients.
        gains = (np.sinc(cycles / self._samples) ** -4 for cycles in (self._cycles_y, self._cycles_x))
        coefficients = np.pad(self._sum_waves(*gains), (1, 2), mode="wrap")
        x, y = self._sources(motion, box)
        rows = max(_BAND_SAMPLES // x.shape[1], 1)
        bands = [slice(top, top + rows) for top in range(0, len(x), rows)]
        return np.concatenate([_spline(coefficients, x[band], y[band]) for band in bands])

    def _sources(self, motion: Motion, box: Box) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each sample of the box, the x and y (in samples) that its material came from."""
        n, step = self._samples, _NODE_STEP
        left, top, width, height = (side * n for side in box)
        nodes_x = left + (np.arange(width // step + 3) - 0.5) * step - 0.5
        nodes_y = top + (np.arange(height // step + 3) - 0.5) * step - 0.5
        moves = arrival(motion, *np.meshgrid((nodes_x + 0.5) / n - 0.5, (nodes_y + 0.5) / n - 0.5))
        inner = Box(step, step, width, height).area
        dx, dy = (cv2.resize((n * each).astype(np.float32), None, fx=step, fy=step)[inner] for each in moves)
        y, x = (
            np.arange(start, start + count, dtype=np.float32)
            for start, count in ((top, height), (left, width))
        )
        return x - dx, y[:, None] - dy


def _spline(coefficients: Waves, x: NDArray[Any], y: NDArray[Any]) -> Waves:
    """A periodic cubic B-spline at (x, y); its coefficients are padded by one before and two after."""
    height, stride = coefficients.shape
    column, weights_x = _taps(x, stride - 3)
    row, weights_y = _taps(y, height - 3)
    first, flat = row * stride + column, coefficients.ravel()
    total = np.zeros(x.shape, np.complex64)
    for down, weight in enumerate(weights_y):
        line = flat[down * stride :].take(first) * weights_x[0]
        for across in (1, 2, 3):
            line += flat[down * stride + across :].take(first) * weights_x[across]
        total += line * weight
    return total


def _taps(position: NDArray[Any], period: int) -> tuple[NDArray[np.intp], list[Waves]]:
    whole = np.floor(position)
    after = position - whole
    before = 1 - after
    inner = [2 / 3 - gap * gap * (1 - gap / 2) for gap in (after, before)]
    weights = (before * before * before / 6, *inner, after * after * after / 6)
    wrapped = whole - period * np.floor(whole / period)
    return wrapped.astype(np.intp), [weight.astype(np.complex64) for weight in weights]
