"""A surface that drifts and swells while its speckle is replaced."""

from functools import cache

import numpy as np

from speckleqc.synth.motions import Shift, affine, chain
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

SHAPE = (300, 320)  # leaves a strip for edge cells
STEPS = 30


def motion(step):
    return chain(affine((160, 150), strain_x=0.0005 * step), Shift(0.2 * step, -0.1 * step))


@cache
def frames(seed=1):
    """The last one keeps a correlation of 0.12 with the first."""
    rng, found = np.random.default_rng(seed), []
    surface = Surface(rng, SHAPE)
    for step in range(STEPS + 1):
        found.append(Sensor().expose(rng, surface.light(motion(step))))
        surface = surface.decorrelated(rng, 0.93)
    return tuple(found)


def errors(field, step=STEPS):
    """(2, valid cells), in pixels."""
    return (np.array([field.dx, field.dy]) - motion(step)(field.x, field.y))[:, field.valid]
