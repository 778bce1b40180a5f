"""The running check: what a model said of parts, against their stylus readings."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from speckleqc.roughness.grade import COVERAGE
from speckleqc.store.edits.readings import StylusReading

WINDOW = 30  # readings
MIN_READINGS = 5
CHANCE = 0.002  # that a sound model fails the test of coverage at one look
# An error in half-widths of its interval. The model takes errors to be logistic, which gives these two.
USUAL_ERROR, USUAL_ERROR_DEVIATION = 0.47, 0.39
MAX_COUNTED_ERROR = 2.0  # so that one mistyped reading raises no alarm
ERROR_SIGMAS = 3.3


class RaPair(NamedTuple):
    stylus_um: float
    model_um: float
    interval_um: tuple[float, float]
    wrongly_passed: bool

    @property
    def error(self) -> float:
        """In the logarithm, as a share of the way to the interval's end. Over 1 is outside the interval."""
        end_um = self.interval_um[self.stylus_um > self.model_um]
        return abs(math.log(self.stylus_um / self.model_um)) / max(
            abs(math.log(end_um / self.model_um)), 1e-3
        )


class Accuracy(NamedTuple):
    model: str
    pairs: Sequence[RaPair]

    @property
    def mean_error_um(self) -> float:
        return fmean(abs(each.model_um - each.stylus_um) for each in self.pairs)

    @property
    def bias(self) -> float:
        """-0.1 if the model reads 10% lower than the stylus, in the geometric mean."""
        return math.exp(fmean(math.log(each.model_um / each.stylus_um) for each in self.pairs)) - 1

    @property
    def covered(self) -> int:
        return sum(each.error <= 1 for each in self.pairs)

    @property
    def wrongly_passed(self) -> int:
        return sum(each.wrongly_passed for each in self.pairs)

    @property
    def enough(self) -> bool:
        return len(self.pairs) >= MIN_READINGS

    @property
    def trouble(self) -> str | None:
        """Why chance cannot explain the errors, if it cannot."""
        count = len(self.pairs)
        if not self.enough:
            return None
        if _binomial_at_most(self.covered, count, COVERAGE) < CHANCE:
            return "too many readings lie outside its intervals"
        error = fmean(min(each.error, MAX_COUNTED_ERROR) for each in self.pairs)
        if error > USUAL_ERROR + ERROR_SIGMAS * USUAL_ERROR_DEVIATION / math.sqrt(count):
            return "its error is larger than it was in validation"
        return None

    @property
    def finding(self) -> str:
        return self.trouble or ("no sign of trouble" if self.enough else "too few readings to tell")

    @property
    def text(self) -> str:
        return (
            f"Over the last {len(self.pairs)} readings, the mean error is {self.mean_error_um:.2f} µm and "
            f"the bias {self.bias:+.0%}. Inside the {COVERAGE:.0%} interval: {self.covered}. "
            f"Passed, but beyond a limit: {self.wrongly_passed}."
        )


def accuracies(readings: Sequence[StylusReading]) -> Iterator[Accuracy]:
    """For each model that gave Ra, the one that judged the newest part first. A part counts once."""
    by_model: dict[str, dict[str, RaPair]] = {}
    for reading in reversed(readings):
        if reading.model and (grade := reading.grade) and grade.ra_um and grade.interval_um:
            low_um, high_um = reading.limits_um
            beyond = not (low_um or 0) <= reading.ra_um <= (high_um or math.inf)
            pair = RaPair(reading.ra_um, grade.ra_um, grade.interval_um, beyond and reading.verdict == "PASS")
            by_model.setdefault(reading.model, {}).setdefault(reading.specimen, pair)
    for model, pairs in by_model.items():
        yield Accuracy(model, list(pairs.values())[:WINDOW])


def _binomial_at_most(hits: int, trials: int, chance: float) -> float:
    return sum(math.comb(trials, n) * chance**n * (1 - chance) ** (trials - n) for n in range(hits + 1))
