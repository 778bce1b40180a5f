"""Refuses images that a roughness model would read wrongly, with confidence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.roughness.grade import Affine, Refusal, Screen
from speckleqc.roughness.texture import Texture

FAULTS = ("blurred", "defocused", "zoomed_in", "zoomed_out", "foreign")
LACKS_DETAIL = ("blurred", "defocused", "zoomed_in")


def apply(affine: Affine, values: NDArray[Any]) -> NDArray[Any]:
    mapped: NDArray[Any] = values @ np.array(affine.matrix) + affine.bias
    return mapped


def fault_odds(layers: tuple[Affine, Affine], energies: NDArray[Any]) -> NDArray[Any]:
    """The log odds of each of FAULTS against a sound image."""
    return apply(layers[1], np.tanh(apply(layers[0], energies)))


def refusal(screen: Screen, texture: Texture) -> Refusal | None:
    if texture.mean < screen.min_mean:
        return Refusal(
            "dark",
            f"The microscope image is too dark: its mean grey level is {texture.mean:.0f} of 255, and the "
            f"model needs {screen.min_mean:.0f}. Check the lamp, the exposure and the bit depth.",
        )
    if texture.mean > screen.max_mean or texture.clipped > screen.max_clipped:
        return Refusal(
            "saturated",
            f"The microscope image is too bright: its mean grey level is {texture.mean:.0f} of 255 with "
            f"{texture.clipped:.0%} of it white, and the model allows {screen.max_mean:.0f} and "
            f"{screen.max_clipped:.0%}. Lower the exposure, or remove the glare.",
        )
    odds = fault_odds(screen.fault_layers, texture.energies)
    faulty = odds.max() > screen.max_fault_odds
    if faulty and FAULTS[odds.argmax()] in LACKS_DETAIL:
        return Refusal(
            "blurred",
            "The microscope image lacks the fine detail of the model's training images. Check the focus "
            "and the zoom, that the part is still, and that it is of a material the model knows.",
        )
    if texture.deviation < screen.min_deviation:  # compressed sensor noise has a smooth surface's energies
        return Refusal(
            "unfamiliar",
            f"The microscope image is nearly blank: its grey levels vary by {texture.deviation:.1f}, and the "
            f"model needs {screen.min_deviation:.1f}. Check that a part is in view, and the focus.",
        )
    if faulty or np.linalg.norm(apply(screen.whitening, texture.energies)) > screen.max_distance:
        return Refusal(
            "unfamiliar",
            "The surface is unlike those the model was trained on. Check the part, the zoom and the "
            "lighting, or retrain on this material with tools/train.py.",
        )
    return None
