"""What a report says of one recipe's parts."""

import heapq
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from speckleqc.store.history import History, Measured
from speckleqc.trends.gathering import Table
from speckleqc.trends.trend import Trend

WORST_PARTS = 4
SEVERITY = {"PASS": 0, "INVALID": 1, "FAIL": 2}


class Statistics(NamedTuple):
    parts: int
    mean: float
    sd: float | None
    least: float
    greatest: float
    ppk: float | None


def statistics(trend: Trend) -> Statistics:
    """Of every part that has a value. Ppk is against the newest limits."""
    values = trend.values[np.isfinite(trend.values)]
    mean, sd = float(values.mean()), float(values.std(ddof=1)) if values.size > 1 else None
    rooms = [room for room in (trend.limit[-1] - mean, mean - trend.min_limit[-1]) if math.isfinite(room)]
    ppk = min(rooms) / (3 * sd) if rooms and sd and np.ptp(values) else None
    return Statistics(values.size, mean, sd, float(values.min()), float(values.max()), ppk)


class Tally:
    def __init__(self, history: History) -> None:
        self.table = Table(history)
        self.places = Counter[tuple[int, int]]()  # of defects, in px
        self.placed = self.rejects = self.parts = 0
        self.pictured_id: int | None = None  # the newest part with a field
        self._worst: list[tuple[int, float, int]] = []

    @property
    def worst_ids(self) -> list[int]:
        """FAIL before INVALID before PASS, and among each the furthest towards a limit or over it."""
        return [result_id for *_, result_id in sorted(self._worst, reverse=True)]

    def add(self, part: Measured) -> None:
        entry, places = part.entry, {(round(at[0]), round(at[1])) for *_, at in part.reasons if at}
        self.table.add(part)
        self.places.update(places)
        self.parts += 1
        self.rejects += entry.verdict != "PASS"
        self.placed += bool(places)
        if entry.valid_share is not None:
            self.pictured_id = entry.id
        if entry.valid_share is not None or entry.roughness_class:
            push = heapq.heappush if len(self._worst) < WORST_PARTS else heapq.heappushpop
            push(self._worst, (SEVERITY[entry.verdict], _share_of_limit(part), entry.id))


def _share_of_limit(part: Measured) -> float:
    shares = [0.0]
    for figure, value in zip(part.blank, part.values, strict=True):
        if value and figure.limit is not None:
            shares.append(abs(value) / figure.limit if figure.limit else math.inf)
        if value and figure.min_limit and figure.min_limit > 0:
            shares.append(figure.min_limit / value)
    return max(shares)
