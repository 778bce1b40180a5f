"""The motion of one cell: a displacement and its gradient."""

import math
from typing import NamedTuple

from speckleqc.compute.arrays import Doubles
from speckleqc.compute.jit import inner


class Motion(NamedTuple):
    dx: float
    dy: float
    xx: float  # change of dx along x
    xy: float  # change of dx along y
    yx: float
    yy: float


@inner
def motion_in(row: Doubles) -> Motion:
    return Motion(row[0], row[1], row[2], row[3], row[4], row[5])


@inner
def carried(motion: Motion, across: float, down: float) -> Motion:
    """The same deformation, seen from a point `across` and `down` pixels away."""
    dx = motion.dx + motion.xx * across + motion.xy * down
    dy = motion.dy + motion.yx * across + motion.yy * down
    return Motion(dx, dy, motion.xx, motion.xy, motion.yx, motion.yy)


@inner
def composed(motion: Motion, step: Motion) -> Motion:
    """`step`, in the reference's frame, and then `motion`."""
    a, b, c, d = 1 + motion.xx, motion.xy, motion.yx, 1 + motion.yy
    return Motion(
        motion.dx + a * step.dx + b * step.dy,
        motion.dy + c * step.dx + d * step.dy,
        motion.xx + a * step.xx + b * step.yx,
        motion.xy + a * step.xy + b * step.yy,
        motion.yx + c * step.xx + d * step.yx,
        motion.yy + c * step.xy + d * step.yy,
    )


@inner
def steepness(motion: Motion) -> float:
    """The largest term of the gradient: 0 for a pure shift."""
    return max(abs(motion.xx), abs(motion.xy), abs(motion.yx), abs(motion.yy))


@inner
def apart_px(first: Motion, second: Motion) -> float:
    return max(abs(first.dx - second.dx), abs(first.dy - second.dy))


@inner
def gradient_gap(first: Motion, second: Motion) -> float:
    along_x = max(abs(first.xx - second.xx), abs(first.yx - second.yx))
    return max(along_x, abs(first.xy - second.xy), abs(first.yy - second.yy))


@inner
def distortion(motion: Motion) -> float:
    """The largest stretch or squeeze in any direction, which no turn changes."""
    scale = math.hypot(2 + motion.xx + motion.yy, motion.yx - motion.xy) / 2
    return abs(scale - 1) + math.hypot(motion.xx - motion.yy, motion.xy + motion.yx) / 2
