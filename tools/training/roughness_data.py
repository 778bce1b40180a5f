"""Labelled microscope images, checked and reduced to what training needs."""

import argparse
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from speckleqc.errors import InputError
from speckleqc.images import Image, read_image, size_text
from speckleqc.roughness.texture import MIN_SIDE_PX, Texture, describe, working_image
from speckleqc.synth.rough import rough_surface
from training.labels import Label, class_of, read_labels, refuse
from training.roughness_screen import blurred, rounded, spoiled_energies, zoomed
from training.task import Array

DEFAULT_BOUNDARIES_UM = (1.6, 6.3)
SIMULATED_RA_UM = (0.4, 20.0)
PAPER_SIDE_PX = 480
MISHAPS: dict[str, Callable[[Array], Array]] = {  # what the card reports on, done to held-out images
    "Blurred by 2 px": lambda grey: blurred(grey, 2),
    "Rescaled by 0.5": lambda grey: zoomed(grey, 0.5),
    "Rescaled by 2": lambda grey: zoomed(grey, 2),
}


@dataclass(frozen=True)
class Samples:
    """Arrays and lists have an entry for each image."""

    shape: tuple[int, ...]  # of every image
    textures: list[Texture]
    spoiled: Array  # band energies of spoiled copies, for the screen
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
    if options.simulate:
        labels, greys = _simulate(options.simulate, options.seed, boundaries_um)
        shape = greys[0].shape
    else:
        labels, problems = read_labels(options.labels, boundaries_um)
        greys = list(_read(labels, problems))
        if problems:
            raise refuse(options.labels, problems)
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
    names = [label.specimen or str(label.line) for label in labels]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return Samples(
        shape=shape,
        textures=textures,
        spoiled=np.array(
            [
                spoiled_energies(grey, sensor_noise, rng)
                for grey in tqdm(greys, desc="preparing", disable=None)
            ]
        ),
        mishaps={name: [describe(rounded(spoil(grey))) for grey in greys] for name, spoil in MISHAPS.items()},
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


def _read(labels: list[Label], problems: list[str]) -> Iterator[Array]:
    """The labels' working images. What is wrong with one is added to `problems`."""
    first: tuple[Label, Image] | None = None
    by_content: dict[bytes, Label] = {}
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
            twin = by_content.setdefault(hashlib.sha256(image.tobytes()).digest(), label)
            if twin is not label:
                raise InputError(f"{label.path.name} is a copy of line {twin.line}'s image. Delete one row.")
        except InputError as error:
            problems.append(f"line {label.line}: {error}")
        else:
            yield grey
