"""Where a recipe's masks and zones lie in the image."""

import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from speckleqc.compute.arrays import Flags
from speckleqc.displacement.blocks import BLOCK_PX, cell_corners, sums_in_squares, whole_blocks
from speckleqc.displacement.field import EdgeCell, Spot
from speckleqc.displacement.part import MAX_POLYGONS
from speckleqc.errors import InputError
from speckleqc.images import read_image, size_text
from speckleqc.inspection.figures import displacement_plans
from speckleqc.recipe import Area, DisplacementRecipe, Place, Zone

Outline = list[list[tuple[int, int]]]  # polygons of (x, y)
MAX_GREY_SHARE = 0.05
MIN_IN_FRAME = 0.5  # of a zone
FARTHEST_PX = 30_000  # of a corner: OpenCV draws in 32 bits, of which 16 are fractions


class Region:
    """Every cell that an area touches, so that no part of a zone escapes its limits."""

    def __init__(self, pixels: Flags, cell_px: int, step_px: int) -> None:
        self._cell_px = cell_px
        self._blocks = ~whole_blocks(~pixels)
        corners = cell_corners(pixels.shape, cell_px, step_px)
        self.cells: Flags = sums_in_squares(pixels, corners, corners + cell_px) > 0

    def holds_edge_cell(self, cell: EdgeCell) -> bool:
        return self._any(cell.x, cell.y, self._cell_px, self._cell_px)

    def touches(self, spot: Spot) -> bool:
        """With the middle of the spot."""
        width_px, height_px = (min(side or spot.size_px, spot.size_px) for side in spot[3:])
        return self._any(spot.x, spot.y, width_px, height_px)

    def may_touch(self, spot: Spot) -> bool:
        return self._any(spot.x, spot.y, *(side + 2 * BLOCK_PX for side in spot[3:]))

    def _any(self, x: float, y: float, width_px: float, height_px: float) -> bool:
        """Whether the area reaches into the box around (x, y)."""
        rows, columns = (
            slice(
                int(max(place - side / 2 + 1, 0) // BLOCK_PX), int((place + side / 2 - 0.5) // BLOCK_PX) + 1
            )
            for place, side in ((y, height_px), (x, width_px))
        )
        return bool(self._blocks[rows, columns].any())


class Layout:
    """A recipe's areas, drawn for images of one shape, and for a part that lies `seat_px` aside."""

    def __init__(
        self,
        recipe: DisplacementRecipe,
        shape: tuple[int, ...],
        masks: Mapping[Path, Flags] | None = None,
        seat_px: tuple[int, int] = (0, 0),
    ) -> None:
        self._recipe, self._shape, self.seat_px = recipe, shape, seat_px
        self.plans = displacement_plans(recipe)
        self._masks = read_masks(recipe) if masks is None else masks
        self.measured: Flags | None = None  # per pixel; None for all of them
        if recipe.ignore:
            self.measured = np.ones(shape, bool)
            for area in recipe.ignore:
                self.measured &= ~self._seated(self._pixels(area))
        grid = recipe.cell_px, recipe.step_px or recipe.cell_px
        self.whole = Region(np.ones(shape, bool), *grid)
        self.zones: dict[str, Region] = {}
        self.outlines: dict[str, Outline] = {}  # for pictures
        for zone in recipe.zones:
            pixels = self._seated(drawn := self._zone(zone))
            if np.count_nonzero(pixels) < (1 - recipe.trust.max_out_of_view_share) * np.count_nonzero(drawn):
                raise InputError(
                    f"The part lies so far aside that zone '{zone.name}' leaves the frame. Seat it as usual."
                )
            self.zones[zone.name] = Region(pixels, *grid)
            self.outlines[zone.name] = _outline(pixels)
        self.places: dict[str, list[complex]] = {}  # of each point, and each extensometer's ends: x + iy
        for point in recipe.points:
            self._place(point.name, (point.at_px, point.at_mm))
        for line in recipe.extensometers:
            self._place(line.name, (line.from_px, line.from_mm), (line.to_px, line.to_mm))

    def _place(self, name: str, *in_px_or_mm: tuple[Place | None, Place | None]) -> None:
        scale, (height, width) = self._recipe.mm_per_px or 1, self._shape
        places = [complex(*px) if px else complex(*mm or ()) / scale for px, mm in in_px_or_mm]
        if any(place.real > width or place.imag > height for place in places):
            raise InputError(
                f"'{name}' lies outside the frame of {width} x {height} px. A place is [x, y]; correct it."
            )
        self.places[name] = [place + complex(*self.seat_px) for place in places]
        self.outlines[name] = [[(round(place.real), round(place.imag)) for place in self.places[name]]]

    def _zone(self, zone: Zone) -> Flags:
        pixels = self._pixels(zone)
        if zone.image:
            return pixels
        corners = np.array(zone.outline_px(self._recipe.mm_per_px), np.float32)
        if pixels.sum() <= MIN_IN_FRAME * cv2.contourArea(corners):
            raise InputError(
                f"Most of zone '{zone.name}' lies outside the frame of {size_text(pixels)}. "
                "A box is [left, top, width, height], and a circle is [x, y, radius]; correct it."
            )
        return pixels

    def _seated(self, pixels: Flags) -> Flags:
        """An area that reaches the frame's edge is taken to go on beyond it."""
        if not any(self.seat_px):
            return pixels
        (dx, dy), (height, width) = self.seat_px, pixels.shape
        rows, columns = (
            (np.arange(height) - dy).clip(0, height - 1),
            (np.arange(width) - dx).clip(0, width - 1),
        )
        return pixels.take(rows, axis=0).take(columns, axis=1)

    def _pixels(self, area: Area) -> Flags:
        if area.image:
            image = self._masks[area.image]
            if image.shape != self._shape:
                raise InputError(
                    f"The mask {area.image} is {size_text(image)}, but the reference is "
                    f"{self._shape[1]} x {self._shape[0]} px. Draw it white on black, at that size."
                )
            return image
        corners = np.clip(area.outline_px(self._recipe.mm_per_px), -FARTHEST_PX, FARTHEST_PX)
        pixels = np.zeros(self._shape, bool)
        if area.box_px or area.box_mm:
            (left, top), _, (right, bottom), _ = corners
            pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = True
        else:
            cv2.fillPoly(pixels.view(np.uint8), [np.rint(corners).astype(np.int32)], (1,))
        return pixels


def _outline(pixels: Flags) -> Outline:
    contours = cv2.findContours(pixels.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = sorted(contours, key=cv2.contourArea, reverse=True)[:MAX_POLYGONS]
    return [[(x, y) for x, y in cv2.approxPolyDP(each, 1.5, closed=True)[:, 0].tolist()] for each in largest]


def read_masks(recipe: DisplacementRecipe) -> dict[Path, Flags]:
    return {area.image: read_mask(area.image) for area in (*recipe.ignore, *recipe.zones) if area.image}


def read_mask(path: Path) -> Flags:
    """Where the image is white. Grey is allowed only for soft edges, as speckle must not pass for a mask."""
    image = read_image(path)
    white = int(image.max())
    if np.mean((image > 0.1 * white) & (image < 0.9 * white)) > MAX_GREY_SHARE:
        raise InputError(f"The mask {path} is largely grey. Paint the area white and all else black.")
    return np.asarray(image > white / 2)


def largest_patch(cells: Flags) -> int:
    return int(np.count_nonzero(largest_patch_cells(cells)))


def largest_patch_cells(cells: Flags) -> Flags:
    """The largest group of these cells, where a corner counts as touching."""
    if not np.count_nonzero(cells):
        return cells
    labels = cv2.connectedComponents(cells.astype(np.uint8), connectivity=8)[1]
    return np.asarray(labels == np.bincount(labels[cells]).argmax())
