"""All that can be known about the reference before any image is measured."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.measure import grow
from speckleqc.measure.contrast import choose_filter, local_contrast
from speckleqc.measure.exposure import exposure_status, full_scale
from speckleqc.measure.field import Status
from speckleqc.measure.grid import Grid
from speckleqc.measure.matches import Flags, Matches
from speckleqc.measure.motion import Doubles
from speckleqc.measure.pool import parallel_map
from speckleqc.measure.speckle import describe_speckle
from speckleqc.measure.windows import UNWHITENED, Box, propose

MIN_UNMASKED = 0.5  # of a cell's pixels
TWIN = 0.9  # a cell this like another place cannot be told from it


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
        corners = self.grid.corners.reshape(-1, 2)
        self.status = exposure_status(pixels, self.mask, corners, cell_px, white).reshape(self.grid.shape)
        if mask is not None:
            self._apply(mask)
        self.lookalike = self._lookalikes()
        self.status[self.lookalike >= TWIN] = Status.AMBIGUOUS

    def _apply(self, mask: Flags) -> None:
        (rows, columns), side = self.grid.shape, self.grid.cell_px
        covered = mask[: rows * side, : columns * side].view(np.uint8) * np.uint8(255)
        unmasked = cv2.resize(covered, (columns, rows), interpolation=cv2.INTER_AREA)
        self.status[unmasked < 255 * MIN_UNMASKED] = Status.MASKED
        half = self.contrast.half
        half *= mask[1::2, 1::2]

    def matches_in(self, image: NDArray[np.float32], lookalike: Doubles, enough: float) -> Matches:
        trackable = np.equal(self.status, Status.VALID)
        pair = grow.Pair(
            self.contrast.full, image, self.mask, trackable, lookalike, self.speckle_area, enough
        )
        return Matches(pair, self.grid)

    def _lookalikes(self) -> Doubles:
        """Each cell's best correlation with another place within reach: high in a periodic or striped pattern."""
        matches = self.matches_in(self.contrast.full, np.zeros(self.grid.shape), TWIN)
        half = self.contrast.half

        def offer_repeats(tile: Box) -> None:
            peaks = propose(half, half, self.grid.pixels(tile), self.reach_px, UNWHITENED)
            matches.offer(tile, peaks[np.abs(peaks[:, :2]).max(axis=1, initial=0) > 2.5])

        parallel_map(offer_repeats, self.grid.tiles_with(matches.unmatched))
        matches.settle()
        return matches.cells[..., grow.BEST_SEEN].copy()
