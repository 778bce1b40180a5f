"""An EWMA control chart for one figure (Roberts, 1959), with limits that suit skewed figures.

The textbook limits of three sigmas assume a normal curve and an exact baseline. The largest of many cells is
skewed, and a baseline has few parts, so the limits here are wider. They also leave out a drift that is too
small to matter, as those of an acceptance control chart do.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from speckleqc.records.figure import Figure

BASELINE_PARTS = 30
WEIGHT = 0.1  # of the newest part in the average
MIN_WIDTH_SDS = 1.25  # of single parts, which is 5.4 standard deviations of the average
ROOM_SHARE = 0.25  # of the way from the baseline to the figure's limit
CLIP_WIDTHS = 2  # a part counts as no further out than this, so it takes seven wild ones to raise the alarm
# These figures have no limit. Each may change by this share of its baseline.
HEALTH_SHARES = {
    "brightness": 0.1,
    "contrast": 0.1,
    "correlation": 0.05,
    "microscope_brightness": 0.1,
    "microscope_contrast": 0.1,
}


class ControlLimits(NamedTuple):
    centre: float
    low: float | None
    high: float | None

    def step(self, average: float, value: float) -> float:
        """The average after one more part."""
        width = max(abs(each - self.centre) for each in (self.low, self.high) if each is not None)
        offset = min(max(value - self.centre, -CLIP_WIDTHS * width), CLIP_WIDTHS * width)
        return average + WEIGHT * (self.centre + offset - average)


def is_watched(figure: Figure) -> bool:
    return figure.judged or figure.name in HEALTH_SHARES


@dataclass
class Chart:
    unit: str
    parts: int = 0  # in the baseline
    mean: float = 0.0
    squares: float = 0.0  # the sum of the squared deviations
    average: float = 0.0
    drift: Literal["rising", "falling"] | None = None

    @property
    def learning(self) -> bool:
        return self.parts < BASELINE_PARTS

    def learn(self, value: float) -> None:
        """Welford's update of the baseline."""
        self.parts, deviation = self.parts + 1, value - self.mean
        self.mean = self.average = self.mean + deviation / self.parts
        self.squares += deviation * (value - self.mean)

    def limits(self, figure: Figure) -> ControlLimits | None:
        """They follow the figure's present limits, and a judged figure has them only on the same sides."""
        if self.learning or not is_watched(figure) or figure.unit != self.unit:
            return None
        least = MIN_WIDTH_SDS * math.sqrt(self.squares / (self.parts - 1))

        def bound(limit: float | None, side: int) -> float | None:
            if not figure.judged:
                return self.mean + side * max(least, HEALTH_SHARES[figure.name] * self.mean)
            if limit is None:
                return None
            return self.mean + side * max(least, ROOM_SHARE * side * (limit - self.mean))

        return ControlLimits(self.mean, bound(figure.min_limit, -1), bound(figure.limit, 1))

    def watch(self, value: float, limits: ControlLimits) -> None:
        """A drift ends only when the average is halfway back, so that the alarm does not flicker."""
        self.average = limits.step(self.average, value)
        offset = self.average - self.mean
        way: Literal["rising", "falling"] = "rising" if offset > 0 else "falling"
        bound, share = limits.high if offset > 0 else limits.low, 0.5 if self.drift == way else 1
        self.drift = way if bound is not None and abs(offset) > share * abs(bound - self.mean) else None


class RecipeCharts(BaseModel):
    """One recipe's charts, by the name of their figure. It is part of the database's format."""

    charts: dict[str, Chart] = Field(default_factory=dict)


def baseline_key(recipe: str) -> str:
    """In the database's table of state."""
    return f"baseline {recipe}"
