"""The input of the network's band branch, and how far it lies from what the model has learned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.roughness.grade import Bands
from speckleqc.roughness.screen import apply

NEIGHBOURS = 3  # specimens
MIN_WIDTH = 0.5  # of the usual one: even a twin of a training image has the stylus's own error


def capped(features: NDArray[Any], max_shading: float) -> NDArray[Any]:
    """`haze_features` as the branch reads them.

    A weak pattern of the lamp tells of haze, and raises Ra. A strong one must not lower it.
    """
    return np.concatenate([features[..., :-1], features[..., -1:].clip(max=max_shading)], axis=-1)


def band_inputs(bands: Bands, features: NDArray[Any]) -> NDArray[Any]:
    """`features` is (images, features), from `haze_features`."""
    return apply(bands.whitening, capped(features, bands.max_shading))


def distances(bands: Bands, features: NDArray[Any]) -> NDArray[Any]:
    """Each image's mean distance from its nearest training specimens."""
    specimens = np.array(bands.specimens)
    gaps = np.array([np.linalg.norm(specimens - each, axis=1) for each in band_inputs(bands, features)])
    return np.asarray(np.sort(gaps)[:, :NEIGHBOURS].mean(axis=1))


def widths(bands: Bands, found: NDArray[Any]) -> NDArray[Any]:
    """How wide the intervals at these distances are, as multiples of the usual one."""
    return np.asarray(np.sqrt(found / bands.usual_distance).clip(MIN_WIDTH))
