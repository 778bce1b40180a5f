"""The parts in the history that the workflow's tests read. Results are numbered from 1 in this order."""

import numpy as np

from speckleqc.synth.motions import Shift
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box, Surface

RECIPE = {
    "name": "carton",
    "displacement": {"mm_per_px": 0.05, "limits": {"max_px": 2.0}},
    "roughness": {"limits": {"max_ra_um": 6.3}},
}
PARTS = {
    "first": "PASS",  # moved 0.2 px; the first part's images are kept
    "<b>": "PASS",  # 1.2 px
    "=1+2": "FAIL",  # 3 px
    "../x": "INVALID",  # a quarter of it is dark
    "007": "PASS",  # its top left corner slipped 1.5 px
    "\x1b[2Jµ": "INVALID",  # the speckle camera failed
    "rough": "FAIL",  # the simulated microscope's seventh surface
}


def frames():
    """The reference, and then a frame for each of PARTS."""
    rng = np.random.default_rng(0)
    surface = Surface(rng, (300, 300), 3.5)
    lights = [surface.light(Shift(dx, 0)) for dx in (0, 0.2, 1.2, 3, 0, 0, 0, 0.1)]
    lights[4][:150, :150] = 0
    corner = Box(0, 0, 100, 100)
    lights[5][corner.area] = surface.light(Shift(0, 1.5), corner)
    return [Sensor().expose(rng, light) for light in lights]
