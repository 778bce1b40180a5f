"""All that can be known about the reference before any image is measured."""

from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.measure import grow
from speckleqc.measure.contrast import choose_filter, local_contrast
from speckleqc.measure.exposure import (
    MOSTLY_BLANK,
    PARTLY_BLANK,
    blank_parts,
    full_scale,
    is_unlit,
    sensor_only,
)
from speckleqc.measure.field import Status
from speckleqc.measure.grid import TILE_PX, Grid, one_cell
from speckleqc.measure.matches import Flags, Matches, widened
from speckleqc.measure.motion import Doubles
from speckleqc.measure.pool import parallel_map
from speckleqc.measure.resample import Floats
from speckleqc.measure.speckle import describe_speckle
from speckleqc.measure.windows import PEAKS, Box, propose_close, repeats

MIN_UNMASKED = 0.5  # of a cell's pixels
NEAR_PX = 24  # the reach of the first search for lookalikes
TWIN = 0.9  # a cell this like another place cannot be told from it
PATTERN = 0.5  # where all of a cell's neighbours are this like other places, the pattern repeats


class Reference:
    def __init__(self, pixels: NDArray[Any], cell_px: int, mask: Flags | None, reach_px: float) -> None:
        self.pixels, self.reach_px = pixels, reach_px
        self.grid = Grid(pixels.shape, cell_px)
        self.mask = np.ones(pixels.shape, bool) if mask is None else mask
        self.speckle = describe_speckle(pixels, mask)
        self.filter = choose_filter(self.speckle)
        white = full_scale(pixels)
        self.contrast = local_contrast(pixels, self.filter, white)
        self.speckle_area = describe_speckle(self.contrast.full, mask).area_px
        self.status = self._exposure(white)
        if mask is not None:
            self._apply(mask)
        lookalike = self._lookalikes()
        self.status[lookalike >= TWIN] = Status.AMBIGUOUS
        self.lookalike = self._with_luck(lookalike)

    def _exposure(self, white: int) -> NDArray[np.uint8]:
        """A partly blank cell fails at the rim of a blank region, but not amid a sparse pattern."""
        if is_unlit(self.pixels, white):
            return np.full(self.grid.shape, Status.DARK, np.uint8)
        corners = self.grid.corners.reshape(-1, 2)
        found = blank_parts(self.pixels, self.mask, corners, self.grid.cell_px, white)
        share, cause = found[0].reshape(self.grid.shape), found[1].reshape(self.grid.shape)
        bare = sensor_only(self.pixels, self.grid.corners, self.grid.cell_px, white)
        blank = widened(share > MOSTLY_BLANK) & (share >= PARTLY_BLANK)
        return np.select([blank, bare], [cause, np.uint8(Status.NO_TEXTURE)], np.uint8(Status.VALID))

    def _apply(self, mask: Flags) -> None:
        (rows, columns), side = self.grid.shape, self.grid.cell_px
        covered = mask[: rows * side, : columns * side].view(np.uint8) * np.uint8(255)
        unmasked = cv2.resize(covered, (columns, rows), interpolation=cv2.INTER_AREA)
        self.status[unmasked < 255 * MIN_UNMASKED] = Status.MASKED
        half = self.contrast.half
        half *= mask[1::2, 1::2]

    def matches_in(self, image: Floats) -> Matches:
        return Matches(self._pair(image, self.lookalike), self.grid)

    def _pair(self, image: Floats, lookalike: Doubles) -> grow.Pair:
        trackable = np.equal(self.status, Status.VALID)
        noise = self.speckle_area, self.filter.shot_share
        return grow.Pair(self.contrast.full, image, self.mask, trackable, lookalike, *noise)

    def _lookalikes(self) -> Doubles:
        """Each cell's best correlation with another place: high in a periodic or striped pattern."""
        elsewhere_px = max(2.5, self.speckle.diameter_px)
        pair = self._pair(self.contrast.full, np.zeros(self.grid.shape))
        matches = Matches(pair._replace(enough=TWIN, least_shift_px=0.6 * elsewhere_px), self.grid)

        def offer(cells: Box, peaks: Doubles) -> None:
            peaks = peaks[np.hypot(peaks[:, 0], peaks[:, 1]) > elsewhere_px][: PEAKS // 2]
            matches.offer(cells, np.concatenate([peaks, -peaks]))  # one way may lead out of view

        def offer_repeats(tile: Box, reach_px: float) -> None:
            offer(tile, repeats(self.contrast.half, self.grid.pixels(tile), reach_px))

        # Two shifts that are both within reach can lie twice the reach apart.
        near, far = (self.grid.tiles, NEAR_PX), (self.grid.tiled(2 * TILE_PX), 2 * self.reach_px)
        for tiles, reach_px in (near, far):
            parallel_map(partial(offer_repeats, reach_px=reach_px), tiles)
            matches.settle()
        best = matches.cells[..., grow.BEST_SEEN]
        # Half the resolution blurs a fine pattern, and may show only its poorer repeats.
        for row, column in np.argwhere((best > PATTERN) & (best < TWIN)).tolist():
            cell, full = one_cell(row, column), self.contrast.full
            offer(cell, propose_close(full, full, self.grid.own_pixels(cell), 0, 0))
        matches.settle()
        # At a pattern's rim the best repeats may lie outside it, so a neighbour's twin counts for the cell.
        likest = cv2.dilate(best, np.ones((3, 3), np.uint8))
        best = np.where((best > PATTERN) & (likest >= TWIN), likest, best)
        # In a corner both ways may lead out of view, so a cell is no better than all of its neighbours.
        around = np.ones((3, 3), np.uint8)
        around[1, 1] = best.size == 1
        return np.maximum(best, cv2.erode(best, around))

    def _with_luck(self, lookalike: Doubles) -> Doubles:
        """Noise lifts the luckiest of a pattern's many repeats by two standard errors of Fisher's z."""
        luck = np.tanh(2 * np.sqrt(self.speckle_area) / self.grid.cell_px)
        in_pattern = cv2.erode(lookalike, np.ones((3, 3), np.uint8)) > PATTERN
        return np.where(in_pattern, (lookalike + luck) / (1 + lookalike * luck), lookalike)
