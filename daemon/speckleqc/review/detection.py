"""Probability of detection: the size of defect that a recipe catches in a site's own good images.

Hits and misses are fitted by a logistic curve in the logarithm of the size, as in MIL-HDBK-1823A.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from speckleqc.compute.arrays import Floats
from speckleqc.displacement.field import Field, Status
from speckleqc.images import Image
from speckleqc.inspection.inspector import Baseline, Inspector
from speckleqc.synth.defects import DEFECTS, Site

TRIALS = 60  # for each kind of defect
SIZE_RANGE = 0.25, 3.0  # times the smallest spot that results state, or that the recipe allows
STEP_PX = 3  # between the places that a defect can take
MIN_SLIP_PX = 3.0
AT_ONCE = 2  # trials; one alone leaves cores idle, and each holds frames in memory
DEVIANCE = 2.706  # chi-squared for a one-sided bound with 95% confidence


class Sample(NamedTuple):
    """A good part that passes."""

    baseline: Baseline
    image: Image
    field: Field


class Detection(NamedTuple):
    kind: str
    a90_95_px: float | None  # None if even the largest size is not caught that surely
    largest_tried_px: float


def detections(
    inspector: Inspector, samples: Sequence[Sample], trials: int = TRIALS, seed: int = 0
) -> Iterator[Detection]:
    """A defect is caught when its part does not pass."""
    rng, recipe = np.random.default_rng(seed), inspector.displacement
    stated_px = max(sample.field.smallest_spot_px or 0 for sample in samples)
    middle_px = max(stated_px, recipe.trust.max_spot_px, recipe.spot_limit_px or 0)
    sizes_px = np.geomspace(middle_px * SIZE_RANGE[0], middle_px * SIZE_RANGE[1], trials)
    depths_px = [_depths_px(sample.field) for sample in samples]

    def is_caught(kind: str, sample: Sample, site: Site) -> bool:
        spoiled = DEFECTS[kind](sample.image, site, max(MIN_SLIP_PX, sample.baseline.tracker.speckle_px))
        return any(inspector.assess(sample.baseline, spoiled).reasons())

    with ThreadPoolExecutor(AT_ONCE) as pool:
        for kind in DEFECTS:
            turns = zip(cycle(samples), cycle(depths_px), sizes_px, strict=False)
            sites = [_site(rng, sample.field, depth_px, size_px) for sample, depth_px, size_px in turns]
            outcomes = pool.map(partial(is_caught, kind), cycle(samples), sites)
            shown = tqdm(outcomes, kind, trials, unit="defect", delay=2, leave=False, disable=None)
            caught = np.fromiter(shown, bool)
            yield Detection(kind, a90_95(sizes_px, caught), float(sizes_px[-1]))


def a90_95(sizes: NDArray[np.float64], caught: NDArray[np.bool_]) -> float | None:
    """The size that is caught nine times in ten, with 95% confidence, by the profile of the likelihood."""
    candidates = np.geomspace(sizes.min(), sizes.max(), 200)
    slopes = np.geomspace(0.5, 60, 60)[:, None, None]
    logits = np.log(9) + slopes * np.log(sizes / candidates[:, None])
    deviance = 2 * np.logaddexp(0, np.where(caught, -logits, logits)).sum(axis=2).min(axis=0)
    bound = np.flatnonzero(deviance <= deviance.min() + DEVIANCE)[-1] + 1
    return float(candidates[bound]) if bound < candidates.size else None


def _depths_px(field: Field) -> Floats:
    """How far inside the measured part each place lies."""
    assert field.part
    inside = np.zeros(field.part.frame_px[::-1], np.uint8)
    cv2.fillPoly(inside, [np.array(polygon) for polygon in field.part.outline], (1,))
    for row, column in np.argwhere(field.status == Status.OUT_OF_VIEW) * field.step_px:
        inside[row : row + field.cell_px, column : column + field.cell_px] = 0
    steps = cv2.distanceTransform(np.pad(inside[::STEP_PX, ::STEP_PX], 1), cv2.DIST_L2, 3)
    return np.asarray(STEP_PX * steps[1:-1, 1:-1])


def _site(rng: np.random.Generator, field: Field, depths_px: Floats, size_px: float) -> Site:
    """Wholly on the measured part if it fits there, at the place that the material went to."""
    chosen = rng.choice(np.flatnonzero(depths_px >= min(size_px / 2, depths_px.max())), 2)
    places = STEP_PX * np.transpose(np.unravel_index(chosen, depths_px.shape)[::-1])
    centres, vectors = (
        np.stack(pair, axis=-1)[field.valid] for pair in ((field.x, field.y), (field.dx, field.dy))
    )
    here, other = (place + vectors[np.abs(centres - place).sum(axis=1).argmin()] for place in places)
    return Site(here[0], here[1], size_px, rng.uniform(0, 2 * np.pi), (other[0], other[1]))
