"""Sprayed cardboard, filmed every 15 s against one reference."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.motions import Shift, affine, bulge, chain, scaled
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

FINAL_PX = 6.0  # longest vector, once soaked
FINAL_CORRELATION = 0.6
DRENCHED_CORRELATION = 0.9  # from one step to the next
SOAK_STEPS = 26  # time constant: the longest vector crosses 2 px between steps 10 and 11


class WetCardboard:
    """One square surface that swells, drifts and decorrelates as water soaks in."""

    def __init__(self, seed: int, size_px: int = 1000) -> None:
        rng = np.random.default_rng(seed)
        self._seed, self._size_px = seed, size_px
        self._surface = Surface(rng, (size_px, size_px), grain_px=3.5)
        x, y, wettest_x, wettest_y = rng.uniform(0.3, 0.7, 4) * size_px
        swelling = affine((x, y), strain_x=0.002, strain_y=0.001)  # paper swells most across its fibres
        puddle = bulge((wettest_x, wettest_y), 0.45 * size_px, 0.004)
        self._form = chain(chain(swelling, puddle), Shift(*rng.uniform(-0.001, 0.001, 2) * size_px))

    def frame(self, step: int) -> NDArray[np.uint8]:
        """The frame after `step` intervals; step 0 is the reference."""
        # The same draw at every step, so that the pattern changes gradually.
        change = np.random.default_rng([self._seed, 1])
        surface = self._surface.decorrelated(change, 1 - (1 - FINAL_CORRELATION) * _soaked(step))
        return self._exposed(surface, step)

    def drenched(self, steps: int) -> Iterator[NDArray[np.uint8]]:
        """The same swelling from step 0, while so much water goes on that the whole pattern is replaced."""
        surface, change = self._surface, np.random.default_rng([self._seed, 3])
        for step in range(steps + 1):
            yield self._exposed(surface, step)
            surface = surface.decorrelated(change, DRENCHED_CORRELATION)

    def _exposed(self, surface: Surface, step: int) -> NDArray[np.uint8]:
        light = surface.light(scaled(self._form, FINAL_PX * _soaked(step), self._size_px))
        return Sensor().expose(np.random.default_rng([self._seed, 2, step]), light)


def _soaked(step: int) -> float:
    return -math.expm1(-step / SOAK_STEPS)
