"""Finding the part: the places where the reference shows a pattern like that of a tracked surface."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Flags, Floats
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import BLOCK_PX, grown, majority, shrunk
from speckleqc.displacement.criteria import (
    BLACK_LEVEL,
    BROAD_PX,
    CAPTION_PX,
    CLEAR_DETAIL,
    ENCLOSED_SHARE,
    FLAT_DETAIL,
    GAP_SPECKLES,
    MAX_STRONG_SHARE,
    MIN_GAP_PX,
    MIN_ISLAND_PX,
    MIN_STROKE_PIXELS,
    RIM_BLOCKS,
    WEAK_CONTRAST,
)
from speckleqc.displacement.prepare.block_statistics import STRIP_BLOCKS
from speckleqc.displacement.prepare.exposure import Survey

_MEAN = np.full(3, 1 / 3)


def find_part(survey: Survey, speckle_px: float, cell_px: int) -> Flags:
    """The blocks of the part, without its rim and without islands that are too small to hold a cell."""
    radius = round(max(MIN_GAP_PX, GAP_SPECKLES * speckle_px) / BLOCK_PX) // 2
    patterned, contrast = np.equal(survey.blank, 0), _contrast(survey)
    usual = _usual(contrast[patterned])
    # A weaker pattern is a second texture if it is broad. Otherwise it is blur, an edge or a wall.
    weak = patterned & majority(survey.detail > (FLAT_DETAIL * survey.span / 5) ** 2, survey.span)
    strong = _closed(patterned & majority(contrast > WEAK_CONTRAST * usual, survey.span), radius)
    reach = BROAD_PX // BLOCK_PX // 2
    middles = shrunk(np.pad(_closed(weak | strong, radius), 1), reach)[1:-1, 1:-1]
    middles &= cv2.blur(strong.astype(np.float32), (2 * reach + 1,) * 2) < MAX_STRONG_SHARE
    part = _closed(strong | grown(middles, reach), radius)
    # So is one that the part encloses.
    count, gaps = cv2.connectedComponents((~part).view(np.uint8))
    clear = weak & majority(survey.detail > CLEAR_DETAIL * survey.noise, survey.span)
    clear_blocks, blocks = (np.bincount(gaps[each], minlength=count) for each in (clear & ~part, ~part))
    enclosed = clear_blocks > ENCLOSED_SHARE * blocks
    part = shrunk(part | np.take(enclosed, gaps.astype(np.intp)), RIM_BLOCKS)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(part.view(np.uint8), connectivity=4)
    least_px = min(max(cell_px, MIN_ISLAND_PX) ** 2, part.size * BLOCK_PX**2) / 2
    return np.asarray(
        np.take(stats[:, cv2.CC_STAT_AREA] * BLOCK_PX**2 >= least_px, labels.astype(np.intp)) & part
    )


def _closed(blocks: Flags, radius: int) -> Flags:
    return shrunk(grown(blocks, radius), radius)


def _contrast(survey: Survey) -> Floats:
    """The detail that is neither noise nor a straight edge, over the level. Dim light leaves it as it is."""
    fine, weaker = survey.fine, np.empty(survey.level.shape, np.float32)

    def fill_strip(top: int) -> None:
        first = max(top - 2, 0)
        strip = fine[2 * first : 2 * (top + STRIP_BLOCKS + 2)]
        slope_x, slope_y = (cv2.Sobel(strip, -1, *order, ksize=1) for order in ((1, 0), (0, 1)))
        xx, xy, yy = (
            cv2.sepFilter2D(
                cv2.resize(product, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), -1, _MEAN, _MEAN
            )
            for product in (slope_x * slope_x, slope_x * slope_y, slope_y * slope_y)
        )
        # Shi and Tomasi's measure of what can be tracked
        found = (xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)
        weaker[top : top + STRIP_BLOCKS] = found[top - first :][:STRIP_BLOCKS]

    parallel_map(fill_strip, range(0, len(weaker), STRIP_BLOCKS))
    signal = weaker / (2 * survey.white**2) - 0.7 * cv2.blur(survey.noise, (3, 3))
    return np.asarray(np.sqrt(np.maximum(signal, 0)) / (survey.level + BLACK_LEVEL), np.float32)


def _usual(contrasts: Floats) -> float:
    """The median, weighted by contrast, so that a wide faint fixture does not outvote a small part."""
    ordered = np.sort(contrasts[:: max(contrasts.size // 5000, 1)])
    weights = np.cumsum(ordered)
    return float(ordered[np.searchsorted(weights, weights[-1] / 2)]) if ordered.size else 0.0


def without_caption(image: NDArray[Any]) -> Flags:
    """All pixels but those of text that a camera wrote along an edge of its frame.

    Such text is pure black and white, with no pixel between the two, as no photographed edge is.
    """
    found = np.ones(image.shape, bool)
    for turns in range(4):
        band = np.ascontiguousarray(np.rot90(image, turns)[:CAPTION_PX])
        bright = band >= 0.8 * band.max()
        pure = shrunk(bright | (band <= 0.15 * band.max()), 3)
        if not (pure & bright).any():
            continue
        strokes = pure & grown(bright, 1) & grown(~bright, 1)
        count, labels = cv2.connectedComponents(pure.view(np.uint8))
        inked = np.flatnonzero(np.bincount(labels[strokes], minlength=count) > MIN_STROKE_PIXELS)
        # A pattern that is drawn in black and white goes on beyond the band.
        text = np.setdiff1d(inked, labels[-1][strokes[-8:].any(axis=0)])
        np.rot90(found, turns)[:CAPTION_PX] &= ~grown(np.isin(labels, text), 3)
    return found
