"""Sprayed cardboard, filmed every 15 s against one reference."""

import math

import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.motions import Shift, affine, bulge, chain, scaled
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

FINAL_PX = 6.0  # longest vector, once soaked
FINAL_CORRELATION = 0.6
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
        soaked = -math.expm1(-step / SOAK_STEPS)
        # The same draw at every step, so that the pattern changes gradually.
        change = np.random.default_rng([self._seed, 1])
        surface = self._surface.decorrelated(change, 1 - (1 - FINAL_CORRELATION) * soaked)
        light = surface.light(scaled(self._form, FINAL_PX * soaked, self._size_px))
        return Sensor().expose(np.random.default_rng([self._seed, 2, step]), light)
