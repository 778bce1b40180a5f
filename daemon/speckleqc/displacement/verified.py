"""The verified method: cheap candidates first, and dearer searches only for the cells that are left."""

import cmath
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.compute.pool import parallel_map, side_by_side
from speckleqc.displacement.checks.explained import explain
from speckleqc.displacement.checks.layers import falsely_still, held_back, still_specks
from speckleqc.displacement.checks.smear import smeared
from speckleqc.displacement.criteria import (
    FEW_LOST,
    HOT_PIXEL_QUALITY,
    MIN_OWN_WINDOWS,
    OWN_WINDOWS,
    SAMPLED_WINDOWS,
    STILL_PX,
    TURNED_SHARE,
    UNSMEARED,
)
from speckleqc.displacement.dense.points import Points
from speckleqc.displacement.field import Field, Status, among
from speckleqc.displacement.grid import cells_of, one_cell
from speckleqc.displacement.outcome import (
    expected_motions,
    failure_causes,
    make_field,
    only_lucky,
    valid_cells,
)
from speckleqc.displacement.overlap.inputs import OVERLAPS
from speckleqc.displacement.prepare.contrast import local_contrast, spare_contrast
from speckleqc.displacement.prepare.exposure import Causes, blank_cells, survey
from speckleqc.displacement.prepare.reference import PreparedReference
from speckleqc.displacement.search import propagation
from speckleqc.displacement.search.turning import find_turn
from speckleqc.displacement.search.windows import Rectangle, propose, propose_close, propose_turned

# Takes the reference, the image, cell_px and the cells wanted; gives an overlap for each, row by row.
ChooseOverlaps = Callable[[NDArray[Any], NDArray[Any], int, Flags], Doubles]

TURNED_ROUNDS = 2  # of two cells each
_MAY_BE_SMEARED = Status.VALID, Status.AMBIGUOUS, Status.DECORRELATED


def measure_verified(
    reference: PreparedReference,
    image: NDArray[Any],
    choose: ChooseOverlaps | None,
    guessed: bool,
    points: Points | None,
) -> Field:
    """`guessed` says that the overlaps are a network's guesses, which a wider window may overrule."""
    search = _Search(reference, image)
    search.try_one_window()
    search.try_shared_windows()
    search.try_turning()
    search.try_any_angle()
    if choose is not None:
        search.try_own_windows(choose, guessed)
    if guessed:
        search.try_whole_reach()
    search.try_close_by()
    status = search.causes()
    pair = reference, search.contrast, search.matches
    blurred, behind, specks = side_by_side(
        partial(search.smeared_cells, status), partial(falsely_still, *pair), partial(still_specks, *pair)
    )
    status[behind | specks | held_back(search.matches) | only_lucky(search.matches)] = Status.AMBIGUOUS
    search.distrust_sensor_pattern(status)
    blurred &= among(status, *_MAY_BE_SMEARED)
    status[blurred] = Status.AMBIGUOUS
    explained = explain(reference, search.matches, status, every_block=points is not None)
    field = make_field(reference, search.matches, status, search.overlap, explained)
    if points:
        cells = valid_cells(reference, search.matches, status)
        field = points.field(field, search.matches.pair, cells, status, explained)
    return replace(field, smeared=bool(blurred.sum() > np.sum(status == Status.AMBIGUOUS) / 2))


class _Search:
    def __init__(self, reference: PreparedReference, image: NDArray[Any]) -> None:
        self.reference, self.grid = reference, reference.grid
        self.image, white = reference.developed(image)
        self.contrast = local_contrast(self.image, reference.filter, white, spare_contrast(image.shape))
        self.blank = cache(lambda: survey(self.image, white, reference.speckle.diameter_px).blank)
        self.matches = reference.matches_in(self.contrast.full)
        self.overlap = np.full(self.grid.shape, np.nan)
        self._causes: Causes | None = None

    def settle(self, propose: Callable[[Rectangle], Doubles] | None = None) -> None:
        if self.matches.settle(propose):
            self._causes = None

    def causes(self) -> Causes:
        if self._causes is None:
            self._causes = failure_causes(self.reference, self.matches, self.blank)
        return self._causes.copy()

    def distrust_sensor_pattern(self, status: Causes) -> None:
        """Hot pixels match themselves, poorly and in place, where the image shows nothing else."""
        cells = self.matches.cells
        quality = cells[..., propagation.QUALITY]
        length_px = np.hypot(cells[..., 0], cells[..., 1])
        still = ((quality > 0) | self.matches.doubtful) & (length_px < 1)
        if (still & (quality < HOT_PIXEL_QUALITY)).any() and (
            self.matches.unmatched | (length_px < STILL_PX / 2)
        ).mean() > 0.5:
            share, causes = blank_cells(self.blank(), self.grid.corners[still], self.grid.cell_px)
            status[still] = np.where(share > 0.5, causes, status[still])

    def smeared_cells(self, status: Causes) -> Flags:
        cells = self.matches.cells
        suspect = self.matches.pair.trackable & (cells[..., propagation.QUALITY] < UNSMEARED)
        suspect &= among(status, *_MAY_BE_SMEARED)
        if not suspect.any():
            return suspect
        return smeared(self.reference.contrast.full, self.contrast.full, self.grid, cells[..., :6], suspect)

    def lost(self) -> Flags:
        """Cells that have no match, though nothing hides them."""
        return among(self.causes(), Status.DECORRELATED, Status.AMBIGUOUS) & self.matches.unmatched

    def propose(self, cells: Rectangle, reach_px: float) -> Doubles:
        return propose(self.reference.contrast.half, self.contrast.half, self.grid.pixels(cells), reach_px)

    def try_one_window(self) -> None:
        """Most parts move as one, so the shift of a tile near the middle is offered everywhere.

        Outside that tile, every fourth cell tests it. The others get it from their neighbours if it is right.
        """
        counts = self.grid.count_by_tile(self.matches.unmatched)
        fullest = np.flatnonzero(counts == counts.max())
        tile = self.grid.tiles[fullest[fullest.size // 2]]
        shifts = self.propose(tile, self.reference.reach_px)
        sparse = np.full((*self.grid.shape, *shifts[:1].shape), np.nan)
        sparse[::2, ::2] = sparse[cells_of(tile)] = shifts[:1]
        self.matches.offer(Rectangle(0, self.grid.shape[0], 0, self.grid.shape[1]), sparse)
        self.settle()

    def try_shared_windows(self) -> None:
        self.settle(lambda tile: self.propose(tile, self.reference.reach_px))

    def try_turning(self) -> None:
        """One cell found under a rotation is enough: its neighbours follow."""
        enough_lost = TURNED_SHARE * self.matches.pair.trackable.sum()
        if self.matches.unmatched.sum() <= enough_lost:
            return
        lost = self.lost()
        halves = self.reference.contrast.half, self.contrast.half

        def search(cell: Rectangle) -> None:
            found = propose_turned(*halves, self.grid.pixels(cell), self.reference.reach_px)
            self.matches.offer(cell, found, found[:, 2])

        for _ in range(TURNED_ROUNDS):
            if lost.sum() <= enough_lost:
                return
            parallel_map(search, [_take_innermost(lost) for _ in range(min(2, lost.sum()))])
            self.settle()
            lost &= self.matches.unmatched

    def try_any_angle(self) -> None:
        if self.matches.unmatched.sum() <= (1 - TURNED_SHARE) * self.matches.pair.trackable.sum():
            return
        if found := find_turn(self.reference.contrast.half, self.contrast.half):
            turn, shift = found
            vectors = (turn - 1) * (self.grid.x + 1j * self.grid.y) + shift
            shifts = np.stack([vectors.real, vectors.imag], axis=-1)[:, :, None]
            self.matches.offer(
                Rectangle(0, self.grid.shape[0], 0, self.grid.shape[1]), shifts, cmath.phase(turn)
            )
            self.settle()

    def try_own_windows(self, choose: ChooseOverlaps, guessed: bool) -> None:
        if not self.matches.unmatched.any():
            return
        lost = self.lost()
        if lost.sum() > 2 * SAMPLED_WINDOWS:
            sample = _thinned(lost, SAMPLED_WINDOWS)
            expected = expected_motions(self.matches, sample)[:, :2]
            if guessed:  # for scattered cells, the widest window costs less than the network's choice
                self._search_whole_reach(sample)
            else:
                self._choose_own_windows(choose, sample)
            # If no cell of the sample went its own way, the material is gone, and the part cannot pass.
            apart_px = np.abs(self.matches.cells[sample][:, :2] - expected).max(axis=1)
            if (self.matches.unmatched[sample] | (apart_px < 1)).all():
                return
            lost &= self.matches.unmatched & ~sample
        self._choose_own_windows(choose, _thinned(lost, max(MIN_OWN_WINDOWS, OWN_WINDOWS * lost.size)))

    def _choose_own_windows(self, choose: ChooseOverlaps, wanted: Flags) -> None:
        if not wanted.any():
            return
        self.overlap[wanted] = OVERLAPS[-1]  # for cells at the edge, which lie off the network's grid
        if (own := wanted[self.grid.published]).any():
            chosen = choose(self.reference.pixels, self.image, self.grid.cell_px, own)
            self.overlap[self.grid.published][own] = chosen
        self._search_own_windows(wanted)

    def try_whole_reach(self) -> None:
        """A verdict may excuse a few lost cells, so none of a few is left lost by too small a window."""
        wanted = self.matches.unmatched & (self.overlap < self.reference.reach_px / self.grid.cell_px)
        if wanted.any() and _are_few(self.lost()):
            self._search_whole_reach(wanted)

    def _search_whole_reach(self, wanted: Flags) -> None:
        self.overlap[wanted] = max(self.reference.reach_px / self.grid.cell_px, OVERLAPS[-1])
        self._search_own_windows(wanted)

    def try_close_by(self) -> None:
        """A window mistakes a small cell's short slip for the motion around it, so look at the cell alone."""
        if not self.matches.unmatched.any() or not _are_few(lost := self.lost()):
            return
        expected = expected_motions(self.matches, lost)[:, :2].round().astype(int)
        for (row, column), (dx, dy) in zip(np.argwhere(lost).tolist(), expected.tolist(), strict=True):
            cell = one_cell(row, column)
            box = self.grid.own_pixels(cell)
            shifts = propose_close(self.reference.contrast.full, self.contrast.full, box, dx, dy)
            self.matches.offer(cell, shifts[:2])
        self.settle()

    def _search_own_windows(self, wanted: Flags) -> None:
        def search(place: list[int]) -> None:
            cell = one_cell(*place)
            reach_px = max(self.overlap[cell.top, cell.left], 0.25) * self.grid.cell_px
            self.matches.offer(cell, self.propose(cell, min(reach_px, self.reference.reach_px))[:2])

        parallel_map(search, np.argwhere(wanted).tolist())
        self.settle()


def _are_few(cells: Flags) -> bool:
    return bool(0 < cells.sum() <= max(FEW_LOST * cells.size, 4))


def _take_innermost(cells: Flags) -> Rectangle:
    """The cell that lies deepest among these, which is then cleared."""
    depth = cv2.distanceTransform(np.pad(cells, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    row, column = divmod(int(depth.argmax()), int(cells.shape[1]))
    cells[row, column] = False
    return one_cell(row, column)


def _thinned(cells: Flags, most: float) -> Flags:
    """At most so many of the cells, evenly spread."""
    rows, columns = np.nonzero(cells)
    # The plastic number's powers spread any share of a grid evenly over it.
    order = np.argsort((rows * 0.7548776662 + columns * 0.5698402910) % 1)[: int(most)]
    kept = np.zeros_like(cells)
    kept[rows[order], columns[order]] = True
    return kept
