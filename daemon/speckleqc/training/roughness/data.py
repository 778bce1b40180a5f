"""Labelled microscope images, checked and reduced to what training needs."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from speckleqc.errors import InputError
from speckleqc.images import Image, image_id, read_image, size_text
from speckleqc.roughness.screen import haze_features
from speckleqc.roughness.texture import MIN_SIDE_PX, Texture, describe, working_image
from speckleqc.roughness.typed_ra import listed
from speckleqc.synth.rough import rough_surface
from speckleqc.training.labels import DEFAULT_BOUNDARIES_UM, Label, class_of, read_labels
from speckleqc.training.roughness.mishaps import blurred, hazy_copies, mishaps
from speckleqc.training.roughness.screen import spoiled_energies
from speckleqc.training.task import Array

SIMULATED_RA_UM = (0.4, 20.0)
PAPER_SIDE_PX = 480


@dataclass(frozen=True)
class Samples:
    """Arrays and lists have an entry for each image."""

    shape: tuple[int, ...]  # of every image
    image_ids: list[str]  # empty for simulated images
    textures: list[Texture]
    spoiled: Array  # band energies of spoiled copies, for the screen
    hazy: Array  # `haze_features` of hazy copies
    mishaps: dict[str, list[Texture]]
    squares: list[Image]  # the paper's own input; empty unless its recipe is asked for
    specimens: Array  # numbered from 0
    named_specimens: bool  # False if each image had to be taken for a specimen of its own
    ra_um: Array | None
    classes: Array  # from 1
    boundaries_um: tuple[float, ...] | None  # None for classes alone

    @property
    def class_count(self) -> int:
        return len(self.boundaries_um) + 1 if self.boundaries_um else int(self.classes.max())

    @property
    def levels(self) -> Array:
        """What the network learns to answer."""
        return self.classes.astype(float) if self.ra_um is None else np.log(self.ra_um)

    @property
    def weights(self) -> Array:
        """Each image's share of its specimen."""
        return np.asarray(1 / np.bincount(self.specimens)[self.specimens])


def load(options: argparse.Namespace) -> Samples:
    boundaries_um = tuple(options.boundaries or DEFAULT_BOUNDARIES_UM)
    if sorted(set(boundaries_um)) != list(boundaries_um):
        raise InputError("--boundaries must rise, as in --boundaries 1.6 6.3.")
    by_content: dict[str, Label] = {}
    if options.simulate:
        labels, greys = _simulate(options.simulate, options.seed, boundaries_um)
        shape = greys[0].shape
    else:
        labels, problems = read_labels(options.labels, boundaries_um)
        greys = list(_read(labels, problems, by_content))
        if problems:
            raise listed(f"Cannot train on {options.labels}:", problems)
        shape = read_image(labels[0].path).shape
    has_ra = labels[0].ra_um is not None
    if options.boundaries and not has_ra:
        raise InputError(
            f"--boundaries needs Ra readings, but {options.labels} has classes alone. Leave it out."
        )

    textures = [describe(grey) for grey in greys]
    smoothest = greys[np.argmin([texture.energies[0] for texture in textures])]
    sensor_noise = smoothest - blurred(smoothest, 3)  # a lens out of focus leaves this sharp
    rng = np.random.default_rng(options.seed)
    by_roughness = np.argsort([label.ra_um or label.roughness_class for label in labels], kind="stable")
    spoiled, hazy_features, tried = [], [], defaultdict(list)
    for grey, rank in zip(tqdm(greys, desc="preparing", disable=None), by_roughness.argsort(), strict=True):
        spoiled.append(spoiled_energies(grey, sensor_noise, rng))
        copies = hazy_copies(grey, sensor_noise, rng)
        hazy_features.append([haze_features(describe(copy)) for copy in copies])
        smoother = greys[by_roughness[rng.integers(max(rank, 1))]]
        for name, copy in mishaps(grey, smoother, sensor_noise[::-1], rng).items():
            tried[name].append(describe(copy))
    names = [label.specimen or str(label.line) for label in labels]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return Samples(
        shape=shape,
        image_ids=list(by_content),
        textures=textures,
        spoiled=np.array(spoiled),
        hazy=np.array(hazy_features),
        mishaps=dict(tried),
        squares=[_square(grey) for grey in greys if options.paper_recipe],
        specimens=np.array([numbers[name] for name in names]),
        named_specimens=labels[0].specimen is not None,
        ra_um=np.array([label.ra_um for label in labels]) if has_ra else None,
        classes=np.array([label.roughness_class for label in labels]),
        boundaries_um=boundaries_um if has_ra else None,
    )


def _square(grey: Array) -> Image:
    return cv2.convertScaleAbs(cv2.resize(grey, (PAPER_SIDE_PX, PAPER_SIDE_PX)))


def _simulate(count: int, seed: int, boundaries_um: tuple[float, ...]) -> tuple[list[Label], list[Array]]:
    readings_um = np.geomspace(*SIMULATED_RA_UM, count).tolist()
    seeds = np.random.default_rng(seed).integers(2**62, size=count)
    labels = [
        Label(index, Path(), str(index), ra_um, class_of(ra_um, boundaries_um))
        for index, ra_um in enumerate(readings_um)
    ]
    return labels, [working_image(image) for image in map(rough_surface, seeds, readings_um)]


def _read(labels: list[Label], problems: list[str], by_content: dict[str, Label]) -> Iterator[Array]:
    """The labels' working images. Their faults are added to `problems`, and their ids to `by_content`."""
    first: tuple[Label, Image] | None = None
    for label in labels:
        try:
            image = read_image(label.path)
            first = first or (label, image)
            if image.shape != first[1].shape:
                raise InputError(
                    f"{label.path.name} is {size_text(image)}, but {first[0].path.name} is "
                    f"{size_text(first[1])}. Take every image with the same camera settings."
                )
            grey = working_image(image)
            if min(grey.shape) < MIN_SIDE_PX:
                raise InputError(
                    f"{label.path.name} is {size_text(image)}, too small or narrow. Give at least "
                    f"{MIN_SIDE_PX} px each way."
                )
            if image.min() == image.max():
                raise InputError(f"{label.path.name} is blank. Take it again, or delete the row.")
            twin = by_content.setdefault(image_id(image), label)
            if twin is not label:
                raise InputError(f"{label.path.name} is a copy of line {twin.line}'s image. Delete one row.")
        except InputError as error:
            problems.append(f"line {label.line}: {error}")
        else:
            yield grey
