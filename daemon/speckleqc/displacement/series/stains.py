"""Stains and holes that came so slowly that no step of a series showed them."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Flags
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.criteria import FADED, STAIN_SPECKLES, STAIN_WINDOW_PX
from speckleqc.displacement.field import Spot
from speckleqc.displacement.series.chain_link import ChainLink
from speckleqc.images import Image


class StainFinder:
    def __init__(self, zero: Image, speckle_px: float, part: Flags, hidden: Flags | None) -> None:
        """`part` is for each block, and `hidden` for each pixel."""
        self._window_px = max(STAIN_WINDOW_PX, round(STAIN_SPECKLES * speckle_px))
        self._shown = np.ones_like(part) if hidden is None else ~hidden[::BLOCK_PX, ::BLOCK_PX]
        self._part = part & self._shown
        strength = self._strength(zero)
        # A glint or an edge in the zero is no pattern that has to stay.
        self._expected = np.minimum(strength, np.median(strength[part]) if part.any() else 0)

    def find(self, link: ChainLink, under: float = FADED) -> list[Spot]:
        """Where the zero shows a pattern, and the link's image next to none."""
        rows, columns, inside = link.block_places
        compared = self._part & inside & self._shown[rows, columns] & (self._expected > 0)
        if not compared.any():
            return []
        share = self._strength(link.image)[rows, columns] / np.where(compared, self._expected, 1)
        faded = compared & (share < under * np.median(share[compared]))
        _, _, stats, centres = cv2.connectedComponentsWithStats(faded.view(np.uint8))
        return [
            Spot(x, y, 2 * BLOCK_PX * math.sqrt(area / math.pi) + self._window_px)
            for (x, y), area in zip(
                (BLOCK_PX * centres[1:] + (BLOCK_PX - 1) / 2).tolist(),
                stats[1:, cv2.CC_STAT_AREA],
                strict=True,
            )
            if area > 1
        ]

    def _strength(self, image: Image) -> NDArray[Any]:
        """The standard deviation of the pixels around each block."""
        window, blocks = (self._window_px,) * 2, np.s_[::BLOCK_PX, ::BLOCK_PX]
        middle = (self._window_px - BLOCK_PX) // 2
        mean, square = (
            average(image.astype(np.float32), cv2.CV_64F, window, anchor=(middle, middle))[blocks]
            for average in (cv2.boxFilter, cv2.sqrBoxFilter)
        )
        return np.asarray(np.sqrt(np.maximum(square - mean**2, 0)))
