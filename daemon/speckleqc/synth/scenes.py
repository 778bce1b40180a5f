"""Pairs of speckle frames whose displacement is known exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.motions import Motion, Points, Shift, cell_centres
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box, Light, Surface

UNSEEN = -1
MEASURABLE_SHARE = 0.75


class Patch(NamedTuple):
    """Material that slides inside a fixed outline, and uncovers other material behind it."""

    box: Box
    shift: Shift

    def kept(self) -> tuple[Box, Box]:
        """The material that stays inside the outline: where it was, and where it ends."""
        (left, top, width, height), dx, dy = self.box, round(self.shift.dx), round(self.shift.dy)
        size = max(width - abs(dx), 0), max(height - abs(dy), 0)
        return Box(left + max(-dx, 0), top + max(-dy, 0), *size), Box(
            left + max(dx, 0), top + max(dy, 0), *size
        )


class CellTruth(NamedTuple):
    """For each cell, the displacement at its centre of its largest piece that is still in view."""

    dx: Points
    dy: Points
    share: Points  # of the cell's pixels that belong to that piece

    @property
    def measurable(self) -> NDArray[np.bool_]:
        return self.share >= MEASURABLE_SHARE


@dataclass(frozen=True)
class Scene:
    reference: NDArray[Any]
    image: NDArray[Any]
    motions: Sequence[Motion]  # one for each piece of the surface
    piece: NDArray[np.int8]  # of each reference pixel; UNSEEN if the image does not show its material

    def pieces(self, cell_px: int = 50) -> CellTruth:
        """The truth about every piece in every cell, each array (pieces, rows, columns)."""
        x, y = cell_centres(self.piece.shape, cell_px)
        rows, columns = x.shape
        cells = self.piece[: rows * cell_px, : columns * cell_px].reshape(rows, cell_px, columns, cell_px)
        counts = [(cells == k).sum(1, np.int32).sum(2) for k in range(len(self.motions))]
        dx, dy = np.stack([motion(x, y) for motion in self.motions], axis=1)
        return CellTruth(dx, dy, np.array(counts) / cell_px**2)

    def truth(self, cell_px: int = 50) -> CellTruth:
        pieces = self.pieces(cell_px)
        largest = pieces.share.argmax(axis=0)[None]
        return CellTruth(*(np.take_along_axis(each, largest, axis=0)[0] for each in pieces))


def make_scene(
    seed: int,
    shape: tuple[int, int] = (1500, 1500),
    motion: Motion | None = None,
    *,
    patches: Sequence[Patch] = (),
    grain_px: float = 3.0,
    correlation: float = 1.0,
    sensor: Sensor | None = None,
) -> Scene:
    """A surface that follows `motion`, but for `patches`, which follow their own shifts instead.

    A later patch covers an earlier one. With a `correlation` of zero the frames are unrelated.
    """
    rng, motion, sensor = np.random.default_rng(seed), motion or Shift(), sensor or Sensor()
    travel_px = np.abs(motion(*np.meshgrid(np.linspace(0, shape[1], 9), np.linspace(0, shape[0], 9)))).max()
    surface = Surface(rng, shape, grain_px, spare_px=int(travel_px) + 16)
    later = surface.decorrelated(rng, correlation)
    light = later.light(motion)
    uncovered = surface.decorrelated(rng, 0).light() if patches else light
    piece = slide(light, motion, patches, uncovered, later.light)
    if not correlation:
        piece[:] = UNSEEN
    frames = sensor.expose(rng, surface.light()), sensor.expose(rng, light)
    return Scene(*frames, [motion, *(patch.shift for patch in patches)], piece)


def slide(
    light: Light,
    motion: Motion,
    patches: Sequence[Patch],
    uncovered: Light,
    view: Callable[[Shift, Box], Light],
) -> NDArray[np.int8]:
    """Paint `patches` into `light`, a frame that has followed `motion`, and return `Scene.piece`.

    `view` gives a box of the frame as it would look if all of the surface had shifted.
    """
    shown = np.zeros(light.shape, np.int8)  # the piece that each pixel of the image shows
    for index, patch in enumerate(patches, 1):
        light[patch.box.area], shown[patch.box.area] = uncovered[patch.box.area], UNSEEN
        _, end = patch.kept()
        if end.width and end.height:
            light[end.area], shown[end.area] = view(patch.shift, end), index

    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in light.shape[::-1]))
    dx, dy = motion(x, y)
    ends = (x + dx).astype(np.float32), (y + dy).astype(np.float32)
    in_view = cv2.remap((shown == 0).view(np.uint8), *ends, cv2.INTER_NEAREST)
    piece = np.where(in_view, 0, UNSEEN).astype(np.int8)
    for index, patch in enumerate(patches, 1):
        start, end = patch.kept()
        piece[start.area][shown[end.area] == index] = index
    return piece
