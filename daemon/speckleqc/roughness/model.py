"""Grades a microscope image with an int8 CNN + BiLSTM."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.errors import InputError
from speckleqc.images import Image, size_text
from speckleqc.inference.bundle import Bundle
from speckleqc.inference.runner import Runner
from speckleqc.roughness.bands import band_inputs, distances, widths
from speckleqc.roughness.grade import (
    COVERAGE,
    Grade,
    Refusal,
    RoughnessManifest,
    read_roughness_bundle,
)
from speckleqc.roughness.screen import apply, haze, haze_features, hidden_roughness, refusal
from speckleqc.roughness.texture import HISTOGRAM_SHAPE, Texture, describe, working_image

HALF_WIDTH = float(np.log((1 + COVERAGE) / (1 - COVERAGE)))  # of the interval, in logistic scales


class RoughnessModel:
    """Not thread-safe: give each thread its own."""

    def __init__(self, bundle: Bundle[RoughnessManifest]) -> None:
        self.bundle = bundle
        self._runner = Runner(bundle.model)

    @classmethod
    def load(cls, path: Path | None = None) -> "RoughnessModel":
        """Load the bundle in `path`; None gives the shipped model of paper."""
        return cls(read_roughness_bundle(path))

    def grade(self, image: Image) -> Grade:
        """Grade a (height, width) luma image of 8 or 16 bits."""
        if image.ndim != 2 or image.dtype not in (np.uint8, np.uint16):
            raise InputError(f"Give a 2-D uint8 or uint16 image, not {image.dtype} of shape {image.shape}.")
        manifest = self.bundle.manifest
        if image.shape != (manifest.height_px, manifest.width_px):
            message = (
                f"The microscope image is {size_text(image)}, but the model was trained on "
                f"{manifest.width_px} x {manifest.height_px} px. Set the camera to that size, or retrain."
            )
            return Grade(refusal=Refusal("size", message))
        texture = describe(working_image(image), levelled=manifest.levelled)
        refused = refusal(manifest.screen, manifest.spoilage, texture)
        return Grade(refusal=refused) if refused else self.read(texture)

    def read(self, texture: Texture) -> Grade:
        """What the network says, whether or not the image should be refused."""
        manifest = self.bundle.manifest
        level = float(self._runner(self.inputs(texture))[0, 0])
        low, high = self._runner.output_range
        # The class and the interval both come from one distribution, so they cannot contradict Ra.
        edges = class_edges(manifest.classes, manifest.boundaries_um)
        lower_scale = manifest.error_scale
        if bands := manifest.bands:
            lower_scale *= widths(bands, distances(bands, haze_features(texture)[None])).item()
        upper_scale = lower_scale
        if spoilage := manifest.spoilage:
            upper_scale += hidden_roughness(spoilage, texture, haze(spoilage, texture)) / HALF_WIDTH
        below = 0.5 + 0.5 * np.tanh((edges - level) / (2 * np.where(edges < level, lower_scale, upper_scale)))
        ra_um, lowest_um, highest_um = np.exp(
            level + HALF_WIDTH * np.array([0, -lower_scale, upper_scale])
        ).tolist()
        return Grade(
            roughness_class=1 + int(np.searchsorted(edges, level)),
            probabilities=tuple(np.diff(below, prepend=0, append=1).tolist()),
            ra_um=ra_um if manifest.ra_range_um else None,
            interval_um=(lowest_um, highest_um) if manifest.ra_range_um else None,
            saturated=not low < level < high,
        )

    def inputs(self, texture: Texture) -> dict[str, NDArray[np.float32]]:
        manifest = self.bundle.manifest
        if manifest.bands:
            return network_inputs([texture], band_inputs(manifest.bands, haze_features(texture)[None]))
        return network_inputs([texture], apply(manifest.screen.whitening, texture.energies[None]))


def class_edges(classes: int, boundaries_um: tuple[float, ...] | None) -> NDArray[Any]:
    """The network's outputs between classes. It answers log Ra, or without Ra a class on a smooth scale."""
    return np.log(boundaries_um) if boundaries_um else np.arange(1.5, classes)


def network_inputs(textures: list[Texture], bands: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
    """A batch for the network, each input of about unit size."""
    inputs: dict[str, Any] = {
        "luma": [texture.relief[..., None] for texture in textures],
        "histogram": [np.sqrt(16 * texture.histogram).reshape(HISTOGRAM_SHAPE) for texture in textures],
        "moments": [
            (each.mean * each.gain / 128 - 1, np.log1p(each.deviation * each.gain) - 3) for each in textures
        ],
        "bands": bands,
    }
    return {name: np.asarray(values, np.float32) for name, values in inputs.items()}
