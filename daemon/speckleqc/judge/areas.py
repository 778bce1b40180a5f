"""Where a recipe's masks and zones lie in the image."""

import math
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.errors import InputError
from speckleqc.images import read_image, size_text
from speckleqc.recipe import Area, DisplacementRecipe

Flags = NDArray[np.bool_]
MAX_GREY_SHARE = 0.05


class Layout:
    """A recipe's areas, drawn for images of one shape."""

    def __init__(self, recipe: DisplacementRecipe, shape: tuple[int, ...]) -> None:
        self._recipe = recipe
        self._shape = shape
        self.measured: Flags | None = None  # per pixel; None for all of them
        if recipe.ignore:
            self.measured = np.ones(shape, bool)
            for area in recipe.ignore:
                self.measured &= ~self._pixels(area)
        self.zones = {zone.name: self._cells(zone) for zone in recipe.zones}

    def _cells(self, area: Area) -> Flags:
        """Every cell that the area touches, so that no part of a zone escapes its limits."""
        side = self._recipe.cell_px
        rows, columns = self._shape[0] // side, self._shape[1] // side
        pixels = self._pixels(area)[: rows * side, : columns * side]
        return np.asarray(pixels.reshape(rows, side, columns, side).any(axis=(1, 3)))

    def _pixels(self, area: Area) -> Flags:
        if area.image:
            image = read_mask(area.image)
            if image.shape != self._shape:
                raise InputError(
                    f"The mask {area.image} is {size_text(image)}, but the reference is "
                    f"{self._shape[1]} x {self._shape[0]} px. Draw it white on black, at that size."
                )
            return image
        box_px = area.box_px or [length_mm / (self._recipe.mm_per_px or 1) for length_mm in area.box_mm or ()]
        left, top, width, height = (round(length_px, 6) for length_px in box_px)
        pixels = np.zeros(self._shape, bool)
        pixels[int(top) : math.ceil(top + height), int(left) : math.ceil(left + width)] = True
        return pixels


def read_mask(path: Path) -> Flags:
    """Where the image is white. Grey is allowed only for soft edges, as speckle must not pass for a mask."""
    image = read_image(path)
    white = int(image.max())
    if np.mean((image > 0.1 * white) & (image < 0.9 * white)) > MAX_GREY_SHARE:
        raise InputError(f"The mask {path} is largely grey. Paint the area white and all else black.")
    return np.asarray(image > white / 2)


def largest_patch(cells: Flags) -> int:
    """How many cells the largest group holds, where a corner counts as touching."""
    if not cells.any():
        return 0
    labels = cv2.connectedComponents(cells.astype(np.uint8), connectivity=8)[1]
    return int(np.bincount(labels[cells]).max())
