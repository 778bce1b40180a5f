"""Finding the part: the places where the reference shows a pattern that can be tracked."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.measure.blocks import BLOCK_PX, Flags, grown, shrunk

MIN_GAP_PX = 20  # a narrower blank is a gap in the pattern, and stays on the part
GAP_SPECKLES = 4
CAPTION_PX = 48  # from the top or the bottom
RIM_BLOCKS = 2  # the outline of a part, and its blurred wall, look like a pattern from this far


def find_part(blank: Flags, speckle_px: float, cell_px: int) -> Flags:
    """The blocks of the part, without its rim and without islands that are too small to hold a cell."""
    radius = round(max(MIN_GAP_PX, GAP_SPECKLES * speckle_px) / BLOCK_PX) // 2
    background = grown(shrunk(blank, radius), radius + RIM_BLOCKS)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~background).view(np.uint8), connectivity=4)
    large = stats[:, cv2.CC_STAT_AREA] * BLOCK_PX**2 >= cell_px**2 / 2
    return np.asarray(large[labels] & ~background)


def caption(image: NDArray[Any]) -> Flags:
    """The pixels of text that a camera wrote along the top or the bottom of its frame.

    Such text is pure black and white, with no pixel between the two, as no photographed edge is.
    """
    found = np.zeros(image.shape, bool)
    for rows in (np.s_[:CAPTION_PX], np.s_[: -CAPTION_PX - 1 : -1]):
        band = image[rows]
        bright = band >= 0.9 * band.max()
        pure = shrunk(bright | (band <= 0.02 * band.max()), 3)
        strokes = pure & grown(bright, 1) & grown(~bright, 1)
        _, labels = cv2.connectedComponents(pure.view(np.uint8))
        # A pattern that is drawn in black and white goes on beyond the band.
        text = np.setdiff1d(labels[strokes], labels[-1][strokes[-8:].any(axis=0)])
        found[rows] |= grown(np.isin(labels, text) & grown(strokes, 16), 3)
    return found
