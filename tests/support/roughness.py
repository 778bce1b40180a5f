"""Labelled folders of simulated surfaces, and altered copies of a bundle."""

import shutil

import cv2
import numpy as np

from speckleqc.inference.bundle import MANIFEST_FILE, manifest_text
from speckleqc.roughness.grade import SIMULATED_BUNDLE, read_roughness_bundle
from speckleqc.synth.rough import rough_surface

SIZE_PX = (160, 192)


def surface(seed, ra_um):
    return rough_surface(seed, ra_um)[: SIZE_PX[0], : SIZE_PX[1]]


def labelled_images(folder, count):
    """Write small images with Ra from 0.5 to 16 µm; returns rows of file, specimen and Ra."""
    rows = []
    for index, ra_um in enumerate(np.geomspace(0.5, 16, count).round(3).tolist()):
        cv2.imwrite(str(folder / f"s{index}.png"), surface(index, ra_um))
        rows.append([f"s{index}.png", f"시편{index}", ra_um])
    return rows


def write_csv(path, rows, header=("file", "specimen", "ra_um")):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]), encoding="utf-8")
    return path


def copy_bundle(folder, **changes):
    """The simulated bundle, with `changes` to its manifest under a valid checksum."""
    bundle = read_roughness_bundle(SIMULATED_BUNDLE)
    shutil.copytree(SIMULATED_BUNDLE, folder)
    (folder / MANIFEST_FILE).write_text(
        manifest_text(bundle.manifest.model_copy(update=changes), bundle.model)
    )
    return folder
