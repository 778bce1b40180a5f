"""The branch that reads band energies.

On a hundred specimens support-vector regression beats a network trained on the labels, but its large
cancelling terms do not survive int8. So it teaches one dense layer, which does.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from speckleqc.roughness.bands import capped
from speckleqc.roughness.grade import Affine, Bands
from speckleqc.roughness.screen import apply
from speckleqc.training.task import Array

Student = Any  # a fitted MLPRegressor with one tanh layer

STUDENT_UNITS = 48
LESSONS = 3000
DECIMALS = 4  # of the numbers in a manifest


def whitening(values: Array, power: float = 0.5) -> Affine:
    """Decorrelate the columns, from not at all (0) to fully (1), to a mean variance of one."""
    deviations = values.std(axis=0) + 1e-3
    standard = (values - values.mean(axis=0)) / deviations
    variances, directions = np.linalg.eigh(standard.T @ standard / len(values))
    matrix = directions / (np.sqrt(variances.clip(0)) + 0.1) ** power  # the floor holds noise down
    matrix /= np.sqrt((standard @ matrix).var(axis=0).mean() + 1e-9) * deviations[:, None]
    return affine(matrix, -values.mean(axis=0) @ matrix.round(DECIMALS))


def fit_bands(features: Array, specimens: Array, usual_distance: float = 1) -> Bands:
    """From the training images' `haze_features`, and the specimen of each."""
    max_shading = float(np.median(features[:, -1]))
    scaling = whitening(capped(features, max_shading))
    inputs = apply(scaling, capped(features, max_shading))
    places = np.array([inputs[specimens == each].mean(axis=0) for each in np.unique(specimens)])
    return Bands(
        max_shading=max_shading,
        whitening=scaling,
        specimens=places.round(2).tolist(),
        usual_distance=usual_distance,
    )


def affine(matrix: Array, bias: Array) -> Affine:
    return Affine(matrix=matrix.round(DECIMALS).tolist(), bias=bias.round(DECIMALS).tolist())


def fit_layer(model: Any, *examples: Array) -> Any:
    """Fit one of scikit-learn's networks as a single tanh layer."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # it is close enough long before it converges
        return model.set_params(activation="tanh", solver="lbfgs").fit(*examples)


class Teacher:
    """The mean of two regressions: on the energies as they are, and on half-whitened ones."""

    def __init__(self, energies: Array, levels: Array, weights: Array, usual: Array | None = None) -> None:
        """`usual` are the examples that set the whitening; by default all do."""
        self._members = []
        for power, penalty in ((0, 10), (0.5, 3)):
            scaling = whitening(energies if usual is None else usual, power)
            machine = SVR(C=penalty, gamma=0.2 / energies.shape[1], epsilon=0.05)
            self._members.append((scaling, machine.fit(apply(scaling, energies), levels, weights)))

    def predict(self, energies: Array) -> Array:
        answers = [machine.predict(apply(scaling, energies)) for scaling, machine in self._members]
        return np.asarray(np.mean(answers, axis=0))


def distil(teacher: Teacher, energies: Array, scaling: Affine, seed: int) -> Student:
    """Imitate `teacher` around the training images, from energies mapped by `scaling`."""
    rng = np.random.default_rng(seed)
    near, one, other = energies[rng.integers(len(energies), size=(3, LESSONS))]
    lessons = near + rng.normal(0, 0.3, (LESSONS, 1)) * (one - other) + rng.normal(0, 0.01, near.shape)
    student = MLPRegressor(hidden_layer_sizes=[STUDENT_UNITS], alpha=0.02, max_iter=500, random_state=seed)
    return fit_layer(student, apply(scaling, lessons), teacher.predict(lessons))


def layers_of(model: Any, scaling: Affine) -> tuple[Affine, Affine]:
    """A `fit_layer` model for a manifest, with the `scaling` of its inputs folded in."""
    (first, second), (first_bias, second_bias) = model.coefs_, model.intercepts_
    return affine(scaling.matrix @ first, scaling.bias @ first + first_bias), affine(second, second_bias)
