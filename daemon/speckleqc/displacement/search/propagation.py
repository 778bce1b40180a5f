"""Seed propagation: each confirmed motion is a candidate that its neighbours test on their own pixels.

It is reliability-guided correlation (Pan, 2009) in sweeps, with any number of seeds.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Floats
from speckleqc.compute.jit import inner, kernel
from speckleqc.compute.lanes import LANES, broadcast, load, total
from speckleqc.displacement.criteria import (
    EVIDENCE_ALONE,
    EVIDENCE_BESIDE,
    MAX_SIGMA_PX,
    MIN_FINE_SHARE,
    MIN_IN_VIEW,
    MIN_QUALITY,
    MIN_QUICK_ZNCC,
    MIN_SUPPORT,
    MIXED_PX,
    QUICK_DOUBT,
    UNLIKE,
    UNMIXED,
)
from speckleqc.displacement.motion import Motion, apart_px, carried, motion_in, steepness
from speckleqc.displacement.search.windows import Rectangle
from speckleqc.displacement.subpixel.fit import Match, peak_stretch, refine
from speckleqc.displacement.subpixel.subset import Workspace, load_subset, mark_seen

SURE = 1 - MIN_QUALITY  # a match this good leaves too little of the cell for a second one
MEMORY = 16  # candidates that a cell remembers having tried

# A cell's record: a Motion, then these. QUALITY is 0 until it has a match.
SIGMA, QUALITY, TRIES = range(6, 9)
BEST_SEEN = 9  # the highest correlation of any candidate
CONFUSED = 10  # 1 if a match could as well have been elsewhere
FURTHEST = 11  # the longest motion of any real match, however weak
TOO_ROUGH = 12  # the sigma of a good match that was refused for it, or 0
STRETCH = 13  # and the next: the peak_stretch of a match that may be a mix of two layers
WORST_MISMATCH = 15  # of the fit's blocks
RECORD = 16


class Pair(NamedTuple):
    """What is compared, and how strictly."""

    reference: Floats
    image: Floats
    mask: NDArray[np.bool_]
    corners: NDArray[np.int64]  # for each cell, (top, left)
    trackable: NDArray[np.bool_]  # for each cell
    lookalike: Doubles  # for each cell, its best correlation with another place in the reference
    speckle_area: float
    shot_share: float
    enough: float = SURE  # the quality at which a cell stops looking
    least_shift_px: float = 0.0  # shorter motions are ignored


class Progress(NamedTuple):
    cells: Doubles  # (rows, columns, RECORD)
    earlier: Doubles  # the same before this round: all that a tile may see of other tiles
    tried: Floats  # (rows, columns, MEMORY, 3)
    seeds: Doubles  # (rows, columns, any, 3): dx, dy and the angle in radians; dx is NaN once tried


@inner
def _worth_a_fit(pair: Pair, left: int, top: int, side: int, motion: Motion) -> bool:
    """A quick look at the nearest whole pixel. It takes every fourth row, and then more while in doubt."""
    height, width = pair.image.shape
    dx, dy = math.floor(motion.dx + 0.5), math.floor(motion.dy + 0.5)
    first, last = max(left, -dx), min(left + side, width - dx) - LANES
    if last < first:
        return False
    both = cell_energy = match_energy = broadcast(0)
    for done, offset in enumerate((0, 2, 1, 3)):
        for start in range(first, last + LANES, LANES):
            column = min(start, last)  # the last lanes end with the cell, and may repeat some pixels
            for row in range(max(top, -dy) + offset, min(top + side, height - dy), 4):
                a = load(pair.reference, row * width + column)
                b = load(pair.image, (row + dy) * width + column + dx)
                both, cell_energy, match_energy = both + a * b, cell_energy + a * a, match_energy + b * b
        # Both images have a local mean of zero.
        zncc = total(both) / math.sqrt(total(cell_energy) * total(match_energy) + 1e-20)
        if abs(zncc - MIN_QUICK_ZNCC) > QUICK_DOUBT * math.sqrt(4 / (done + 1) - 1) / side:
            break
    return bool(zncc >= MIN_QUICK_ZNCC)


@inner
def _is_new(cell: Doubles, tried: Floats, candidate: Motion, evidence: float) -> bool:
    """Whether the cell has yet to try this candidate, which it then remembers."""
    if cell[QUALITY] > 0 and apart_px(candidate, motion_in(cell)) < 1:
        return False
    kind, tries = evidence + 20 * steepness(candidate), int(cell[TRIES])
    for slot in range(min(tries, MEMORY)):
        gap = max(abs(tried[slot, 0] - candidate.dx), abs(tried[slot, 1] - candidate.dy))
        if max(gap, abs(tried[slot, 2] - kind)) < 0.3:
            return False
    slot = tries % MEMORY
    tried[slot, 0], tried[slot, 1], tried[slot, 2] = candidate.dx, candidate.dy, kind
    cell[TRIES] += 1
    return True


@inner
def _record(cell: Doubles, match: Match, lookalike: float, evidence: float) -> bool:
    """Keep the match if it passes every test and beats the one held. Returns whether it was kept."""
    cell[BEST_SEEN] = max(cell[BEST_SEEN], match.correlation)
    real = match.evidence >= evidence and match.support >= MIN_SUPPORT and match.fine_share >= MIN_FINE_SHARE
    if not real or (cell[QUALITY] > 0 and apart_px(match.motion, motion_in(cell)) < 1):
        return False
    if lookalike > 0 and 1 - match.correlation > UNLIKE * (1 - lookalike):
        cell[CONFUSED] = 1
        return False
    cell[FURTHEST] = max(cell[FURTHEST], math.hypot(match.motion.dx, match.motion.dy))
    if match.sigma > MAX_SIGMA_PX and match.quality > SURE:
        cell[TOO_ROUGH] = match.sigma
    if match.quality < max(MIN_QUALITY, cell[QUALITY]) or not match.sigma <= MAX_SIGMA_PX:
        return False
    for term in range(6):
        cell[term] = match.motion[term]
    cell[SIGMA], cell[QUALITY], cell[WORST_MISMATCH] = match.sigma, match.quality, match.worst_mismatch
    return True


@inner
def _candidate(
    pair: Pair, progress: Progress, tile: Rectangle, row: int, column: int, index: int
) -> tuple[Motion, float]:
    """The cell's neighbours' motions, then its seeds, each with the evidence it needs; 0 if there is none."""
    nothing = Motion(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0
    if index >= 8:
        seed = progress.seeds[row, column, index - 8]
        if math.isnan(seed[0]):
            return nothing
        dx, dy, cos, sin = seed[0], seed[1], math.cos(seed[2]), math.sin(seed[2])
        seed[0] = np.nan
        return Motion(dx, dy, cos - 1, -sin, sin, cos - 1), EVIDENCE_ALONE
    down, across = (0, -1, 0, 1, -1, -1, 1, 1)[index], (-1, 0, 1, 0, -1, 1, -1, 1)[index]
    r, c = row + down, column + across
    if not (0 <= r < progress.cells.shape[0] and 0 <= c < progress.cells.shape[1]):
        return nothing
    ours = tile.top <= r < tile.bottom and tile.left <= c < tile.right
    neighbour = progress.cells[r, c] if ours else progress.earlier[r, c]
    if neighbour[QUALITY] == 0:
        return nothing
    here, there = pair.corners[row, column], pair.corners[r, c]
    return carried(motion_in(neighbour), 1.0 * here[1] - there[1], 1.0 * here[0] - there[0]), EVIDENCE_BESIDE


@inner
def try_motion(
    pair: Pair,
    work: Workspace,
    cell: Doubles,
    left: int,
    top: int,
    start: Motion,
    lookalike: float,
    evidence: float,
) -> bool:
    """Refine a candidate on the cell's own pixels. Returns whether it became the cell's motion."""
    if steepness(start) * work.side < 0.5 and not _worth_a_fit(pair, left, top, work.side, start):
        return False
    if mark_seen(work, pair.mask, left, top, start) < MIN_IN_VIEW:
        return False
    load_subset(work, pair.reference, left, top, pair.shot_share)
    match = refine(work, pair.image, left, top, start, pair.speckle_area)
    length_px = math.hypot(match.motion.dx, match.motion.dy)
    if length_px < pair.least_shift_px or not _record(cell, match, lookalike, evidence):
        return False
    mixed = match.quality < UNMIXED and length_px < MIXED_PX
    cell[STRETCH], cell[STRETCH + 1] = peak_stretch(work) if mixed else (0.0, 0.0)
    return True


@inner
def _visit(pair: Pair, progress: Progress, work: Workspace, tile: Rectangle, row: int, column: int) -> bool:
    """Try the cell's new candidates. Returns whether its motion changed."""
    cell, changed = progress.cells[row, column], False
    top, left = pair.corners[row, column, 0], pair.corners[row, column, 1]
    for index in range(8 + progress.seeds.shape[2]):
        if cell[QUALITY] >= pair.enough:
            break
        start, evidence = _candidate(pair, progress, tile, row, column, index)
        if evidence == 0 or not _is_new(cell, progress.tried[row, column], start, evidence):
            continue
        changed |= try_motion(pair, work, cell, left, top, start, pair.lookalike[row, column], evidence)
    return changed


@kernel
def grow(pair: Pair, progress: Progress, work: Workspace, tile: Rectangle) -> None:
    """Sweep a tile of cells back and forth until none changes."""
    width = tile.right - tile.left
    count = (tile.bottom - tile.top) * width
    for sweep in range(count + 1):
        changed = False
        for i in range(count):
            place = count - 1 - i if sweep % 2 else i
            row, column = tile.top + place // width, tile.left + place % width
            if pair.trackable[row, column]:
                changed |= _visit(pair, progress, work, tile, row, column)
        if not changed:
            return
