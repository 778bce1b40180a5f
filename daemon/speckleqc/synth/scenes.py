"""Pairs of speckle frames whose displacement is known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.motions import Motion, Points, Shift, cell_centres
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box, Surface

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


class Truth(NamedTuple):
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

    def pieces(self, cell_px: int = 50) -> Truth:
        """The truth about every piece in every cell, each array (pieces, rows, columns)."""
        x, y = cell_centres(self.piece.shape, cell_px)
        rows, columns = x.shape
        cells = self.piece[: rows * cell_px, : columns * cell_px].reshape(rows, cell_px, columns, cell_px)
        counts = [(cells == k).sum(1, np.int32).sum(2) for k in range(len(self.motions))]
        dx, dy = np.stack([motion(x, y) for motion in self.motions], axis=1)
        return Truth(dx, dy, np.array(counts) / cell_px**2)

    def truth(self, cell_px: int = 50) -> Truth:
        pieces = self.pieces(cell_px)
        largest = pieces.share.argmax(axis=0)[None]
        return Truth(*(np.take_along_axis(each, largest, axis=0)[0] for each in pieces))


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
    y, x = np.indices(shape, np.float32)
    dx, dy = motion(x, y)
    surface = Surface(rng, shape, grain_px, spare_px=int(max(np.abs(dx).max(), np.abs(dy).max())) + 16)
    later = surface.decorrelated(rng, correlation)
    light = later.light(motion)
    shown = np.zeros(shape, np.int8)  # which piece each pixel of the image shows
    uncovered = surface.decorrelated(rng, 0).light() if patches else light
    for index, patch in enumerate(patches, 1):
        light[patch.box.area], shown[patch.box.area] = uncovered[patch.box.area], UNSEEN
        _, end = patch.kept()
        if end.width and end.height:
            light[end.area], shown[end.area] = later.light(patch.shift, end), index
    piece = trace(shown, np.rint(x + dx), np.rint(y + dy), patches)
    if not correlation:
        piece[:] = UNSEEN
    frames = sensor.expose(rng, surface.light()), sensor.expose(rng, light)
    return Scene(*frames, [motion, *(patch.shift for patch in patches)], piece)


def trace(shown: NDArray[np.int8], x: Points, y: Points, patches: Sequence[Patch]) -> NDArray[np.int8]:
    """`Scene.piece`, from the piece that each pixel of the image shows and where the background ends."""
    border = np.pad(shown, 1, constant_values=UNSEEN)
    row, column = (
        np.clip(at + 1, 0, side + 1).astype(np.intp) for at, side in zip((y, x), shown.shape, strict=True)
    )
    piece = np.where(border[row, column] == 0, 0, UNSEEN).astype(np.int8)
    for index, patch in enumerate(patches, 1):
        start, end = patch.kept()
        piece[start.area][shown[end.area] == index] = index
    return piece
