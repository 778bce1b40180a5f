"""Cameras that look at a simulated line."""

import itertools
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from speckleqc.cameras.base import GOOD_PART, Camera
from speckleqc.errors import CameraError
from speckleqc.images import Image, size_text
from speckleqc.settings.cameras import SIMULATED_EXPOSURE_US, SimulatedSettings
from speckleqc.synth.cardboard import WetCardboard
from speckleqc.synth.line import Defect, make_part
from speckleqc.synth.printed_board import lit_chessboard
from speckleqc.synth.rough import rough_surface
from speckleqc.synth.sensor import Sensor

DEFECTS = {3: Defect.BLISTER, 6: Defect.SLIP, 9: Defect.WET_SPOT}  # by the last digit of the part id
ROUGH_EVERY = 7
SQUARES_IN_VIEW = 18.35  # of 2 mm, in a view of 36.7 mm


class Simulated(Camera, ABC):
    """Exposure, gain and region act on the scene as they do in a real camera."""

    full_well_electrons = Sensor.full_well_electrons

    def __init__(self, settings: SimulatedSettings) -> None:
        self._settings = settings
        self._noise = np.random.default_rng([settings.seed, 1])
        self._scene: Image | None = None  # of the last grab
        self._previews: dict[bool, Iterator[Image]] = {}
        self.present(None, for_reference=False)

    def present(self, part_id: str | None, *, for_reference: bool) -> None:
        self._part_id, self._for_reference = part_id, for_reference

    def grab(self) -> Image:
        self._scene, self._previews = self._next_scene(), {}
        if (self._settings.exposure_us, self._settings.gain_db) == (SIMULATED_EXPOSURE_US, 0):
            return self._in_region(self._scene)
        return self._exposed(self._scene)

    def preview(self, *, chessboard: bool) -> Image:
        """Two exposures take turns, as making one takes longer than a real camera does."""
        if not (frames := self._previews.get(chessboard)):
            seed, size_px = self._settings.seed, self._settings.size_px
            scene = lit_chessboard(seed, size_px, size_px / SQUARES_IN_VIEW) if chessboard else self._scene
            scene = self._first_scene() if scene is None else scene
            frames = self._previews[chessboard] = itertools.cycle([self._exposed(scene) for _ in range(2)])
        return next(frames).copy()

    def close(self) -> None:
        """There is no device to release."""

    @abstractmethod
    def _first_scene(self) -> Image:
        """What the live view shows before the first part."""

    @abstractmethod
    def _next_scene(self) -> Image:
        """The part that was presented, at the usual exposure."""

    def _exposed(self, scene: Image) -> Image:
        gain = 10 ** (self._settings.gain_db / 20)
        sensor = Sensor(
            level=gain * self._settings.exposure_us / SIMULATED_EXPOSURE_US,
            corner=1,
            full_well_electrons=self.full_well_electrons / gain,
        )
        return sensor.expose(self._noise, np.divide(self._in_region(scene), 255, dtype=np.float32))

    def _in_region(self, scene: Image) -> Image:
        if not (region := self._settings.region):
            return scene
        inside = scene[region.y_px :, region.x_px :][: region.height_px, : region.width_px]
        if inside.shape != (region.height_px, region.width_px):
            raise CameraError(f"The region does not fit the sensor of {size_text(scene)}. Make it smaller.")
        return inside.copy()


class SimulatedSpeckle(Simulated):
    """Sees a fresh part for each part id, or, with a standing reference, one wet cardboard that swells."""

    def __init__(self, settings: SimulatedSettings) -> None:
        super().__init__(settings)
        self._cardboard = WetCardboard(settings.seed, settings.size_px)
        self._step = 0

    def _first_scene(self) -> Image:
        return self._cardboard.frame(0)

    def _next_scene(self) -> Image:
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


class SimulatedMicroscope(Simulated):
    """Sees surfaces with an Ra of 2 to 3 µm, and now and then one of 11 to 14 µm."""

    full_well_electrons = 1e9  # its scenes already have all the noise that the model knows

    def __init__(self, settings: SimulatedSettings) -> None:
        super().__init__(settings)
        self._random = np.random.default_rng(settings.seed)
        self._count = itertools.count(1)

    def _first_scene(self) -> Image:
        return rough_surface(self._settings.seed, 2.5)

    def _next_scene(self) -> Image:
        rough = next(self._count) % ROUGH_EVERY == 0 and not (self._part_id or "").endswith(GOOD_PART)
        ra_um = self._random.uniform(11, 14) if rough else self._random.uniform(2, 3)
        return rough_surface(int(self._random.integers(2**32)), ra_um)
