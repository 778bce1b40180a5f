"""Refuses images that a roughness model would read wrongly, with confidence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.roughness.grade import Affine, Refusal, Screen, Spoilage
from speckleqc.roughness.texture import Texture
from speckleqc.roughness.tiles import deficits, roughest_block, step_share

FAULTS = ("blurred", "defocused", "zoomed_in", "zoomed_out", "foreign")
LACKS_DETAIL = ("blurred", "defocused", "zoomed_in")
# Log Ra falls by about 1.3 for each unit of log texture that is lost, and the checks see only part of a loss.
RA_PER_TEXTURE = 2.0


def apply(affine: Affine, values: NDArray[Any]) -> NDArray[Any]:
    mapped: NDArray[Any] = values @ np.array(affine.matrix) + affine.bias
    return mapped


def through(layers: tuple[Affine, Affine], values: NDArray[Any]) -> NDArray[Any]:
    return apply(layers[1], np.tanh(apply(layers[0], values)))


def haze_features(texture: Texture) -> NDArray[Any]:
    return np.append(
        texture.energies, np.log([texture.deviation * texture.gain + 0.1, texture.shading + 1e-3])
    )


def haze(spoilage: Spoilage, texture: Texture) -> float:
    """The texture that haze seems to have taken from the image, in the logarithm."""
    return float(through(spoilage.haze_layers, haze_features(texture))[0])


def hidden_roughness(spoilage: Spoilage, texture: Texture, haze: float) -> float:
    """How much higher log Ra may be than it reads, through haze or because a smoother region dilutes it."""
    dilution = roughest_block(texture.tiles - spoilage.usual_tiles) - spoilage.usual_roughest_block
    return RA_PER_TEXTURE * (max(haze, 0) + max(dilution, 0))


def refusal(screen: Screen, spoilage: Spoilage | None, texture: Texture) -> Refusal | None:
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
    odds = through(screen.fault_layers, texture.energies)  # of each of FAULTS against a sound image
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
            "lighting, or retrain on this material with `speckleqc train`.",
        )
    return _spoiled(spoilage, texture) if spoilage else None


def _spoiled(spoilage: Spoilage, texture: Texture) -> Refusal | None:
    changes = texture.tiles - spoilage.usual_tiles
    stepped = step_share(changes, np.array(spoilage.unmixing)) > spoilage.max_step_share
    if stepped or (deficits(changes) > spoilage.max_deficits).any():
        return Refusal(
            "patchy",
            "One region of the microscope image is blank, dark or unlike the rest. Check that the part fills "
            "the view, that nothing covers it or the lens, and that the image arrived whole.",
        )
    if texture.repeated_share > spoilage.max_repeated_share:
        return Refusal(
            "patchy",
            f"About {texture.repeated_share:.0%} of the microscope image repeats another region of it. "
            "Check the camera's cable, and that the part is of a material the model knows.",
        )
    if (lost := haze(spoilage, texture)) > spoilage.max_haze:
        return Refusal(
            "hazy",
            f"The microscope image seems to have lost {1 - np.exp(-lost):.0%} of its contrast. "
            "Clean the lens, keep mist and stray light away, and check that the lamp has not moved.",
        )
    return None
