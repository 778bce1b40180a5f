"""The field at every step. Most points read the shared flow; those near a tear or a spot are fitted alone."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.compute.jit import kernel
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import BLOCK_PX, cell_corners, grown, sums_in_squares
from speckleqc.displacement.checks.explained import Explained
from speckleqc.displacement.criteria import (
    EVIDENCE_BESIDE,
    MAX_SIGMA_PX,
    MIN_CALM,
    MIN_IN_VIEW,
    MIN_ON_PART,
    SHARP_NOISE,
    SHARP_SIGMA_PX,
    TORN_PX,
)
from speckleqc.displacement.dense.flow import block_flow, cell_taps
from speckleqc.displacement.field import EdgeCell, Field, Status, among
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.motion import apart_px, carried, motion_in
from speckleqc.displacement.prepare.exposure import Causes
from speckleqc.displacement.prepare.reference import PreparedReference
from speckleqc.displacement.search import propagation
from speckleqc.displacement.search.propagation import QUALITY, RECORD, SIGMA, Pair
from speckleqc.displacement.subpixel.subset import Workspace, workspace

POINTS_PER_TASK = 256


class Points:
    """For one reference."""

    def __init__(self, reference: PreparedReference, step_px: int) -> None:
        self._reference, self.step_px = reference, step_px
        grid, side = reference.grid, reference.grid.cell_px
        self._corners = cell_corners(grid.image_shape, side, step_px)
        tops, lefts = self._corners[:, 0, 0], self._corners[0, :, 1]
        self.y, self.x = (
            np.asarray(self._corners[..., axis] + (side - 1) / 2, np.float64) for axis in range(2)
        )
        self._cell = np.ix_((tops + side // 2) // side, (lefts + side // 2) // side)  # that holds the centre
        masked = reference.masked(self._corners)
        measured_px = sums_in_squares(reference.mask, self._corners, self._corners + side)
        self.on_part: Flags = (measured_px >= MIN_ON_PART * side**2) & ~masked
        self.status = self._of_cell(reference.status)
        self.status[self.on_part & (self.status != Status.AMBIGUOUS)] = Status.VALID
        self.status[~self.on_part & among(self.status, Status.VALID, Status.MASKED)] = Status.NO_TEXTURE
        self.status[masked] = Status.MASKED
        self._rim = self._of_cell(reference.on_rim)

    def field(self, coarse: Field, pair: Pair, cells: Doubles, status: Causes, explained: Explained) -> Field:
        """`cells` and `status` are those of all the cells that do not overlap."""
        found = np.full((*self.x.shape, RECORD), np.nan)
        own_status, wanted = self.status.copy(), np.equal(self.status, Status.VALID)
        valid = np.equal(status, Status.VALID)
        if valid.any():
            shared, hidden = self._share(pair, cells, valid, explained, found)
            own_status[wanted & hidden] = Status.OUT_OF_VIEW
            wanted &= ~hidden
            self._fit_alone(pair, cells, wanted & ~shared, found)
            found[~(wanted & (found[..., QUALITY] > 0))] = np.nan
        lost, cause = wanted & np.isnan(found[..., 0]), self._of_cell(status)
        own_status[lost] = np.where(among(cause, Status.VALID, Status.MASKED), Status.DECORRELATED, cause)[
            lost
        ]
        rim = lost & self._rim & self._of_cell(grown(valid, 1))
        # Some steps end short of the frame's edge, where the cells that do not overlap still reach.
        beyond = coarse.valid & ((coarse.x > self.x[0, -1]) | (coarse.y > self.y[-1, 0]))
        outer = np.stack([coarse.x, coarse.y, coarse.dx, coarse.dy, coarse.sigma], axis=-1)[beyond]
        return replace(
            coarse,
            coarse=coarse,
            edge_cells=[*coarse.edge_cells, *(EdgeCell(*cell) for cell in outer.tolist())],
            step_px=self.step_px,
            x=self.x.copy(),
            y=self.y.copy(),
            dx=found[..., 0].copy(),
            dy=found[..., 1].copy(),
            sigma=found[..., SIGMA].copy(),
            quality=found[..., QUALITY].copy(),
            status=own_status,
            overlap=np.full(self.x.shape, np.nan),
            background=(~self.on_part | rim) & (own_status != Status.MASKED),
        )

    def _share(
        self, pair: Pair, cells: Doubles, valid: Flags, explained: Explained, found: Doubles
    ) -> tuple[Flags, Flags]:
        """Fill `found` from the flow. Returns the points that may use it, and those that left the view."""
        grid = self._reference.grid
        spotted = grid.block_sums(explained.spotted.view(np.uint8)) > 0
        torn = _torn(grid, explained.motions) & grown(self._reference.touches_part, 1)
        calm = (valid | explained.excused) & ~spotted & ~torn
        part, seen = self._reference.residual.part_blocks, explained.checked.copy()
        seen[[0, -1]] = seen[:, [0, -1]] = False  # the interpolation reaches beyond the frame there
        used, taps = seen & grid.by_block(calm), cell_taps(grid.cell_px)
        part_share, seen_share, used_share = (
            self._at_points(
                cv2.sepFilter2D(each.view(np.uint8), cv2.CV_32F, taps, taps, borderType=cv2.BORDER_CONSTANT)
            )
            for each in (part, seen, used)
        )
        sigma, quality = (self._of_cell(_pooled(cells[..., term], valid & calm)) for term in (SIGMA, QUALITY))
        # Detail costs noise, and more so where the view ends.
        in_view = cv2.blur(
            (seen | ~part).astype(np.float32), (2 * taps.size - 1,) * 2, borderType=cv2.BORDER_CONSTANT
        )
        sharpness = np.clip(5 * self._at_points(in_view) - 3.75, 0, 1) * (
            SHARP_NOISE * sigma <= SHARP_SIGMA_PX
        )
        for axis, flows in enumerate(zip(*block_flow(pair, grid, explained.motions, used), strict=True)):
            smooth, sharp = map(self._at_points, flows)
            found[..., axis] = smooth + sharpness * (sharp - smooth)
        found[..., SIGMA] = (1 + sharpness * (SHARP_NOISE - 1)) * sigma / used_share.clip(1e-3, 1)
        found[..., QUALITY] = quality
        hidden = seen_share < MIN_IN_VIEW * part_share
        fine = (found[..., SIGMA] <= MAX_SIGMA_PX) & ~self._of_cell(grown(torn, 1))
        return fine & (used_share > MIN_CALM * part_share), hidden

    def _fit_alone(self, pair: Pair, cells: Doubles, wanted: Flags, found: Doubles) -> None:
        corners, side = self._corners[wanted], self._reference.grid.cell_px
        fitted = np.zeros((len(corners), RECORD))

        def fit(first: int) -> None:
            some = slice(first, first + POINTS_PER_TASK)
            _fit_points(pair, cells, workspace(side), corners[some], fitted[some])

        parallel_map(fit, range(0, len(corners), POINTS_PER_TASK))
        found[wanted] = fitted

    def _of_cell(self, cells: NDArray[Any]) -> NDArray[Any]:
        return cells[self._cell]

    def _at_points(self, blocks: NDArray[Any]) -> NDArray[Any]:
        """By cubic convolution (Keys, 1981), which keeps a slope and a curvature as they are."""
        for centres in (self.y[:, 0], self.x[0]):
            first, t = np.divmod((centres - (BLOCK_PX - 1) / 2) / BLOCK_PX, 1)
            weights = (
                -t * (1 - t) ** 2 / 2,
                1 + t * t * (3 * t - 5) / 2,
                t * (1 + t * (4 - 3 * t)) / 2,
                t * t * (t - 1) / 2,
            )
            rows = (blocks.take(first.astype(int) + tap - 1, axis=0, mode="clip") for tap in range(4))
            blocks = np.sum(
                [weight[:, None] * row for weight, row in zip(weights, rows, strict=True)], axis=0
            ).T
        return blocks


def _pooled(values: Doubles, known: Flags) -> Doubles:
    """The mean of the known cells among each cell and its neighbours."""
    total, count = (cv2.blur(each, (3, 3)) for each in (np.where(known, values, 0), known.astype(float)))
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0.01)


def _torn(grid: Grid, motions: Doubles) -> Flags:
    """Cells whose motion does not meet that of a neighbour."""
    torn = np.zeros(grid.shape, bool)
    for term, centres in enumerate((grid.x, grid.y)):
        turned, centres, marks = (each.swapaxes(0, 1 - term) for each in (motions, centres, torn))
        slope = (turned[1:, :, 2 + term :: 2] + turned[:-1, :, 2 + term :: 2]) / 2
        gap = np.diff(turned[..., :2], axis=0) - slope * np.diff(centres, axis=0)[..., None]
        apart = np.linalg.norm(gap, axis=-1) > TORN_PX
        marks[1:] |= apart
        marks[:-1] |= apart
    return torn


@kernel
def _fit_points(
    pair: Pair, cells: Doubles, work: Workspace, corners: NDArray[np.int64], fitted: Doubles
) -> None:
    """Each point tries the motions of the valid cells that it overlaps, and of those around them."""
    for index in range(len(corners)):
        top, left, point = corners[index, 0], corners[index, 1], fitted[index]
        row, column = (top + work.side // 2) // work.side, (left + work.side // 2) // work.side
        for place in range(9):
            r, c = row + (0, -1, 1)[place // 3], column + (0, -1, 1)[place % 3]
            if point[QUALITY] >= pair.enough:
                break
            if 0 <= r < cells.shape[0] and 0 <= c < cells.shape[1] and cells[r, c, QUALITY] > 0:
                start = carried(
                    motion_in(cells[r, c]),
                    1.0 * left - pair.corners[r, c, 1],
                    1.0 * top - pair.corners[r, c, 0],
                )
                if point[QUALITY] == 0 or apart_px(start, motion_in(point)) >= 1:
                    propagation.try_motion(
                        pair,
                        work,
                        point,
                        left,
                        top,
                        start,
                        pair.lookalike[row, column],
                        EVIDENCE_BESIDE,
                    )
