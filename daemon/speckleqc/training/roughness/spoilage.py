"""Learns to notice haze and a frame that is not one surface, and how much roughness either may hide."""

from collections.abc import Sequence

import numpy as np

from speckleqc.roughness.grade import Spoilage
from speckleqc.roughness.screen import haze_features
from speckleqc.roughness.texture import Texture
from speckleqc.roughness.tiles import deficits, roughest_block, step_share
from speckleqc.training.roughness.bands import DECIMALS, Teacher, distil, layers_of, whitening
from speckleqc.training.roughness.screen import weighted_quantile
from speckleqc.training.task import Array, Rows, Split

TILES_KEPT_SHARE = 0.98  # of sound specimens
KEPT_SHARE = 0.99  # by the checks for haze and for a step
# In a small set those quantiles are the highest values seen, which new specimens often pass by a little.
DEFICIT_MARGIN, STEP_MARGIN = 1.05, 1.2
HAZE_MARGIN = 1.3  # haze that is not refused still widens the interval
HAZY_WEIGHT = 0.3  # of a hazy copy, against its sound image
MIDDLE_BANDS = slice(10, 20)  # of the energies: haze is measured by what it takes from these
USUAL_SHARE = 0.9  # of sound specimens, whose tiles set the unit of a deficit
EVEN_SHARE = 0.75  # of sound specimens, whose roughest block widens no interval
MIN_DEFICIT = 0.02  # a smaller change of texture or brightness means nothing, however even the specimens are
MIN_VARIANCE = (MIN_DEFICIT / 2) ** 2  # of a map
MIN_REFUSED_DEFICIT = 1.5
MIN_REFUSED_STEP = 0.45
MIN_REFUSED_HAZE = 0.1
MIN_REFUSED_REPEAT = 0.1


def fit_spoilage(
    textures: Sequence[Texture], hazy: Array, weights: Array, rows: Rows, folds: Sequence[Split], seed: int
) -> tuple[Spoilage, Array]:
    """The checks for `rows`, and the haze of each image as a gauge reads it that has not seen its specimen.

    `hazy` is (images, copies, features): `haze_features` of each image's hazy copies.
    """
    sound = np.array([haze_features(texture) for texture in textures])
    features = np.concatenate([sound[:, None], hazy], axis=1)
    losses = (sound[:, None] - features)[:, :, MIDDLE_BANDS].mean(axis=2)
    pull = np.sqrt(weights)[:, None] * [1, *[HAZY_WEIGHT] * hazy.shape[1]]

    def gauge(train: Rows) -> Teacher:
        return Teacher(np.concatenate(features[train]), losses[train].ravel(), pull[train].ravel())

    hazes = np.zeros(len(textures))
    for train, test in folds:
        hazes[test] = gauge(train).predict(sound[test])
    examples = np.concatenate(features[rows])
    scaling = whitening(examples)

    def quantile(values: Array, share: float) -> float:
        return weighted_quantile(values, weights[rows], share)

    tiles = np.array([textures[row].tiles for row in rows])
    usual = np.median(tiles, axis=0)
    changes = tiles - usual
    found = np.array([deficits(each) for each in changes])
    units = np.quantile(found, USUAL_SHARE, axis=0).clip(MIN_DEFICIT)
    max_units = DEFICIT_MARGIN * quantile((found / units).max(axis=(1, 2)), TILES_KEPT_SHARE)
    unmixing = _unmixing(changes, weights[rows])
    steps = np.array([step_share(each, unmixing) for each in changes])
    spoilage = Spoilage(
        haze_layers=layers_of(distil(gauge(rows), examples, scaling, seed), scaling),
        max_haze=max(MIN_REFUSED_HAZE, HAZE_MARGIN * quantile(hazes[rows], KEPT_SHARE)),
        usual_tiles=usual.astype(float).round(DECIMALS).tolist(),
        max_deficits=(max(MIN_REFUSED_DEFICIT, max_units) * units).astype(float).round(DECIMALS).tolist(),
        unmixing=unmixing.tolist(),
        max_step_share=max(MIN_REFUSED_STEP, STEP_MARGIN * quantile(steps, KEPT_SHARE)),
        usual_roughest_block=quantile(np.array([roughest_block(each) for each in changes]), EVEN_SHARE),
        max_repeated_share=max(MIN_REFUSED_REPEAT, 1.2 * max(textures[row].repeated_share for row in rows)),
    )
    return spoilage, hazes


def _unmixing(changes: Array, weights: Array) -> Array:
    """The matrix that decorrelates the maps of sound images. Every image counts alike, however uneven."""
    maps = changes.reshape(*changes.shape[:2], -1).astype(float)
    products = maps @ maps.transpose(0, 2, 1) / maps.shape[2] + MIN_VARIANCE * np.eye(maps.shape[1])
    products /= products.trace(axis1=1, axis2=2)[:, None, None]
    covariance = np.average(products, axis=0, weights=weights)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)).round(DECIMALS))
