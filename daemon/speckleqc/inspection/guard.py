"""Guard bands: how far noise alone can move the largest of many readings."""

import math
from typing import NamedTuple

import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.criteria import MAX_RISE_PX, SUMMIT_FACTOR

RISK = 0.001  # that noise alone passes a part that is at its limit, or fails one
PASS_SIGMAS = 3.1  # a part passes only if every cell does, so one cell's risk bounds the part's


class Band(NamedTuple):
    """A reading, and the bounds of its true value."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Band":
        return Band(*(each * factor for each in self))


def fail_sigmas(count: int) -> float:
    """Any one cell can fail a part, so each gets its share of the risk (Bonferroni)."""
    return math.sqrt(2 * math.log(max(count, 1) / RISK))


def largest(values: Doubles, sigma: Doubles, ways: int = 1) -> tuple[Band, int] | None:
    """Of the known readings, with its index. Each is itself the largest of its noise in `ways` directions."""
    (known,) = np.isfinite(values).nonzero()
    if not known.size:
        return None
    values, sigma = values[known], sigma[known]
    low, high = values - fail_sigmas(ways * values.size) * sigma, values + PASS_SIGMAS * sigma
    top = values.argmax()  # on a zone's few cells, it takes a fraction of the time of `max`
    return Band(values.item(top), low.item(low.argmax()), high.item(high.argmax())), known.item(top)


def summits(lengths_px: Doubles, sigma: Doubles, stride: int) -> Doubles:
    """How high the motion may rise inside each cell. A mean that tops its neighbours' hides a higher peak.

    The neighbours lie `stride` steps away.
    """
    around = np.pad(lengths_px, stride, constant_values=np.nan)
    before, own, after = np.s_[: -2 * stride], np.s_[stride:-stride], np.s_[2 * stride :]
    lower_px = np.fmin(
        np.maximum(around[before, own], around[after, own]),
        np.maximum(around[own, before], around[own, after]),
    )
    rise_px = np.clip(np.nan_to_num(lengths_px - lower_px - PASS_SIGMAS * sigma), 0, MAX_RISE_PX)
    return np.asarray(lengths_px + PASS_SIGMAS * sigma + SUMMIT_FACTOR * rise_px)
