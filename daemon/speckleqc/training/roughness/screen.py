"""Learns which images to refuse, from the training images and from spoiled copies of them."""

from collections.abc import Sequence

import numpy as np
from sklearn.neural_network import MLPClassifier

from speckleqc.roughness.grade import Affine, Screen
from speckleqc.roughness.screen import FAULTS, apply, through
from speckleqc.roughness.texture import Texture, describe
from speckleqc.training.roughness.bands import affine, fit_layer, layers_of, whitening
from speckleqc.training.roughness.mishaps import blurred, rounded, zoomed
from speckleqc.training.task import Array, Rows, Split

KEPT_SHARE = 0.97  # of good specimens by each test, at least: the final screen knows more than a fold's
MIN_FAULT_ODDS = 2.0  # in the logarithm: about seven to one
VISIBLE_CHANGE = 0.2  # in the mean band energy: blur hardly changes a mirror, and then it does no harm


def spoiled_energies(grey: Array, sensor_noise: Array, rng: np.random.Generator) -> Array:
    """The band energies of a sound copy at another exposure, and then of one with each of FAULTS."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    white = rng.standard_normal(grey.shape, np.float32)
    grain = blurred(white, between(0.3, 6))
    grain = (grain / grain.std()) ** rng.choice([1, 2])  # a spray pattern, or laser speckle
    copies = {
        "sound": grey * between(0.65, 1.2),
        "blurred": blurred(grey, between(1, 8)) + white * rng.choice([0, 0.5]),
        "defocused": blurred(grey, between(2, 8)) + sensor_noise,
        "zoomed_in": zoomed(grey, between(1.7, 2.5)),
        "zoomed_out": zoomed(grey, between(0.4, 0.6)),
        "foreign": grey.mean() + between(1, 60) * (grain - grain.mean()),
    }
    return np.array([describe(rounded(copies[kind])).energies for kind in ("sound", *FAULTS)])


def fit_screen(
    textures: Sequence[Texture], spoiled: Array, weights: Array, rows: Rows, folds: Sequence[Split]
) -> Screen:
    """A screen for `rows`. Its thresholds come from how held-out specimens look in `folds` of those rows."""
    energies = np.array([texture.energies for texture in textures])
    distances, odds = np.zeros((2, len(textures)))
    for train, test in folds:
        distances[test] = np.linalg.norm(apply(whitening(energies[train]), energies[test]), axis=1)
        odds[test] = through(_fault_layers(energies[train], spoiled[train]), energies[test]).max(axis=1)
    means = [textures[row].mean for row in rows]
    return Screen(
        min_mean=0.7 * min(means),
        max_mean=1.3 * max(means),
        max_clipped=0.02 + 1.2 * max(textures[row].clipped for row in rows),
        min_deviation=0.5 * min(textures[row].deviation for row in rows),
        whitening=whitening(energies[rows]),
        max_distance=weighted_quantile(distances[rows], weights[rows], KEPT_SHARE),
        fault_layers=_fault_layers(energies[rows], spoiled[rows]),
        max_fault_odds=max(MIN_FAULT_ODDS, weighted_quantile(odds[rows], weights[rows], KEPT_SHARE)),
    )


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """The bound that a new specimen stays under with chance `share`, as conformal prediction takes it."""
    order = np.argsort(values)
    rank = np.searchsorted(weights[order].cumsum(), share * (weights.sum() + 1))
    return float(values[order[min(rank, len(values) - 1)]])


def _fault_layers(energies: Array, spoiled: Array) -> tuple[Affine, Affine]:
    examples = np.concatenate([energies[:, None], spoiled], axis=1)
    kinds = np.tile([0, *range(1 + len(FAULTS))], (len(energies), 1))
    change = np.abs(examples - energies[:, None]).mean(axis=2)
    telling = (kinds == 0) | (change >= np.minimum(VISIBLE_CHANGE, np.median(change, axis=0)))
    scaling, kinds = whitening(energies, 1), kinds[telling]
    model = MLPClassifier(hidden_layer_sizes=[24], alpha=1, max_iter=150, random_state=0)
    fit_layer(model, apply(scaling, examples[telling]), kinds, np.where(kinds == 0, 2.0, 1.0))
    second, second_bias = model.coefs_[1], model.intercepts_[1]
    return layers_of(model, scaling)[0], affine(
        second[:, 1:] - second[:, :1], second_bias[1:] - second_bias[0]
    )
