"""Refining one cell's motion to a fraction of a pixel, and weighing the evidence for it.

A cell is a subset. Its zero-normalised cross-correlation (ZNCC) is raised by inverse compositional
Gauss-Newton steps, with a shift or a first-order shape function (Baker and Matthews, 2004; Pan, Li and Tong,
2013). Blocks that show other material are rejected as outliers.
"""

import math
from typing import NamedTuple

from speckleqc.compute.arrays import Floats
from speckleqc.compute.jit import inner
from speckleqc.compute.lanes import LANES, broadcast, counted_from, load, prefetch, store, total
from speckleqc.displacement.criteria import (
    BECOME_AFFINE,
    CONVERGED_PX,
    MAX_DISTORTION,
    MAX_STEPS,
    MAX_TAIL,
    MAX_TRAVEL_PX,
    MAX_TRAVEL_SPECKLES,
    MIN_START_ZNCC,
    MIN_STEP_ZNCC,
    NEW_GRADIENT_PX,
    OUTLIER_FACTOR,
    OUTLIER_MISMATCH,
    STAY_AFFINE,
    SUPPORT_TO_BEND,
)
from speckleqc.displacement.motion import (
    Motion,
    apart_px,
    carried,
    composed,
    distortion,
    gradient_gap,
    steepness,
)
from speckleqc.displacement.patches import diagonal_steps
from speckleqc.displacement.subpixel import subset as t
from speckleqc.displacement.subpixel.resample import PHASES, resampled
from speckleqc.displacement.subpixel.solve import solve_step
from speckleqc.displacement.subpixel.subset import (
    BLOCKS,
    Workspace,
    keep_columns,
    of_blocks,
    sum_blocks,
    used_sum,
)


class ZnccFit(NamedTuple):
    """The regression of the match on the cell, over the blocks in use."""

    pixels: float
    correlation: float
    cell_mean: float
    match_mean: float
    cell_variance: float
    contrast: float  # the match's deviation over the cell's


class Match(NamedTuple):
    motion: Motion
    sigma: float
    correlation: float  # of all blocks; the highest seen, if the steps did not converge
    quality: float  # correlation of the blocks that match
    support: float  # their share of the pixels in view
    fine_share: float  # how well fine detail matches, against the cell as a whole
    evidence: float  # how many standard deviations the correlation of all blocks lies above chance
    worst_mismatch: float  # of any block


@inner
def _zncc_fit(work: Workspace) -> ZnccFit:
    n = used_sum(work, t.N)
    cell_mean, match_mean = used_sum(work, t.ST) / n, used_sum(work, t.SJ) / n
    cell_variance = max(used_sum(work, t.STT) / n - cell_mean * cell_mean, 1e-12)
    match_variance = max(used_sum(work, t.SJJ) / n - match_mean * match_mean, 1e-12)
    covariance = used_sum(work, t.STJ) / n - cell_mean * match_mean
    correlation = min(covariance / math.sqrt(cell_variance * match_variance), 1.0)
    contrast = math.sqrt(match_variance / cell_variance)
    return ZnccFit(n, correlation, cell_mean, match_mean, cell_variance, contrast)


@inner
def _compare(work: Workspace, image: Floats, left: int, top: int, motion: Motion) -> ZnccFit:
    """Read the image where `motion` takes the cell, and compare all its blocks."""
    planes, match = work.planes, work.planes[t.J]
    corner = carried(motion, (1 - work.side) / 2, (1 - work.side) / 2)
    resampled(image, left, top, corner, work.side, work.stride, planes[t.SPARE], match)
    following = (top + int(corner.dy)) * image.shape[1] + left + int(corner.dx) + work.side + LANES
    for band in range(work.edges.size - 1):
        for column in range(0, work.side, LANES):
            sj = stj = sjj = fine_j = broadcast(0)
            for row in range(work.edges[band], work.edges[band + 1]):
                at = row * work.stride + column
                prefetch(image, following + row * image.shape[1] + column)
                pixels = load(match, at) * load(planes[t.SEEN], at)
                store(match, at, pixels)
                sj, stj = sj + pixels, stj + pixels * load(planes[t.T], at)
                sjj, fine_j = sjj + pixels * pixels, fine_j + pixels * load(planes[t.FINE], at)
            keep_columns(work, t.SJ, band, column, (sj, stj, sjj, fine_j))
    sum_blocks(work, t.SJ, t.FINE_J)
    for block in range(BLOCKS):
        work.sums[t.USED, block] = work.sums[t.N, block] > 0
    return _zncc_fit(work)


@inner
def _reject_outliers(work: Workspace, whole: ZnccFit) -> tuple[float, float]:
    """Leave out blocks that match far worse than the cell's best: other material, glare, shadow.

    Returns the correlation that the best fifth of the blocks reach, and the worst block's mismatch.
    """
    sums, mismatch, used = work.sums, work.sums[t.MISMATCH], work.sums[t.USED]
    for first in range(0, BLOCKS, LANES):
        energy = of_blocks(sums, t.STT, first) + of_blocks(sums, t.SJJ, first) / whole.contrast**2
        difference = energy - of_blocks(sums, t.STJ, first) * (2 / whole.contrast)
        floor = 0.1 * whole.cell_variance * of_blocks(sums, t.N, first) + 1e-12
        store(mismatch, first, difference / (energy + floor))
    typical, worst, fifth = 2.0, 0.0, used_sum(work, t.USED) / 5
    for block in range((work.edges.size - 1) ** 2):
        as_good = broadcast(0)
        for first in range(0, BLOCKS, LANES):
            as_good += load(used, first) * (load(mismatch, first) <= mismatch[block])
        typical = min(typical, mismatch[block] + 2 * (total(as_good) < fifth))
        worst = max(worst, mismatch[block])
    limit = max(OUTLIER_MISMATCH, min(OUTLIER_FACTOR * typical, typical + 0.5))
    for first in range(0, BLOCKS, LANES):
        store(used, first, load(used, first) * (load(mismatch, first) <= limit))
    return 1 - typical, worst


@inner
def _sum_residuals(work: Workspace, like: ZnccFit, slope_gain: float) -> None:
    planes, gain = work.planes, like.correlation * like.contrast
    offset, scale = like.match_mean - gain * like.cell_mean, 1 / slope_gain
    for band in range(work.edges.size - 1):
        for column in range(0, work.side, LANES):
            bx = by = broadcast(0)
            for row in range(work.edges[band], work.edges[band + 1]):
                at = row * work.stride + column
                residual = load(planes[t.J], at) - gain * load(planes[t.T], at) - offset
                bx, by = bx + residual * load(planes[t.GX], at), by + residual * load(planes[t.GY], at)
            keep_columns(work, t.BX, band, column, (scale * bx, scale * by))
    sum_blocks(work, t.BX, t.BY)


@inner
def _fine_gain(work: Workspace, like: ZnccFit) -> float:
    """How much of the cell's fine detail the match repeats. Noise and changed speckle both lower it."""
    fine = used_sum(work, t.SFINE)
    shared = used_sum(work, t.FINE_J) - fine * like.match_mean
    return shared / (used_sum(work, t.FINE_T) - fine * like.cell_mean)


@inner
def _evidence(work: Workspace, whole: ZnccFit, speckle_area: float) -> float:
    """Chance correlation falls with the count of independent speckles, which a smooth cell lowers."""
    xx, xy, yy = used_sum(work, t.HXX), used_sum(work, t.HXY), used_sum(work, t.HYY)
    own_area = math.pi * whole.cell_variance * whole.pixels / math.sqrt(max(xx * yy - xy * xy, 1e-12))
    freedom = whole.pixels / min(max(speckle_area, own_area), MAX_TAIL * own_area) - 4
    return math.sqrt(max(-freedom * math.log(1.0001 - max(whole.correlation, 0.0) ** 2), 0.0))


@inner
def _shared_noise(work: Workspace, like: ZnccFit, speckle_area: float) -> float:
    """A changed speckle that lies across two blocks moves both, so their scatter understates the error."""
    changed = min((1 - like.correlation) / 0.03, 1.0)  # near a correlation of 1 the noise is the sensor's
    return 1 + 0.4 * changed * math.sqrt(speckle_area) / float(work.edges[1])


@inner
def _gradient_score(motion: Motion, spread: Motion) -> float:
    along_x = motion.xx**2 / spread.xx + motion.yx**2 / spread.yx
    return along_x + motion.xy**2 / spread.xy + motion.yy**2 / spread.yy


@inner
def _on_phase(motion: Motion) -> Motion:
    """The nearest motion that the interpolation reads exactly."""
    dx, dy = math.floor(motion.dx * PHASES + 0.5) / PHASES, math.floor(motion.dy * PHASES + 0.5) / PHASES
    return Motion(dx, dy, motion.xx, motion.xy, motion.yx, motion.yy)


@inner
def _advance(work: Workspace, motion: Motion, may_bend: bool) -> tuple[Motion, float]:
    """The next motion and its sigma. It has a gradient only where the blocks show one."""
    if may_bend:
        step = solve_step(work, True)
        bent = composed(motion, step.change)
        spread = step.spread
        # A single row of blocks cannot tell a gradient, so such a cell keeps that of its neighbour.
        if min(spread.dx, spread.dy) > 0 and max(spread.xx, spread.xy, spread.yx, spread.yy) < 1:
            if _gradient_score(bent, spread) > (STAY_AFFINE if steepness(motion) > 0 else BECOME_AFFINE):
                return bent, math.sqrt(max(spread.dx, spread.dy))
            motion = Motion(motion.dx, motion.dy, 0.0, 0.0, 0.0, 0.0)
    step = solve_step(work, False)
    return composed(motion, step.change), math.sqrt(max(step.spread.dx, step.spread.dy))


@inner
def refine(work: Workspace, image: Floats, left: int, top: int, start: Motion, speckle_area: float) -> Match:
    """Fit the loaded subset to the image, from a start within about a speckle's radius.

    If the steps do not converge near the start, the match has no evidence.
    """
    max_travel_px = max(MAX_TRAVEL_PX, MAX_TRAVEL_SPECKLES * math.sqrt(speckle_area))
    motion, best, may_bend = start, 0.0, True
    for count in range(MAX_STEPS):
        motion = _on_phase(motion)
        whole = _compare(work, image, left, top, motion)
        evidence = _evidence(work, whole, speckle_area)
        if not whole.correlation > (MIN_STEP_ZNCC if count else MIN_START_ZNCC):
            break
        best = max(best, whole.correlation)
        top_correlation, worst_mismatch = _reject_outliers(work, whole)
        like = _zncc_fit(work)
        support = min(like.pixels / whole.pixels, 1.1 * whole.correlation / top_correlation)
        fine_gain = _fine_gain(work, like)
        slope_gain = max(fine_gain, 0.3 * like.contrast)  # off the peak the true gain would overshoot
        _sum_residuals(work, like, slope_gain)
        following, sigma = _advance(work, motion, may_bend)
        if not (apart_px(following, start) < max_travel_px and distortion(following) < MAX_DISTORTION):
            break
        step_px = max(apart_px(following, motion), gradient_gap(following, motion) * work.side / 8)
        if step_px >= max(CONVERGED_PX, sigma):
            motion = following
        elif support < SUPPORT_TO_BEND and gradient_gap(following, start) * work.side > NEW_GRADIENT_PX:
            motion, may_bend = start, False
        else:
            fine_share = fine_gain / (like.correlation * like.contrast)
            sigma *= slope_gain / max(fine_gain, 1e-9) * _shared_noise(work, like, speckle_area)
            return Match(
                following,
                sigma,
                whole.correlation,
                like.correlation,
                support,
                fine_share,
                evidence,
                worst_mismatch,
            )
    return Match(motion, math.inf, best, 0.0, 0.0, 0.0, 0.0, 1.0)


@inner
def peak_stretch(work: Workspace) -> tuple[float, float]:
    """How the shape of the last match's correlation peak differs from that of the cell with itself.

    A shape is a structure tensor's (xx - yy, 2 xy) over its trace. Two layers stretch the peak between them.
    """
    cell, match, stride = work.planes[t.T], work.planes[t.J], work.stride
    own_xy = own_gap = own_sum = both_xy = both_gap = both_sum = broadcast(0)
    for column in range(0, work.side - 1, LANES):
        inside = counted_from(column) <= work.side - 2
        for row in range(work.side - 1):
            at = row * stride + column
            falling, rising = diagonal_steps(cell, at, stride)
            also_falling, also_rising = diagonal_steps(match, at, stride)
            falling, rising = inside * falling, inside * rising
            own_gap += 2 * falling * rising
            own_xy += falling * falling - rising * rising
            own_sum += falling * falling + rising * rising
            both_gap += falling * also_rising + rising * also_falling
            both_xy += falling * also_falling - rising * also_rising
            both_sum += falling * also_falling + rising * also_rising
    own, both = total(own_sum), max(total(both_sum), 0.1 * total(own_sum))
    return total(both_gap) / both - total(own_gap) / own, total(both_xy) / both - total(own_xy) / own
