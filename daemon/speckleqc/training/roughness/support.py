"""Which limits a model's validation supports."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from speckleqc.roughness.grade import Spans, SupportedLimits
from speckleqc.training.task import Array

ENOUGH_BEYOND = 10  # specimens beyond a limit; in a small set, SHARE_BEYOND of them
SHARE_BEYOND = 0.2
MAX_PASSED_SHARE = 0.1  # of the specimens beyond a limit: twice what one end of the interval allows


def supported_limits(
    ra_um: Array, intervals_um: Array, graded: Array, specimens: Array, range_um: tuple[float, float]
) -> SupportedLimits:
    """From held-out gradings: each has its true Ra, its interval, whether it was graded, and its specimen."""
    weights = 1 / np.bincount(specimens)[specimens]
    needed = min(ENOUGH_BEYOND, SHARE_BEYOND * len(set(specimens)))

    def spans(side: int, ends_um: Array) -> Spans:
        def supported(limit_um: float) -> bool:
            bad = side * (ra_um - limit_um) > 0
            passed = bad & graded & (side * (ends_um - limit_um) <= 0)
            enough = len(set(specimens[bad])) >= needed
            return enough and bool(weights[passed].sum() <= MAX_PASSED_SHARE * weights[bad].sum())

        runs = [list(run) for holds, run in groupby(_round_limits(*range_um), supported) if holds]
        return [(run[0], run[-1]) for run in runs]

    return SupportedLimits(
        specimens_beyond=int(np.ceil(needed)),
        max_ra_um=spans(1, intervals_um[:, 1]),
        min_ra_um=spans(-1, intervals_um[:, 0]),
    )


def _round_limits(low_um: float, high_um: float) -> Iterator[float]:
    """Every number of two significant digits between these."""
    for exponent in range(int(np.floor(np.log10(low_um))) - 1, int(np.ceil(np.log10(high_um)))):
        limits_um = (float(f"{digits}e{exponent}") for digits in range(10, 100))
        yield from (each for each in limits_um if low_um < each < high_um)
