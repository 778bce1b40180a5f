"""The part as a reference shows it: its area, its outline and its seat."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from speckleqc.compute.arrays import Flags
from speckleqc.displacement.blocks import BLOCK_PX, whole_blocks
from speckleqc.displacement.criteria import SEAT_COST

MAX_POLYGONS = 20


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
