"""The matches found so far in one pair of images."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import grown
from speckleqc.displacement.grid import Grid, cells_of
from speckleqc.displacement.search import propagation
from speckleqc.displacement.search.windows import PEAKS, Rectangle
from speckleqc.displacement.subpixel.subset import workspace

_OUTCOME = [propagation.QUALITY, propagation.CONFUSED, propagation.FURTHEST, propagation.TOO_ROUGH]


class Matches:
    """Work is done in rounds, and a tile sees only the last round of others, so threads cannot change it."""

    def __init__(self, pair: propagation.Pair, grid: Grid) -> None:
        self.pair, self.grid = pair, grid
        self.cells = np.zeros((*grid.shape, propagation.RECORD))
        self._tried = np.empty((*grid.shape, propagation.MEMORY, 3), np.float32)
        self._seeds = np.full((*grid.shape, PEAKS, 3), np.nan)
        self._seeded = np.zeros(grid.shape, bool)

    @property
    def unmatched(self) -> Flags:
        return self.pair.trackable & np.equal(self.cells[..., propagation.QUALITY], 0)

    @property
    def unsure(self) -> Flags:
        """Cells with no match, or one that a better one could yet replace."""
        return self.pair.trackable & (self.cells[..., propagation.QUALITY] < self.pair.enough)

    @property
    def doubtful(self) -> Flags:
        """Cells that matched only as a lookalike would, or that hold two layers in the same pixels.

        Of two layers the stiller may be dust or lighting, so it never stands for the material.
        """
        cells = self.cells
        overtaken = cells[..., propagation.FURTHEST] > np.hypot(cells[..., 0], cells[..., 1]) + 1
        return np.where(self.unmatched, cells[..., propagation.CONFUSED] > 0, overtaken & self.unsure)

    def borrowed(self, trusted: Flags, lost: Flags) -> Doubles:
        """For each lost cell, the Motion of the nearest trusted cell carried over to it."""
        grid = self.grid
        if not trusted.any():
            return np.zeros((lost.sum(), 6))
        _, labels = cv2.distanceTransformWithLabels(
            (~trusted).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        nearest = np.flatnonzero(trusted)[labels[lost].astype(int) - 1]
        motions = self.cells.reshape(-1, propagation.RECORD)[nearest, :6]
        across, down = grid.x[lost] - grid.x.flat[nearest], grid.y[lost] - grid.y.flat[nearest]
        motions[:, :2] += motions[:, 2::2] * across[:, None] + motions[:, 3::2] * down[:, None]
        return motions

    def offer(self, box: Rectangle, shifts: Doubles, angles: Doubles | float = 0.0) -> None:
        """Give these cells candidates, rows that begin (dx, dy), for the next `settle` to test."""
        if count := shifts.shape[-2]:
            seeds = self._seeds[cells_of(box)][:, :, :count]
            seeds[..., :2], seeds[..., 2] = shifts[..., :2], angles
            self._seeded[cells_of(box)] = True

    def settle(self, propose: Callable[[Rectangle], Doubles] | None = None) -> bool:
        """Test what was offered, and spread what is confirmed. Returns whether any cell's outcome changed.

        `propose` gives more candidates for each tile that has an unsure cell.
        """
        stirred, before = self._seeded | bool(propose), self.cells[..., _OUTCOME]
        while tiles := self.grid.tiles_with(stirred & self.unsure):
            earlier = self.cells.copy()
            progress = propagation.Progress(self.cells, earlier, self._tried, self._seeds)
            parallel_map(partial(self._grow, progress, propose), tiles)
            stirred = grown(self.cells[..., propagation.QUALITY] != earlier[..., propagation.QUALITY], 1)
            propose = None
        self._seeded[:] = False
        return not np.array_equal(self.cells[..., _OUTCOME], before)

    def _grow(
        self, progress: propagation.Progress, propose: Callable[[Rectangle], Doubles] | None, tile: Rectangle
    ) -> None:
        # Proposing often needs the GIL and growing does not, so threads that mix the two wait less.
        if propose:
            self.offer(tile, propose(tile))
        propagation.grow(self.pair, progress, workspace(self.grid.cell_px), tile)
