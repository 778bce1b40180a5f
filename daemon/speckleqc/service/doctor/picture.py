"""Whether a frame is fit to be measured."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from speckleqc.displacement.prepare.speckle_size import speckle_px
from speckleqc.images import Image, full_scale
from speckleqc.recipe import DisplacementRecipe, Recipe, RoughnessRecipe
from speckleqc.roughness.model import RoughnessModel
from speckleqc.service.doctor.finding import Finding

DARK, DIM = 0.04, 0.12  # mean level, as a share of white
CLIPPED_LEVEL = 0.98  # of white: a 12-bit sensor never reaches 65535
GLARING, BLINDED = 0.02, 0.2  # share of clipped pixels
MIN_SPECKLE_PX = 2  # finer speckle aliases, and pulls vectors towards whole pixels
MIN_SPECKLES_IN_CELL = 3
MIN_CONTRAST = 0.1  # deviation over mean; fully developed speckle has 1


def judge_frame(role: str, image: Image, recipe: Recipe) -> Iterator[Finding]:
    yield (exposure := judge_exposure(role, image))
    if exposure.level == "FAIL":
        return
    if role == "speckle":
        yield from judge_speckle(image, (recipe.displacement or DisplacementRecipe()).cell_px)
    elif not (roughness := recipe.roughness or RoughnessRecipe()).collect:
        yield from judge_surface(image, roughness.model)


def clipped_share(image: Image, white: int) -> float:
    return np.count_nonzero(image >= math.ceil(CLIPPED_LEVEL * white)) / image.size


def judge_exposure(role: str, image: Image) -> Finding:
    white = full_scale(image)
    level, clipped = cv2.mean(image)[0] / white, clipped_share(image, white)
    subject, seen = f"{role} exposure", f"The mean level is {level:.0%} of white, with {clipped:.1%} clipped"
    light = "laser" if role == "speckle" else "lamp"
    if level < DIM:
        cure = f"Check the {light} and the lens cap, then raise exposure_us."
        return Finding("FAIL" if level < DARK else "WARN", subject, f"{seen}: too dark. {cure}")
    if clipped > GLARING:
        cure = f"Lower exposure_us or the gain, or dim the {light}."
        return Finding("FAIL" if clipped > BLINDED else "WARN", subject, f"{seen}: too bright. {cure}")
    return Finding("ok", subject, f"{seen}.")


def judge_speckle(image: Image, cell_px: int) -> Iterator[Finding]:
    """Speckle is sharp at any focus; what blurs it is motion, or light that is not the laser's."""
    mean, deviation = cv2.meanStdDev(image)
    contrast = deviation.item() / mean.item()
    if contrast < MIN_CONTRAST:
        cure = "Check that the laser is on, shut out room light, and shorten exposure_us if the part shakes."
        yield Finding("FAIL", "speckle contrast", f"It is {contrast:.2f}, under {MIN_CONTRAST}. {cure}")
        return
    yield Finding("ok", "speckle contrast", f"It is {contrast:.2f}.")
    size_px = speckle_px(image)
    seen = f"Speckles are {size_px:.1f} px wide"
    if size_px < MIN_SPECKLE_PX:
        cure = "Close the aperture a stop, and raise exposure_us to match."
        yield Finding("WARN", "speckle size", f"{seen}, under {MIN_SPECKLE_PX} px. {cure}")
    elif size_px * MIN_SPECKLES_IN_CELL > cell_px:
        cure = "Open the aperture, check the focus, or raise cell_px."
        yield Finding("FAIL", "speckle size", f"{seen}, too coarse for cells of {cell_px} px. {cure}")
    else:
        yield Finding("ok", "speckle size", f"{seen}.")


def judge_surface(image: Image, model: Path | None) -> Iterator[Finding]:
    """A smooth surface looks soft at the best focus, so only the model of its material can tell."""
    seen = f"The surface's detail is {speckle_px(image):.1f} px wide; the best focus makes this smallest."
    refusal = RoughnessModel.load(model).grade(image).refusal
    if refusal is None:
        yield Finding("ok", "microscope focus", seen)
        yield Finding("ok", "roughness model", "It accepts this frame.")
    elif refusal.code == "blurred":
        yield Finding("FAIL", "microscope focus", f"{refusal.message} {seen}")
    else:
        yield Finding("WARN", "microscope focus", f"Not judged, as the model refuses the frame. {seen}")
        yield Finding("FAIL", "roughness model", refusal.message)
