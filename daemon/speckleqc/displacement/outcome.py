"""From the matches to the field: why each failed cell failed, and the last corrections to the others."""

from collections.abc import Callable

import cv2
import numpy as np

from speckleqc.compute.arrays import Doubles, Flags, quantile
from speckleqc.displacement.checks.explained import Explained
from speckleqc.displacement.criteria import (
    ALIASING_PX,
    INTERPOLATION_PX,
    MAX_BEND,
    MAX_SIGMA_PX,
    MAX_USUAL_SIGMA_PX,
    OWED_IN_VIEW,
    PARTLY_BLANK,
)
from speckleqc.displacement.field import EdgeCell, Field, Status, among
from speckleqc.displacement.prepare.exposure import Causes, blank_cells
from speckleqc.displacement.prepare.reference import PreparedReference, suiting_cell_px
from speckleqc.displacement.search import propagation
from speckleqc.displacement.search.matches import Matches
from speckleqc.displacement.subpixel.subset import shares_in_view, workspace


def failure_causes(reference: PreparedReference, matches: Matches, blank: Callable[[], Causes]) -> Causes:
    """Every cell's Status. A lost cell is looked for where the nearest trusted cell's motion takes it."""
    grid, status = reference.grid, reference.status.copy()
    status[reference.on_arm] = Status.VALID
    doubtful = matches.doubtful
    lost = matches.unmatched & ~doubtful
    status[doubtful] = Status.AMBIGUOUS
    if not lost.any():
        return status
    motions = expected_motions(matches, lost)
    gone = _share_in_view(reference, lost, motions) < OWED_IN_VIEW
    status[lost] = Status.OUT_OF_VIEW
    if gone.all():
        return status
    lost[lost] = ~gone
    corners = grid.corners[lost] + motions[~gone, 1::-1].round().astype(np.int64)
    corners = corners.clip(0, np.subtract(grid.image_shape, grid.cell_px))
    share, causes = blank_cells(blank(), corners, grid.cell_px)
    too_small = _needed_px(reference, matches)[lost] > grid.cell_px
    unseen = np.where(too_small, Status.AMBIGUOUS, Status.DECORRELATED)
    status[lost] = np.where(share < PARTLY_BLANK, unseen, causes)
    return status


def only_lucky(matches: Matches) -> Flags:
    """Rough matches where the usual match is too rough. A cell's own sigma is noisy, and can read low."""
    cells = matches.cells
    matched = cells[..., propagation.QUALITY] > 0
    sigma = np.where(matched, cells[..., propagation.SIGMA], cells[..., propagation.TOO_ROUGH])
    variance, share = (
        cv2.blur(each, (5, 5)) for each in (sigma.clip(max=1.5 * MAX_SIGMA_PX) ** 2, np.sign(sigma))
    )
    return matched & (sigma > MAX_SIGMA_PX / 2) & (variance > share * MAX_USUAL_SIGMA_PX**2)


def _needed_px(reference: PreparedReference, matches: Matches) -> Doubles:
    """For each cell, the side that would give enough evidence and a fine enough vector."""
    for_sigma_px = reference.grid.cell_px * matches.cells[..., propagation.TOO_ROUGH] / MAX_SIGMA_PX
    return np.asarray(np.maximum(reference.needed_px, for_sigma_px))


def expected_motions(matches: Matches, lost: Flags) -> Doubles:
    """For each lost cell, the Motion of the nearest trusted cell carried over to it."""
    return matches.borrowed(matches.pair.trackable & ~matches.unmatched & ~matches.doubtful, lost)


def _share_in_view(reference: PreparedReference, cells: Flags, motions: Doubles) -> Doubles:
    work, corners = workspace(reference.grid.cell_px), reference.grid.corners[cells]
    shares = np.empty(len(corners))
    shares_in_view(work, reference.mask, corners, motions, shares)
    return shares


def valid_cells(reference: PreparedReference, matches: Matches, status: Causes) -> Doubles:
    """The cells' records, with the whole of their uncertainty; NaN where they are not valid."""
    cells = np.where(np.equal(status, Status.VALID)[..., None], matches.cells, np.nan)
    floor_px = INTERPOLATION_PX + ALIASING_PX * reference.speckle.noise_share
    cells[..., propagation.SIGMA] = np.hypot(cells[..., propagation.SIGMA], floor_px)
    return cells


def make_field(
    reference: PreparedReference, matches: Matches, status: Causes, overlap: Doubles, explained: Explained
) -> Field:
    grid, own = reference.grid, reference.grid.published
    valid = np.equal(status, Status.VALID)
    cells = valid_cells(reference, matches, status)
    sigma = np.hypot(cells[..., propagation.SIGMA], explained.uneven_px)
    dx, dy = np.moveaxis(cells[own][..., :2] - _bulge(cells[own], grid.cell_px), -1, 0)
    at_edge = valid.copy()
    at_edge[own] &= reference.on_arm[own]
    edge = np.stack([grid.x, grid.y, cells[..., 0], cells[..., 1], sigma], axis=-1)
    if (on_arm := valid & reference.on_arm).any():
        usual_sigma = quantile(sigma[valid & reference.on_part], 0.5)
        edge[on_arm] = _on_material(reference, on_arm, cells[on_arm], sigma[on_arm], usual_sigma)
    status = np.where(reference.on_arm, reference.status, status)
    dx, dy, sigma, quality = (
        np.where(status[own] == Status.VALID, each, np.nan)
        for each in (dx, dy, sigma[own], cells[own][..., propagation.QUALITY])
    )
    return Field(
        cell_px=grid.cell_px,
        x=grid.x[own].copy(),
        y=grid.y[own].copy(),
        dx=dx,
        dy=dy,
        sigma=sigma,
        quality=quality,
        status=status[own],
        overlap=overlap[own],
        background=(explained.excused & ~among(status, Status.MASKED, Status.OUT_OF_VIEW))[own],
        part=reference.part,
        needed_cell_px=suiting_cell_px(
            _needed_px(reference, matches)[status == Status.AMBIGUOUS], grid.cell_px
        ),
        edge_cells=[EdgeCell(*cell) for cell in edge[at_edge].tolist()],
        spots=explained.spots,
        smallest_spot_px=explained.smallest_spot_px,
    )


def _on_material(
    reference: PreparedReference, on_arm: Flags, motions: Doubles, sigma: Doubles, usual_sigma: float
) -> Doubles:
    """EdgeCells at the middle of an arm's own pixels. Away from them, the fit's gradient is only a guess."""
    grid, side = reference.grid, reference.grid.cell_px
    pixels = np.array(
        [reference.mask[top : top + side, left : left + side] for top, left in grid.corners[on_arm]]
    )
    counts, offsets = pixels.sum(axis=(1, 2)), np.arange(side) - (side - 1) / 2
    across, down = (pixels.sum(axis=axis) @ offsets / counts for axis in (1, 2))
    vectors = motions[:, :2] + motions[:, 2:6:2] * across[:, None] + motions[:, 3:6:2] * down[:, None]
    # The scatter of so few blocks is often too low by chance.
    sigma = np.maximum(sigma, usual_sigma * side / np.sqrt(counts))
    return np.column_stack([grid.x[on_arm] + across, grid.y[on_arm] + down, vectors, sigma])


def _bulge(cells: Doubles, cell_px: int) -> Doubles:
    """How far a curved motion's mean over a cell, which the fit finds, lies from its central value."""
    bulge = np.zeros((*cells.shape[:2], 2))
    for axis, gradient in ((1, cells[..., 2:6:2]), (0, cells[..., 3:6:2])):
        change = np.diff(gradient.swapaxes(0, axis), axis=0).clip(-MAX_BEND, MAX_BEND)
        bend = (change[:-1] + change[1:]) / 2
        bulge.swapaxes(0, axis)[1:-1] += np.where(np.isnan(bend), 0, bend) * cell_px / 24
    return bulge
