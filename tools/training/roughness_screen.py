"""Learns which images to refuse, from the training images and from spoiled copies of them."""

from collections.abc import Sequence

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from speckleqc.inference.grade import Affine, Screen
from speckleqc.inference.screen import FAULTS, apply, band_statistics
from speckleqc.measure.texture import Texture, describe
from training.roughness_bands import whitening
from training.task import Array, Rows, Split

KEPT_SHARE = 0.985  # of good specimens, by each of the two tests


def blurred(grey: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(grey, (0, 0), sigma_px)


def zoomed(grey: Array, factor: float) -> Array:
    """The same frame at another magnification; zooming out mirrors the surface to fill it."""
    height, width = grey.shape
    scaled = cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else 1)
    missing = ((0, max(0, height - scaled.shape[0])), (0, max(0, width - scaled.shape[1])))
    return np.pad(scaled, missing, "symmetric")[:height, :width]


def rounded(grey: Array) -> Array:
    return np.asarray(np.rint(grey).clip(0, 255), np.float32)


def fault_statistics(grey: Array, sensor_noise: Array, rng: np.random.Generator) -> Array:
    """The band statistics of one spoiled copy for each of FAULTS."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    white = rng.standard_normal(grey.shape, np.float32)
    grain = blurred(white, between(0.3, 6))
    grain = (grain / grain.std()) ** rng.choice([1, 2])  # a spray pattern, or laser speckle
    copies = {
        "blurred": blurred(grey, between(1, 8)) + white * rng.choice([0, 0.5]),
        "defocused": blurred(grey, between(2, 8)) + sensor_noise,
        "zoomed_in": zoomed(grey, between(1.7, 2.5)),
        "zoomed_out": zoomed(grey, between(0.4, 0.6)),
        "foreign": grey.mean() + between(1, 60) * (grain - grain.mean()),
    }
    return np.array([band_statistics(describe(rounded(copies[fault]))) for fault in FAULTS])


def fit_screen(
    textures: Sequence[Texture], faults: Array, weights: Array, rows: Rows, folds: Sequence[Split]
) -> Screen:
    """A screen for `rows`. Its thresholds come from how held-out specimens look in `folds` of those rows."""
    energies = np.array([texture.energies for texture in textures])
    statistics = np.array([band_statistics(texture) for texture in textures])
    distances, odds = np.zeros((2, len(textures)))
    for train, test in folds:
        distances[test] = np.linalg.norm(apply(whitening(energies[train], 1), energies[test]), axis=1)
        odds[test] = apply(_fault_odds(statistics[train], faults[train]), statistics[test]).max(axis=1)
    means = [textures[row].mean for row in rows]
    return Screen(
        min_mean=0.7 * min(means),
        max_mean=1.3 * max(means),
        max_clipped=0.02 + 1.5 * max(textures[row].clipped for row in rows),
        whitening=whitening(energies[rows], 1),
        max_distance=weighted_quantile(distances[rows], weights[rows], KEPT_SHARE),
        faults=_fault_odds(statistics[rows], faults[rows]),
        max_fault_odds=max(0.0, weighted_quantile(odds[rows], weights[rows], KEPT_SHARE)),
    )


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """The bound that a new specimen stays under with chance `share`, as conformal prediction takes it."""
    order = np.argsort(values)
    rank = np.searchsorted(weights[order].cumsum(), share * (weights.sum() + 1))
    return float(values[order[min(rank, len(values) - 1)]])


def _fault_odds(sound: Array, spoiled: Array) -> Affine:
    scaling = whitening(sound, 1)
    examples = apply(scaling, np.concatenate([sound[:, None], spoiled], axis=1))
    kinds = np.tile(np.arange(1 + len(FAULTS)), len(sound))
    model = LogisticRegression(solver="newton-cholesky", class_weight={0: 3})
    model.fit(examples.reshape(len(kinds), -1), kinds)
    against_sound = (model.coef_[1:] - model.coef_[0]).T
    return Affine(
        matrix=(scaling.matrix @ against_sound).round(4).tolist(),
        bias=(scaling.bias @ against_sound + model.intercept_[1:] - model.intercept_[0]).round(4).tolist(),
    )
