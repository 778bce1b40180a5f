"""Cameras that look at a simulated line."""

import itertools
import re
import zlib

import numpy as np

from speckleqc.cameras.base import Camera
from speckleqc.images import Image
from speckleqc.settings.cameras import SimulatedSettings
from speckleqc.synth.cardboard import WetCardboard
from speckleqc.synth.line import Defect, make_part
from speckleqc.synth.rough import rough_surface

DEFECTS = {3: Defect.BLISTER, 6: Defect.SLIP, 9: Defect.WET_SPOT}  # by the last digit of the part id
ROUGH_EVERY = 7


class SimulatedSpeckle(Camera):
    """Sees a fresh part for each part id, or, with a standing reference, one wet cardboard that swells."""

    def __init__(self, settings: SimulatedSettings) -> None:
        self._settings = settings
        self._cardboard = WetCardboard(settings.seed, settings.size_px)
        self._step = 0
        self.present(None, for_reference=False)

    def present(self, part_id: str | None, *, for_reference: bool) -> None:
        self._part_id, self._for_reference = part_id, for_reference

    def grab(self) -> Image:
        if self._part_id is None:
            step = 0 if self._for_reference else self._step
            self._step = step + 1
            return self._cardboard.frame(step)
        last_digit = re.search(r"[0-9]$", self._part_id)
        defect = DEFECTS.get(int(last_digit[0])) if last_digit else None
        part = make_part(
            zlib.crc32(f"{self._settings.seed} {self._part_id}".encode()), self._settings.size_px, defect
        )
        return part.before if self._for_reference else part.after

    def close(self) -> None:
        """There is no device to release."""


class SimulatedMicroscope(Camera):
    """Sees surfaces with an Ra of 2 to 3 µm, and now and then one of 11 to 14 µm."""

    def __init__(self, settings: SimulatedSettings) -> None:
        self._random = np.random.default_rng(settings.seed)
        self._count = itertools.count(1)

    def grab(self) -> Image:
        rough = next(self._count) % ROUGH_EVERY == 0
        ra_um = self._random.uniform(11, 14) if rough else self._random.uniform(2, 3)
        return rough_surface(int(self._random.integers(2**32)), ra_um)

    def close(self) -> None:
        """There is no device to release."""
