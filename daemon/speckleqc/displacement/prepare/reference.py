"""All that can be known about the reference before any image is measured."""

import math
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats, quantile
from speckleqc.compute.pool import parallel_map, side_by_side
from speckleqc.displacement.blocks import BLOCK_PX, grown, pixels_of, shrunk, sums_in_squares
from speckleqc.displacement.checks.residual import Residual
from speckleqc.displacement.checks.spots import SpotFinder
from speckleqc.displacement.criteria import (
    COARSE_PX,
    GLARE_PX,
    MAX_TAIL,
    MIN_ON_ARM,
    MIN_ON_PART,
    MIN_SAMPLES,
    NEAR_PX,
    PATTERN,
    RIM_CELL_BLOCKS,
    TWIN,
)
from speckleqc.displacement.field import Status
from speckleqc.displacement.grid import TILE_PX, Grid, one_cell
from speckleqc.displacement.part import PartArea
from speckleqc.displacement.prepare.cell_speckle import cell_speckle_areas
from speckleqc.displacement.prepare.contrast import choose_filter, local_contrast
from speckleqc.displacement.prepare.exposure import Causes, blank_cells, survey
from speckleqc.displacement.prepare.mosaic import has_mosaic, without_mosaic
from speckleqc.displacement.prepare.outline import find_part, without_caption
from speckleqc.displacement.prepare.sensor_lines import Lines, has_lines
from speckleqc.displacement.prepare.speckle_size import describe_speckle
from speckleqc.displacement.search import propagation
from speckleqc.displacement.search.matches import Matches
from speckleqc.displacement.search.windows import PEAKS, Rectangle, propose_close, repeats
from speckleqc.images import full_scale


def suiting_cell_px(needed_px: Doubles, cell_px: int) -> int | None:
    """A size for cells that need these sides, if the present one is too small for over a tenth of them."""
    side_px = quantile(needed_px, 0.9)
    return math.ceil(1.3 * side_px) if side_px > cell_px else None


class PreparedReference:
    def __init__(self, raw: NDArray[Any], cell_px: int, mask: Flags | None, reach_px: float) -> None:
        self.reach_px = reach_px
        self.grid = Grid(raw.shape, cell_px)
        self._mosaic = has_mosaic(raw)
        self._lines = Lines(raw) if not self._mosaic and has_lines(raw, full_scale(raw)) else None
        self.pixels, white = self.developed(raw)
        self.wanted = mask
        # Maps of pixels are changed in place, as each new one takes a millisecond to touch.
        uncovered = without_caption(raw)
        if mask is not None:
            uncovered &= mask
        surveyed = survey(self.pixels, white)
        found = find_part(surveyed, 0, cell_px)
        self.mask = pixels_of(found, raw.shape)  # the pixels that are measured
        self.mask &= uncovered
        self.speckle = describe_speckle(self.pixels, self.mask)
        if self.speckle.diameter_px > COARSE_PX:
            surveyed = survey(self.pixels, white, self.speckle.diameter_px)
            found = find_part(surveyed, self.speckle.diameter_px, cell_px)
            self.mask = pixels_of(found, raw.shape) & uncovered
        blank = surveyed.blank
        # Glare stays with the lamp, not with the part, and it bends the lighting around it.
        glare = shrunk(blank == Status.SATURATED, 3) & ~found
        if glare.any():
            uncovered &= ~pixels_of(grown(glare, 3 + GLARE_PX // BLOCK_PX), raw.shape)
            self.mask &= uncovered
        self.filter = choose_filter(self.speckle)
        self.contrast = local_contrast(self.pixels, self.filter, white)
        half = self.contrast.half
        half *= self.mask[1::2, 1::2]
        # The first job is mostly Python, and the second needs no GIL.
        _, repeating = side_by_side(partial(self._describe_cells, found, blank, uncovered), self._repeats)
        lookalike = self._lookalikes(repeating)
        self.status[self.on_part & (lookalike >= TWIN)] = Status.AMBIGUOUS
        self.on_arm &= lookalike < TWIN
        self.lookalike = self._with_luck(lookalike)

    def _describe_cells(self, found: Flags, blank: Causes, uncovered: Flags) -> None:
        """`found` are the blocks of the part, and `uncovered` the pixels under no mask, glare or caption."""
        grid = self.grid
        self.part = PartArea.of(found, self.mask)
        self.speckle_area = describe_speckle(self.contrast.full, self.mask).area_px
        shares = grid.means(self.mask)
        self.status = blank_cells(blank, grid.corners, grid.cell_px)[1]
        self.status[shares >= MIN_ON_PART] = Status.VALID
        self.status[self.masked(grid.corners)] = Status.MASKED
        self.on_part: Flags = np.equal(self.status, Status.VALID)  # for each cell
        touched = grid.corners // BLOCK_PX, -(-(grid.corners + grid.cell_px) // BLOCK_PX)
        self.on_rim = sums_in_squares(grown(~found, RIM_CELL_BLOCKS), *touched) > 0
        self.touches_part = shares > 0
        # An arm that half fills no cell would have no vector, so its cells are tried with what they hold.
        narrow = (shares >= MIN_ON_ARM) & ~self.on_part & self.on_part.any()
        self.on_arm: Flags = narrow & grown(narrow & ~grown(self.on_part, 1), 1)
        span = max(3, round(0.75 * self.speckle.diameter_px) | 1)  # blocks over which the lighting is even
        self.residual = Residual(self.contrast.full, self.mask, uncovered, grid, span)
        self.speckle_areas = own = cell_speckle_areas(
            self.contrast.full, self.mask, grid, BLOCK_PX * span + 1
        )
        self.spot_finder = SpotFinder(grid, own)
        # For each cell, the side that holds enough independent samples to be told from chance.
        self.needed_px = np.sqrt(MIN_SAMPLES * np.clip(self.speckle_area, own, MAX_TAIL * own))

    def masked(self, corners: NDArray[np.int64]) -> Flags:
        """For the cell at each (top, left): whether the user's mask leaves too little of it."""
        if self.wanted is None:
            return np.zeros(corners.shape[:-1], bool)
        side = self.grid.cell_px
        return sums_in_squares(self.wanted, corners, corners + side) < MIN_ON_PART * side**2

    def developed(self, raw: NDArray[Any]) -> tuple[NDArray[Any], int]:
        """A frame without what its sensor added, and its level of white."""
        white = full_scale(raw)
        if 2 * white < np.iinfo(raw.dtype).max:
            raw = np.minimum(raw, 2 * white)  # a stuck pixel would outweigh its whole cell
        if self._lines:
            raw = self._lines.removed(raw)
        return without_mosaic(raw) if self._mosaic else raw, white

    def matches_in(self, image: Floats) -> Matches:
        return Matches(self._pair(image, self.lookalike), self.grid)

    def _pair(self, image: Floats, lookalike: Doubles) -> propagation.Pair:
        trackable = np.equal(self.status, Status.VALID) | self.on_arm
        noise = self.speckle_area, self.filter.shot_share
        return propagation.Pair(
            self.contrast.full, image, self.mask, self.grid.corners, trackable, lookalike, *noise
        )

    def _repeats(self) -> list[list[tuple[Rectangle, Doubles]]]:
        """Each tile with the shifts at which it seems to come again: first the near ones, then the far."""

        def of_tile(reach_px: float, tile: Rectangle) -> tuple[Rectangle, Doubles]:
            return tile, repeats(self.contrast.half, self.grid.pixels(tile), reach_px)

        # Two shifts that are both within reach can lie twice the reach apart.
        far = parallel_map(partial(of_tile, 2 * self.reach_px), self.grid.tiled(2 * TILE_PX))
        return [parallel_map(partial(of_tile, NEAR_PX), self.grid.tiles), far]

    def _lookalikes(self, repeating: list[list[tuple[Rectangle, Doubles]]]) -> Doubles:
        """Each cell's best correlation with another place: high in a periodic or striped pattern."""
        elsewhere_px = max(2.5, self.speckle.diameter_px)
        pair = self._pair(self.contrast.full, np.zeros(self.grid.shape))
        matches = Matches(pair._replace(enough=TWIN, least_shift_px=0.6 * elsewhere_px), self.grid)

        def offer(cells: Rectangle, peaks: Doubles) -> None:
            peaks = peaks[np.hypot(peaks[:, 0], peaks[:, 1]) > elsewhere_px][: PEAKS // 2]
            matches.offer(cells, np.concatenate([peaks, -peaks]))  # one way may lead out of view

        for tiles in repeating:
            for tile, peaks in tiles:
                offer(tile, peaks)
            matches.settle()
        best = matches.cells[..., propagation.BEST_SEEN]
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
