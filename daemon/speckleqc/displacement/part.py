"""Finding the part: the places where the reference shows a pattern that can be tracked."""

import math
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.displacement.blocks import BLOCK_PX, Flags, grown, shrunk, whole_blocks

MIN_GAP_PX = 20  # a narrower blank is a gap in the pattern, and stays on the part
GAP_SPECKLES = 4
MIN_ISLAND_PX = 50  # an island must fill half a square of this side, or half a cell
MAX_POLYGONS = 20
SEAT_COST = 0.1  # of the part's side: so many more blocks must fit for each block of shift
MIN_STROKE_PIXELS = 150
CAPTION_PX = 48  # from the top or the bottom
RIM_BLOCKS = 2  # the outline of a part, and its blurred wall, look like a pattern from this far


@dataclass(frozen=True)
class PartArea:
    """What a reference shows of the part."""

    frame_px: tuple[int, int]  # width and height
    area_px: int  # square pixels that are measured
    outline: list[list[tuple[int, int]]]  # polygons of (x, y), around the measured area and its holes
    unmasked_area_px: int = 0  # as if nothing were ignored
    blocks: Flags = field(default_factory=lambda: np.zeros((0, 0), bool))  # likewise

    @classmethod
    def of(cls, blocks: Flags, measured: Flags) -> "PartArea":
        """`measured` is for each pixel."""
        contours = cv2.findContours(
            whole_blocks(measured).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        largest = sorted(contours, key=cv2.contourArea, reverse=True)[:MAX_POLYGONS]
        corners = (
            cv2.approxPolyDP(each, 1.5, closed=True)[:, 0] * BLOCK_PX + BLOCK_PX // 2 for each in largest
        )
        outline = [[(x, y) for x, y in polygon.tolist()] for polygon in corners if len(polygon) > 2]
        height, width = measured.shape
        unmasked_px = int(np.count_nonzero(blocks)) * BLOCK_PX**2
        return cls((width, height), int(np.count_nonzero(measured)), outline, unmasked_px, blocks)


def seat_shift_px(usual: Flags, blocks: Flags, reach_px: float) -> tuple[int, int]:
    """The (dx, dy) by which the part lies aside from its usual seat; the shortest of those that fit alike."""
    reach = math.ceil(reach_px / BLOCK_PX)
    around = np.pad(blocks, reach, "edge").astype(np.float32)
    misfit = cv2.matchTemplate(around, usual.astype(np.float32), cv2.TM_SQDIFF)
    down, across = np.indices(misfit.shape) - reach
    best = np.argmin(misfit + SEAT_COST * math.sqrt(usual.sum()) * (np.abs(down) + np.abs(across)))
    return BLOCK_PX * int(across.flat[best]), BLOCK_PX * int(down.flat[best])


def find_part(blank: Flags, speckle_px: float, cell_px: int) -> Flags:
    """The blocks of the part, without its rim and without islands that are too small to hold a cell."""
    radius = round(max(MIN_GAP_PX, GAP_SPECKLES * speckle_px) / BLOCK_PX) // 2
    background = grown(shrunk(blank, radius), radius + RIM_BLOCKS)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~background).view(np.uint8), connectivity=4)
    large = (
        stats[:, cv2.CC_STAT_AREA] * BLOCK_PX**2
        >= min(max(cell_px, MIN_ISLAND_PX) ** 2, blank.size * BLOCK_PX**2) / 2
    )
    return np.asarray(np.take(large, labels.astype(np.intp)) & ~background)


def caption(image: NDArray[Any]) -> Flags:
    """The pixels of text that a camera wrote along the top or the bottom of its frame.

    Such text is pure black and white, with no pixel between the two, as no photographed edge is.
    """
    found = np.zeros(image.shape, bool)
    for rows in (np.s_[:CAPTION_PX], np.s_[: -CAPTION_PX - 1 : -1]):
        band = image[rows]
        bright = band >= 0.8 * band.max()
        pure = shrunk(bright | (band <= 0.15 * band.max()), 3)
        strokes = pure & grown(bright, 1) & grown(~bright, 1)
        count, labels = cv2.connectedComponents(pure.view(np.uint8))
        inked = np.flatnonzero(np.bincount(labels[strokes], minlength=count) > MIN_STROKE_PIXELS)
        # A pattern that is drawn in black and white goes on beyond the band.
        text = np.setdiff1d(inked, labels[-1][strokes[-8:].any(axis=0)])
        found[rows] |= grown(np.isin(labels, text), 3)
    return found
