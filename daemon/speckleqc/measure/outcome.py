"""From the matches to the field: why each failed cell failed, and the last corrections to the others."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.measure import grow
from speckleqc.measure.exposure import PARTLY_BLANK, blank_parts
from speckleqc.measure.field import Field, Status
from speckleqc.measure.matches import Flags, Matches
from speckleqc.measure.motion import Doubles
from speckleqc.measure.reference import Reference
from speckleqc.measure.template import shares_in_view, workspace

OWED_IN_VIEW = 0.6  # a cell with this much in view is not excused
MAX_BEND = 0.04  # change of gradient from cell to cell; more is likely a tear
# Errors that are alike in all of a cell's blocks, so that their scatter does not show them.
INTERPOLATION_PX = 0.0002
ALIASING_PX = 0.003  # for speckle that is all finer than the pixels


def failure_causes(
    reference: Reference, matches: Matches, image: NDArray[Any], white: int
) -> NDArray[np.uint8]:
    """Every cell's Status. A lost cell is looked for where the nearest trusted cell's motion takes it."""
    grid, status = reference.grid, reference.status.copy()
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
    corners = corners.clip(0, np.subtract(image.shape, grid.cell_px))
    blank, causes = blank_parts(image, np.ones(image.shape, bool), corners, grid.cell_px, white)
    status[lost] = np.where(blank < PARTLY_BLANK, Status.DECORRELATED, causes)
    return status


def expected_motions(matches: Matches, lost: Flags) -> Doubles:
    """For each lost cell, the Motion of the nearest trusted cell carried over to it."""
    grid, trusted = matches.grid, matches.pair.trackable & ~matches.unmatched & ~matches.doubtful
    if not trusted.any():
        return np.zeros((lost.sum(), 6))
    _, labels = cv2.distanceTransformWithLabels(
        (~trusted).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest = np.flatnonzero(trusted)[labels[lost].astype(int) - 1]
    motions = matches.cells.reshape(-1, grow.RECORD)[nearest, :6]
    across, down = grid.x[lost] - grid.x.flat[nearest], grid.y[lost] - grid.y.flat[nearest]
    motions[:, :2] += motions[:, 2::2] * across[:, None] + motions[:, 3::2] * down[:, None]
    return motions


def _share_in_view(reference: Reference, cells: Flags, motions: Doubles) -> Doubles:
    work, corners = workspace(reference.grid.cell_px), reference.grid.corners[cells]
    shares = np.empty(len(corners))
    shares_in_view(work, reference.mask, corners, motions, shares)
    return shares


def make_field(reference: Reference, matches: Matches, status: NDArray[np.uint8], overlap: Doubles) -> Field:
    grid = reference.grid
    cells = np.where((status == Status.VALID)[..., None], matches.cells, np.nan)
    bulge = _bulge(cells, grid.cell_px)
    dx, dy = cells[..., 0] - bulge[..., 0], cells[..., 1] - bulge[..., 1]
    floor_px = INTERPOLATION_PX + ALIASING_PX * reference.speckle.noise_share
    variance = cells[..., grow.SIGMA] ** 2 + floor_px**2
    quality = np.where(status == Status.VALID, cells[..., grow.QUALITY], np.nan)
    return Field(
        grid.cell_px, grid.x.copy(), grid.y.copy(), dx, dy, np.sqrt(variance), quality, status, overlap
    )


def _bulge(cells: Doubles, cell_px: int) -> Doubles:
    """How far a curved motion's mean over a cell, which the fit finds, lies from its central value."""
    bulge = np.zeros((*cells.shape[:2], 2))
    for axis, gradient in ((1, cells[..., 2:6:2]), (0, cells[..., 3:6:2])):
        change = np.diff(gradient.swapaxes(0, axis), axis=0).clip(-MAX_BEND, MAX_BEND)
        bend = np.nan_to_num(change[:-1] + change[1:]) / 2
        bulge.swapaxes(0, axis)[1:-1] += bend * cell_px / 24
    return bulge
