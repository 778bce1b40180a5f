"""What a kind of model gives to the training path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import optuna
from matplotlib.figure import Figure
from numpy.typing import NDArray

from speckleqc.inference.bundle import Manifest

Array = NDArray[Any]
Rows = NDArray[np.intp]  # indices into a task's samples
Params = dict[str, Any]


class Split(NamedTuple):
    train: Rows
    test: Rows


@dataclass(frozen=True)
class Fitted:
    network: Any  # a Keras model with a list of named inputs and one output
    examples: Mapping[str, Array]  # real inputs, by name, that set the int8 scales
    extra: Any = None  # whatever `Task.evaluate` needs besides


@dataclass(frozen=True)
class Outcome:
    """One split, finished."""

    split: Split
    params: Params
    model: bytes  # the int8 file
    evaluation: Any  # what `Task.evaluate` returned


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    card: str  # Markdown; it shows the figure as card.png
    figure: Figure


class Task(Protocol):
    """Labelled samples, and how to learn from them."""

    groups: Array  # a sample's specimen or scene, which is never on both sides of a split
    strata: Array  # a sample's class, which splits keep in proportion
    fingerprint: str  # changes with the data and the options, so that only the same run is resumed
    defaults: Params  # the search's first trial
    search_folds: int

    def splits(self) -> Sequence[Split]:
        """Each is searched, trained, quantised and evaluated. The last one's model ships."""

    def suggest(self, trial: optuna.Trial) -> Params:
        """Draw hyperparameters."""

    def score(self, params: Params, fold: Split) -> float:
        """Train and validate once for the search. Higher is better."""

    def fit(self, params: Params, rows: Rows) -> Fitted:
        """Train the float network."""

    def evaluate(self, fitted: Fitted, model: bytes, split: Split) -> Any:
        """Run the int8 `model` on the test rows. The answer must pickle."""

    def report(self, outcomes: Sequence[Outcome]) -> Report:
        """The manifest and card of the last outcome's model."""
