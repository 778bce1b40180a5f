"""A printed chessboard under the laser."""

import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.line import GRAIN_PX
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

INK = 0.12  # the share of the paper's light that toner returns


def lit_chessboard(seed: int, size_px: int, square_px: float, *, degrees: float = 0) -> NDArray[np.uint8]:
    """A board that fills a square frame, with a corner anywhere."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[:size_px, :size_px]
    place = (x + 1j * y) * np.exp(1j * np.radians(degrees)) / square_px + complex(*rng.uniform(0, 2, 2))
    black = (np.floor(place.real) + np.floor(place.imag)) % 2 == 1
    light = Surface(rng, (size_px, size_px), GRAIN_PX).light()
    light[black] *= INK
    return Sensor().expose(rng, light)
