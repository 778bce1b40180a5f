"""A part whose speckle can be replaced step by step, so that an incremental reference must follow it."""

import numpy as np

from speckleqc.synth.defects import DEFECTS, Site
from speckleqc.synth.line import GRAIN_PX
from speckleqc.synth.motions import Shift, bulge, scaled
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

SIZE_PX = 200
DEFECT_PX = 4
SITE = Site(x=110, y=90, size_px=110, angle=0.5, other=(70, 120))


class WearingPart:
    """Each call gives a new frame of it."""

    def __init__(self, seed):
        self._rng = np.random.default_rng(seed)
        self._surface = Surface(self._rng, (SIZE_PX, SIZE_PX), GRAIN_PX)

    def wear(self, correlation):
        self._surface = self._surface.decorrelated(self._rng, correlation)

    def good(self, shift_px=0.0):
        return Sensor().expose(self._rng, self._surface.light(Shift(shift_px, 0)))

    def defective(self, kind):
        if kind in DEFECTS:
            return DEFECTS[kind](self.good(), SITE, DEFECT_PX)
        blister = scaled(bulge((SITE.x, SITE.y), 0.6 * SIZE_PX, 1), DEFECT_PX, SIZE_PX)
        light = self._surface.light(blister if kind == "blister" else None)
        if kind == "glare":
            light[40:150, 40:150] += 30
        elif kind == "laser_off":
            light[:] = 0.01  # the room's light
        return Sensor().expose(self._rng, light)
