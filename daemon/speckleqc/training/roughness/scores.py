"""Scores of the int8 files, each on specimens that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speckleqc.roughness.grade import RoughnessManifest, SupportedLimits
from speckleqc.training.roughness.baselines import Answers
from speckleqc.training.roughness.data import Samples
from speckleqc.training.roughness.support import supported_limits
from speckleqc.training.roughness.verdicts import Reading, refused
from speckleqc.training.task import Array, Outcome


@dataclass(frozen=True)
class Evaluation:
    """One split's test rows."""

    manifest: RoughnessManifest
    readings: list[Reading]
    mishaps: dict[str, list[Reading]]
    others: dict[str, Answers]


class HeldOut:
    """The folds of all repeats, end to end."""

    def __init__(self, samples: Samples, outcomes: Sequence[Outcome]) -> None:
        self.samples = samples
        self._folds: list[Evaluation] = [outcome.evaluation for outcome in outcomes]
        self._rows = np.concatenate([outcome.split.test for outcome in outcomes])
        self.classes = samples.classes[self._rows]
        self.ra_um = None if samples.ra_um is None else samples.ra_um[self._rows]
        self.readings = [reading for fold in self._folds for reading in fold.readings]
        self.mishaps = {
            name: [reading for fold in self._folds for reading in fold.mishaps[name]]
            for name in samples.mishaps
        }

    def answers(self, readings: list[Reading]) -> Answers:
        """Refused images count too: leaving them out would flatter the scores."""
        ra_um = None if self.ra_um is None else np.array([grade.ra_um for grade, _ in readings])
        return np.array([grade.roughness_class for grade, _ in readings]), ra_um

    def others(self) -> dict[str, Answers]:
        pooled = {}
        for name in self._folds[0].others:
            classes, ra_um = zip(*(fold.others[name] for fold in self._folds), strict=True)
            pooled[name] = np.concatenate(classes), None if ra_um[0] is None else np.concatenate(ra_um)
        return pooled

    def confidences(self) -> Array:
        """The probability that the model gave to the class it chose."""
        probabilities = np.array([grade.probabilities for grade, _ in self.readings])
        return np.take_along_axis(probabilities, self.answers(self.readings)[0][:, None] - 1, axis=1)[:, 0]

    def by_specimen(self, values: Array) -> float:
        """The mean in which every specimen counts once, however often it was shot."""
        return float(np.average(values, weights=self.samples.weights[self._rows]))

    def accuracy_uncertainty(self) -> float:
        """The standard error of the class accuracy, from resampling specimens."""
        specimens = self.samples.specimens[self._rows]
        right = np.bincount(specimens, self.answers(self.readings)[0] == self.classes)
        draws = np.random.default_rng(0).integers(len(right), size=(1000, len(right)))
        return float((right[draws].sum(axis=1) / np.bincount(specimens)[draws].sum(axis=1)).std())

    def supported(self, range_um: tuple[float, float] | None) -> SupportedLimits | None:
        if self.ra_um is None or range_um is None:
            return None
        intervals_um = np.array([grade.interval_um for grade, _ in self.readings])
        specimens = self.samples.specimens[self._rows]
        return supported_limits(self.ra_um, intervals_um, ~refused(self.readings), specimens, range_um)

    def scores(self) -> dict[str, float]:
        classes, ra_um = self.answers(self.readings)
        scores = {
            "class_accuracy": np.mean(classes == self.classes),
            "class_accuracy_by_specimen": self.by_specimen(classes == self.classes),
            "specimens_refused": self.by_specimen(refused(self.readings)),
        }
        if ra_um is not None and self.ra_um is not None:
            low, high = np.array([grade.interval_um for grade, _ in self.readings]).T
            covered = (low <= self.ra_um) & (self.ra_um <= high)
            scores["mean_ra_error_um"] = np.abs(ra_um - self.ra_um).mean()
            scores["interval_coverage"] = covered.mean()
            scores["interval_coverage_by_specimen"] = self.by_specimen(covered)
        return {name: round(float(value), 4) for name, value in scores.items()}
