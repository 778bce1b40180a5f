"""The tutorial's images: a calibration target, and cardboard at rest, dry on the line, and wet."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.cardboard import WetCardboard
from speckleqc.synth.line import GRAIN_PX
from speckleqc.synth.motions import Shift
from speckleqc.synth.printed_board import lit_chessboard
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

SIZE_PX = 600
MM_PER_PX = 0.0367
SQUARE_MM = 2
SHAKE_PX = 0.3  # of the running line, in each direction


def sample_images() -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Each with its relative path, less the suffix."""
    yield "target", lit_chessboard(0, SIZE_PX, SQUARE_MM / MM_PER_PX, degrees=4)
    rng, sensor = np.random.default_rng(0), Sensor()
    surface = Surface(rng, (SIZE_PX, SIZE_PX), GRAIN_PX)
    at_rest = surface.light()
    for number in range(11):
        yield f"still/{number:02}", sensor.expose(rng, at_rest)
    yield "dry/00", sensor.expose(rng, at_rest)
    for number in range(1, 31):
        light = surface.decorrelated(rng, 0.97).light(Shift(*rng.normal(0, SHAKE_PX, 2)))
        yield f"dry/{number:02}", sensor.expose(rng, light)
    cardboard = WetCardboard(0, SIZE_PX)
    for step in range(31):
        yield f"wet/{step:02}", cardboard.frame(step)
    for step, frame in enumerate(cardboard.drenched(30)):
        yield f"drenched/{step:02}", frame
