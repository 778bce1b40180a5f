"""Spots: places that the measured motion does not explain.

Each block's mismatch gives a log-likelihood ratio between "unrelated material" and "as the surface around
it". A spot is a connected group of blocks, of any shape, whose ratios add up to more than chance gives.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats, quantile
from speckleqc.compute.jit import kernel
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.checks.residual import Leftover
from speckleqc.displacement.criteria import BENT_EVIDENCE, LEAST_USUAL, MOST_USUAL, SPOT_EVIDENCE, SURE_FACTOR
from speckleqc.displacement.field import Spot
from speckleqc.displacement.grid import Grid

MAX_SPOTS = 100


class SpotFinder:
    """For one reference, in whose cells one independent sample takes `speckle_areas` pixels."""

    def __init__(self, grid: Grid, speckle_areas: Doubles) -> None:
        self._grid = grid
        self._samples = BLOCK_PX**2 / speckle_areas
        # The same small error of place gives less mismatch in coarser speckle.
        typical = cv2.medianBlur(self._samples.astype(np.float32), 3)
        self._least_usual = LEAST_USUAL * np.clip(typical / 1.6, 0.2, 1)

    def find(self, left: Leftover, valid: Flags, bent: Flags) -> tuple[Flags, list[Spot], float]:
        """The blocks in spots, the largest spots, and the diameter of the smallest that would be seen.

        `valid` and `bent` are for each cell.
        """
        any_checked = left.checked.any()
        usual = self._usual(left.mean_mismatch, valid) if any_checked else self._least_usual
        # A sum of squares follows a gamma distribution, so the ratio is linear in it.
        slope, offset = self._samples / 2 * (1 / usual - 1), self._samples / 2 * np.log(1 / usual)
        weakest = quantile((slope - offset)[valid], 0.02)
        smallest_px = _diameter_px(SURE_FACTOR * SPOT_EVIDENCE / weakest) + BLOCK_PX
        if not any_checked:
            return left.checked, [], smallest_px
        ratios = self._by_block(slope)
        ratios *= left.mismatch
        cv2.subtract(ratios, self._by_block(offset), ratios, left.checked.view(np.uint8))
        return *self._spots(ratios, bent), smallest_px

    def _by_block(self, cells: Doubles) -> Floats:
        return self._grid.by_block(cells.astype(np.float32))

    def _usual(self, own: Doubles, valid: Flags) -> Doubles:
        """For each cell, the mismatch of the surface around it, as light and focus differ over a part."""
        filled = np.where(valid, own, quantile(own[valid], 0.5)).astype(np.float32)
        return np.asarray(np.clip(cv2.medianBlur(filled, 5), self._least_usual, MOST_USUAL), np.float64)

    def _spots(self, ratios: Floats, bent: Flags) -> tuple[Flags, list[Spot]]:
        suspect = cv2.GaussianBlur(ratios, (5, 5), 0.9) > 0
        labels = np.empty(suspect.shape, np.int32)
        count = cv2.connectedComponents(suspect.view(np.uint8), labels)[0]
        sums, ends = np.zeros((5, count)), np.full((count, 4), -np.inf)
        _sum_groups(labels, ratios, self._grid.by_block(bent), sums, ends)
        evidence, blocks, down, across, in_bent = sums
        is_spot = evidence > np.where(in_bent > 0, BENT_EVIDENCE, SPOT_EVIDENCE)
        suspect[suspect] = is_spot[labels[suspect]]
        found = np.flatnonzero(is_spot)
        found = found[np.argsort(-blocks[found], kind="stable")[:MAX_SPOTS]]
        centres = np.transpose([across[found], down[found]]) / blocks[found, None]
        spans = 2 * np.maximum(ends[found, :2] - centres, ends[found, 2:] + centres) + 1
        boxes = BLOCK_PX * np.hstack([centres, spans])
        middle = (BLOCK_PX - 1) / 2
        return suspect, [
            Spot(x + middle, y + middle, _diameter_px(area), width_px, height_px)
            for (x, y, width_px, height_px), area in zip(boxes.tolist(), blocks[found], strict=True)
        ]


def _diameter_px(blocks: float) -> float:
    return 2 * BLOCK_PX * math.sqrt(blocks / math.pi)


@kernel
def _sum_groups(labels: NDArray[np.int32], ratios: Floats, bent: Flags, sums: Doubles, ends: Doubles) -> None:
    """For each label but 0: its ratios, blocks, rows, columns and blocks in bent cells.

    Its `ends` are the highest of its columns and of its rows, and the same for their negatives.
    """
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            group = labels[row, column]
            if group > 0:
                sums[0, group] += ratios[row, column]
                sums[1, group] += 1
                sums[2, group] += row
                sums[3, group] += column
                sums[4, group] += bent[row, column]
                for end, place in enumerate((column, row, -column, -row)):
                    ends[group, end] = max(ends[group, end], place)
