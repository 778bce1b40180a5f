"""The height of a peak of motion that is about as narrow as a cell, and so reads too low in every vector."""

from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.displacement.criteria import (
    FINE_ERROR,
    FINE_NOISE,
    FINE_PASSES,
    FINE_SPECKLES,
    FINE_WINDOW,
    HIDDEN_PEAK,
    MIN_FINE_PX,
    MIN_RISE_PX,
    PEAK_SIGMAS,
    RISE_SIGMAS,
    TORN_PX,
)
from speckleqc.displacement.field import Field
from speckleqc.displacement.rigid import Points
from speckleqc.images import Image
from speckleqc.inspection.closeup import MARGIN_PX, Frames, contrast, smoothed
from speckleqc.inspection.guard import PASS_SIGMAS
from speckleqc.recipe import DisplacementRecipe

MOST_PEAKS = 8  # that are measured finely; for the others, the worst is assumed
_MIN_COVERED = 0.7  # of a fine window; with less, its noise is too high

_lightly = partial(smoothed, sigma_px=0.6)  # the finest detail tells most about a shift

Area = tuple[slice, slice]


def with_peaks(field: Field, frames: Frames | None, recipe: DisplacementRecipe) -> Field:
    """The field with its `peak_px`, from a finer measurement where cells rise over those around them.

    Without the frames, the worst is assumed for every peak.
    """
    if field.coarse:
        return _with_peaks_of(field, with_peaks(field.coarse, frames, recipe))
    valid = field.valid
    if 2 * field.step_px <= field.cell_px or min(valid.shape) < 3 or not valid.any():
        return field
    vectors = field.dx + 1j * field.dy
    # The median around, as a peak raises the sigma of its own cells.
    sigma = _median_around(np.where(valid, field.sigma, np.median(field.sigma[valid])))[1:, 1:]
    # Of the whole field. One through a few cells would tilt at a slip, and make a peak of its corner.
    plane = _plane(field, vectors, valid)
    level = vectors - _on(plane, field.x, field.y)
    rise = _rise(level, valid)
    # A peak lies within a square of four cells, wherever its centre is.
    fours = _fours(rise)
    sums, evidence_px = fours.sum(axis=0), _evidence_px(fours)
    least_px = np.maximum(RISE_SIGMAS * sigma, MIN_RISE_PX)
    wanted = (evidence_px > least_px) & (sums != 0)
    if not wanted.any():
        return field
    judged = field.without_rigid() if recipe.remove_rigid_motion else field
    length_px = np.nan_to_num(np.hypot(judged.dx, judged.dy))
    hidden_px = HIDDEN_PEAK * np.abs(fours).max(axis=0)
    worst_px = _fours(length_px).max(axis=0) + hidden_px
    # Where only the longest of these vectors is judged, a peak that cannot reach it needs no closer look.
    longest_only = not (
        recipe.lens or recipe.remove_scale_change or any(zone.limits for zone in recipe.zones)
    )
    peak_px, measured = np.zeros(valid.shape), 0
    for first in np.argwhere(wanted)[np.argsort(-worst_px[wanted], kind="stable")].tolist():
        if longest_only and worst_px[tuple(first)] < (length_px + peak_px).max():
            break
        if not wanted[tuple(first)]:
            continue
        # Of the squares around, the one with the most rise holds the peak.
        near = _around(first[0], first[1], 1, 2)
        down, across = np.unravel_index((np.abs(sums[near]) * wanted[near]).argmax(), wanted[near].shape)
        row, column = near[0].start + int(down), near[1].start + int(across)
        wanted[_around(row, column, 1, 2)] = 0
        four = np.s_[row : row + 2, column : column + 2]
        over_px, misfit_px = _over_bend(vectors, row, column)
        narrow_px = min(over_px, evidence_px[row, column])
        if narrow_px <= least_px[row, column]:
            continue
        way = sums[row, column] / abs(sums[row, column])
        heights_px = (level[four] / way).real
        highest_px, own_sigma = np.nanmax(heights_px), sigma[row, column]
        if frames and (measured := measured + 1) <= MOST_PEAKS:
            top_px = _fine_top(field, frames, four, plane, way)
        elif narrow_px > PEAK_SIGMAS * max(own_sigma, misfit_px):
            top_px = highest_px + hidden_px[row, column]
        else:
            continue
        if max(narrow_px, (top_px - highest_px) / FINE_NOISE) > PEAK_SIGMAS * max(own_sigma, misfit_px):
            # Noise has already raised the highest of the fine readings, so a cell's sigma is enough.
            band_px = PASS_SIGMAS * np.hypot(own_sigma, FINE_ERROR * top_px)
            peak_px[four][heights_px == highest_px] = max(top_px - highest_px, 0) + band_px
    return replace(field, peak_px=peak_px)


def _fours(cells: NDArray[Any]) -> NDArray[Any]:
    return np.array([cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]])


def _with_peaks_of(dense: Field, coarse: Field) -> Field:
    """Each peak goes to the nearest of the overlapping cells."""
    peak_px = np.zeros(dense.x.shape)
    for cell in map(tuple, np.argwhere(np.broadcast_to(coarse.peak_px, coarse.x.shape))):
        apart_px = np.where(dense.valid, np.hypot(dense.x - coarse.x[cell], dense.y - coarse.y[cell]), np.inf)
        nearest = np.unravel_index(apart_px.argmin(), peak_px.shape)
        gap_px = np.hypot(dense.dx[nearest] - coarse.dx[cell], dense.dy[nearest] - coarse.dy[cell])
        peak_px[nearest] = np.fmax(peak_px[nearest], np.asarray(coarse.peak_px)[cell] + gap_px)
    return replace(dense, peak_px=peak_px)


def _evidence_px(fours: Points) -> Doubles:
    """The rise of one of four cells, or of all together, on the scale of one cell's noise."""
    return np.asarray(np.maximum(np.abs(fours.sum(axis=0)) / 2, np.abs(fours).max(axis=0)))


def _over_bend(vectors: Points, row: int, column: int) -> tuple[float, float]:
    """The rise of a square of four over the parabola through the cells around, and the misfit of those.

    A narrow peak leaves the cells around alone. A broad swelling, which the vectors follow, does not.
    """
    area = _around(row, column, 2, 4)
    known = np.isfinite(vectors[area])
    rows, columns = np.nonzero(known)
    y, x = rows + area[0].start - row - 0.5, columns + area[1].start - column - 0.5
    terms = np.transpose([np.ones(x.size), x, y, x * x, x * y, y * y])
    values, own = vectors[area][known], np.maximum(np.abs(x), np.abs(y)) < 1
    rest = values - terms @ np.linalg.lstsq(terms[~own], values[~own], rcond=None)[0]
    misfit_px = np.sqrt(np.square(np.abs(rest[~own])).sum() / (2 * max(np.sum(~own), 1)))
    return _evidence_px(rest[own]).item(), float(misfit_px)


def _around(row: int, column: int, before: int, after: int) -> Area:
    return np.s_[max(row - before, 0) : row + after, max(column - before, 0) : column + after]


def _rise(vectors: Points, valid: Flags) -> Points:
    """Each vector less the median of those around; 0 where it has none, and beside a tear."""
    level = np.where(valid, vectors, 0)
    rise, torn = np.zeros_like(level), ~valid
    for unit in (1, 1j):
        part = (level / unit).real.astype(np.float32)
        rise += unit * (part - _median_around(part))
        torn |= cv2.morphologyEx(part, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 2 * TORN_PX
    return np.where(torn, 0, rise)


def _median_around(values: NDArray[Any]) -> Floats:
    return np.asarray(cv2.medianBlur(np.pad(values.astype(np.float32), 2, "reflect"), 5)[2:-2, 2:-2])


def _plane(field: Field, vectors: Points, cells: Flags) -> Points:
    """The vector at the origin, and its slopes along x and y, that fit these cells best."""
    terms = np.array([np.ones(cells.sum()), field.x[cells], field.y[cells]])
    return np.asarray(np.linalg.pinv(terms @ terms.T, 1e-14) @ (terms @ vectors[cells]), np.complex128)


def _on(plane: Points, x: Doubles, y: Doubles) -> Points:
    return np.asarray(plane[0] + plane[1] * x + plane[2] * y, np.complex128)


def _fine_top(field: Field, frames: Frames, four: Area, plane: Points, way: complex) -> float:
    """How far the motion in these cells rises over the plane along `way`, by Lucas-Kanade steps."""
    side, margin = field.cell_px, field.cell_px // 3 + 2 * MARGIN_PX
    rows, columns = (
        np.arange(max(cells.start * side - margin, 0), min(cells.stop * side + margin, length))
        for cells, length in zip(four, frames.image.shape, strict=True)
    )
    box, x, y = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], columns, rows[:, None]
    cells = np.nan_to_num(field.dx + 1j * field.dy - _on(plane, field.x, field.y))
    at = np.array(np.meshgrid((columns + 0.5) / side - 0.5, (rows + 0.5) / side - 0.5), np.float32)
    over = [
        cv2.remap(each.astype(np.float32), at[0], at[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for each in (cells.real, cells.imag)
    ]
    ends = x + 1j * y + _on(plane, x * 1.0, y * 1.0)
    end_x, end_y = ends.real.astype(np.float32), ends.imag.astype(np.float32)
    used = frames.measured[box] & np.asarray(
        cv2.remap(frames.measured.view(np.uint8), end_x, end_y, cv2.INTER_NEAREST), bool
    )
    for spot in field.spots:
        used &= np.hypot(x - spot.x, y - spot.y) > spot.size_px * 0.75
    used = np.asarray(cv2.erode(used.view(np.uint8), np.ones((2 * MARGIN_PX + 1,) * 2, np.uint8)), bool)

    window_px = max(FINE_WINDOW * side, FINE_SPECKLES * frames.speckle_px, MIN_FINE_PX)
    size = (int(2 * window_px) | 1,) * 2

    def mean(values: Floats) -> Floats:
        # Three boxes make a bell, in a time that does not grow with its width.
        for _ in range(3):
            values = np.asarray(cv2.blur(values, size))
        return values

    before = _amplitude(frames.reference[box])
    pattern, slopes = _lightly(before), [_lightly(before, *order) * used for order in ((1, 0), (0, 1))]
    energies = [mean(slope * slope) + 1e-9 for slope in slopes]
    for _ in range(FINE_PASSES):
        warped = cv2.remap(frames.image, end_x + over[0], end_y + over[1], cv2.INTER_LANCZOS4)
        change = pattern - _lightly(_amplitude(warped))
        over = [
            each + mean(slope * change) / energy
            for each, slope, energy in zip(over, slopes, energies, strict=True)
        ]
    inside = np.maximum(np.abs(x - field.x[four].mean()), np.abs(y - field.y[four].mean())) < side
    inside &= mean(used.astype(np.float32)) > _MIN_COVERED
    return float((over[0] * way.real + over[1] * way.imag).max(where=inside, initial=0))


def _amplitude(piece: Image) -> Floats:
    """The root of the light, whose noise is the same in dark pixels and in bright ones."""
    return np.sqrt(np.maximum(contrast(piece) + 1, 0) + np.float32(0.02))
