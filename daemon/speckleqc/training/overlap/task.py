"""The overlap CNN as a task for the training path: `tools/train.py overlap`."""

import argparse
from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
import optuna

from speckleqc.displacement.overlap.inputs import SHIFT_LIMITS, Network
from speckleqc.displacement.overlap.rings import SAMPLES
from speckleqc.images import image_files
from speckleqc.inference.runner import Runner
from speckleqc.training.overlap.card import Predictions, report, scores
from speckleqc.training.overlap.data import Cells, make_cells
from speckleqc.training.splits import grouped_folds
from speckleqc.training.task import Array, Fitted, Outcome, Params, Report, Rows, Split

CHOICES: dict[str, list[Any]] = {  # the paper's seven hyperparameters, with its values
    "learning_rate": [1e-5, 1e-3, 1e-2],
    "batch": [16, 32, 64],
    "epochs": [50, 100, 200],
    "filters": [16, 32, 64],
    "dropout": [0.1, 0.3, 0.5],
    "weight_decay": [1e-4, 1e-3, 1e-2],
    "optimiser": ["adam", "sgdm"],
}
PAPER_BEST: Params = dict(zip(CHOICES, (1e-3, 64, 50, 16, 0.5, 1e-2, "sgdm"), strict=True))
DEFAULTS = {
    "paper": PAPER_BEST,
    "context": PAPER_BEST | {"dropout": 0.1, "weight_decay": 1e-4, "optimiser": "adam"},
}
SEARCH_CELLS = 4000  # that a fold of the search learns from
CALIBRATION_CELLS = 500


class OverlapTask:
    search_folds = 5

    def __init__(self, cells: Cells, options: argparse.Namespace) -> None:
        self.cells, self.options = cells, options
        self.network: Network = options.network
        self.groups, self.strata = cells.groups, cells.labels
        self.defaults = DEFAULTS[self.network]
        self.fingerprint: str = joblib.hash((cells.inputs["context"], cells.labels, self.network))

    def splits(self) -> list[Split]:
        # Every fifth scene or site image, from the second: a site's only image is learned from.
        held_out = self.groups % 5 == 1
        return [Split(np.flatnonzero(~held_out), np.flatnonzero(held_out & self.cells.in_view))]

    def suggest(self, trial: optuna.Trial) -> Params:
        return {name: trial.suggest_categorical(name, values) for name, values in CHOICES.items()}

    def score(self, params: Params, fold: Split) -> float:
        import keras

        keras.utils.set_random_seed(self.options.seed)
        model = self._learn(self.network, params, self._some(fold.train, SEARCH_CELLS))
        rows = fold.test[self.cells.in_view[fold.test]]
        return scores(self.strata[rows], self._predict(self.network, model, rows))["score"]

    def fit(self, params: Params, rows: Rows) -> Fitted:
        examples = self.cells.inputs[self.network][self._some(rows, CALIBRATION_CELLS)]
        return Fitted(self._learn(self.network, params, rows), {self.network: examples})

    def evaluate(self, fitted: Fitted, model: bytes, split: Split) -> Predictions:
        inputs = self.cells.inputs[self.network][split.test].astype(np.float32)
        answers = {
            "This int8 file": Runner(model)({self.network: inputs}).argmax(axis=1),
            "The same network in float": self._predict(self.network, fitted.network, split.test),
        }
        if self.network != "paper":
            paper = self._learn("paper", PAPER_BEST, split.train)
            answers["The paper's two-channel recipe, in float"] = self._predict("paper", paper, split.test)
        best_ring = self.cells.inputs["context"][split.test, :, 0, 0].argmax(axis=1)
        answers["No network: the cell's best coarse match"] = np.searchsorted(
            SHIFT_LIMITS, best_ring / SAMPLES
        )
        answers["Always the commonest class"] = np.full(
            len(inputs), np.bincount(self.strata[split.train]).argmax()
        )
        return Predictions(self.strata[split.test], self.cells.from_site[split.test], answers)

    def report(self, outcomes: Sequence[Outcome]) -> Report:
        return report(outcomes[-1], self.cells, self.options)

    def _some(self, rows: Rows, most: int) -> Rows:
        return np.random.default_rng(self.options.seed).permutation(rows)[:most]

    def _learn(self, network: Network, params: Params, rows: Rows) -> Any:
        from speckleqc.training.overlap.network import fit  # late: bad input should not wait for TensorFlow

        split = grouped_folds(rows, self.groups, self.strata, 10, self.options.seed)[0]
        return fit(network, params, self.cells.inputs[network], self.strata, split)

    def _predict(self, network: Network, model: Any, rows: Rows) -> Array:
        return np.asarray(model.predict(self.cells.inputs[network][rows], 256, verbose=0).argmax(axis=1))


def task(options: argparse.Namespace) -> OverlapTask:
    site_files = image_files(options.images) if options.images else []
    return OverlapTask(make_cells(options.seed, options.scenes, site_files), options)
