"""Parts on a simulated line, each seen before and after a process step."""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.motions import Motion, Shift, affine, bulge, chain, scaled
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box, Light, Surface

GRAIN_PX = 3.5
DRIFT_PX = 0.3  # the most that a good part moves


class Defect(Enum):
    BLISTER = "blister"
    SLIP = "slip"
    WET_SPOT = "wet_spot"
    GLARE = "glare"
    LASER_OFF = "laser_off"


@dataclass(frozen=True)
class SimulatedPart:
    before: NDArray[np.uint8]
    after: NDArray[np.uint8]
    box: Box | None  # outline of a slip, wet spot or glare in `after`; the core of a blister


def make_part(
    seed: int, size_px: int = 1000, defect: Defect | None = None, defect_px: float = 4.0, loose: bool = False
) -> SimulatedPart:
    """A square part; `before` depends on `seed` and `size_px` alone.

    `defect_px` is the longest vector of a blister or slip over the centres of 50 px cells. A `loose` part
    also moves as a whole, by up to 2% of its side and one degree.
    """
    rng, sensor = np.random.default_rng(seed), Sensor()
    surface = Surface(rng, (size_px, size_px), GRAIN_PX, spare_px=size_px // 16)
    before = sensor.expose(rng, surface.light())

    later = surface.decorrelated(rng, rng.uniform(0.93, 0.98))
    box = _place(rng, size_px)
    drift, slip = _any_way(rng, rng.uniform(0, DRIFT_PX)), _any_way(rng, defect_px)
    # A blister or slip replaces the drift, so that its size is exactly the one asked for.
    motion: Motion = Shift() if defect in (Defect.BLISTER, Defect.SLIP) else drift
    rigid = _jolt(rng, size_px) if loose else Shift()
    if defect is Defect.BLISTER:
        centre = box.left + box.width / 2, box.top + box.height / 2
        motion = scaled(bulge(centre, min(1.5 * box.width, 0.6 * size_px), 1), defect_px, size_px)
    light = later.light(chain(motion, rigid))

    if defect is Defect.SLIP:
        light[box.area] = later.light(chain(slip, rigid), box)
    elif defect is Defect.WET_SPOT:
        wet = Surface(rng, (box.height, box.width), GRAIN_PX).light()
        np.copyto(light[box.area], 0.7 * wet, where=_disc(box.width) > 0)
    elif defect is Defect.GLARE:
        light[box.area] += 30 * _disc(box.width)
    elif defect is Defect.LASER_OFF:
        light[:] = 0.01  # the room's light
    return SimulatedPart(
        before, sensor.expose(rng, light), None if defect in (None, Defect.LASER_OFF) else box
    )


def _any_way(rng: np.random.Generator, length_px: float) -> Shift:
    angle = rng.uniform(0, 2 * np.pi)
    return Shift(length_px * np.cos(angle), length_px * np.sin(angle))


def _jolt(rng: np.random.Generator, size_px: int) -> Motion:
    middle = (size_px - 1) / 2
    turn = affine((middle, middle), degrees=rng.uniform(-1, 1))
    return chain(turn, _any_way(rng, rng.uniform(0, 0.02 * size_px)))


def _place(rng: np.random.Generator, size_px: int) -> Box:
    """A square of 150 px or more (over half of a small frame), which often touches an edge."""
    side = round(max(rng.uniform(0.15, 0.25) * size_px, min(150, 0.55 * size_px)))
    left, top = np.clip(rng.integers(size_px, size=2) - side // 2, 0, size_px - side).tolist()
    return Box(left, top, side, side)


def _disc(side_px: int) -> Light:
    disc = np.zeros((side_px, side_px), np.float32)
    cv2.circle(disc, (side_px // 2, side_px // 2), side_px // 2, (1.0,), cv2.FILLED)
    return disc
