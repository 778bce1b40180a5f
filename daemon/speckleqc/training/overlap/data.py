"""Cells to learn overlaps from, each labelled by the size of its true shift.

Cells under 75% in view are left out. A few whose material is wholly gone are added, to be learned from but
never scored: no window can find them, so they are labelled with the cheapest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from speckleqc.displacement.overlap.inputs import INPUTS, SHIFT_LIMITS, Network, overlap_class
from speckleqc.errors import InputError
from speckleqc.images import Image, read_image, size_text
from speckleqc.synth.motions import Motion, Shift, affine, bulge, chain
from speckleqc.synth.scenes import Patch, Scene, make_scene, slide
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box
from speckleqc.training.task import Array

SIDE_CELLS = 12
CELLS_PER_SCENE = 24  # the cells of one scene are much alike, so more scenes teach more
GONE_PER_SCENE = 6
SITE_CELL_PX = 50
SITE_LEAST_PX = 8 * SITE_CELL_PX
BANDS = np.array([0, *SHIFT_LIMITS, 3.2])  # in cell sides


@dataclass(frozen=True)
class Cells:
    inputs: dict[Network, Array]
    labels: Array
    in_view: Array
    groups: Array  # the site's images count from 0; each simulated scene follows as a group of its own
    from_site: Array


def make_cells(seed: int, scenes: int, site_files: Sequence[Path]) -> Cells:
    """Cells of `scenes` scenes; with a site's images, every second scene is cut from those."""
    site = [_read_site_image(path) for path in site_files]
    inputs: dict[Network, list[Array]] = {network: [] for network in INPUTS}
    labels, in_view, groups = [], [], []
    for index in tqdm(range(scenes), desc="scenes", unit="scene", leave=False, disable=None):
        rng = np.random.default_rng([seed, index])
        if site and index % 2:
            group, cell_px = index // 2 % len(site), SITE_CELL_PX
            scene = shifted_regions(rng, site[group])
        else:
            group, cell_px = len(site) + index, int(rng.choice([16, 32, 50, 80], p=[0.1, 0.1, 0.75, 0.05]))
            scene = simulated(rng, cell_px)
        truth = scene.truth(cell_px)
        cells = np.zeros_like(truth.measurable)
        for kind, most in ((truth.measurable, CELLS_PER_SCENE), (truth.share == 0, GONE_PER_SCENE)):
            cells.flat[rng.permutation(np.flatnonzero(kind))[:most]] = True
        if cells.any():
            for network, prepare in INPUTS.items():
                inputs[network].append(
                    prepare(scene.reference, scene.image, cell_px, cells).astype(np.float16)
                )
            in_view.append(truth.measurable[cells])
            labels.append(np.where(in_view[-1], overlap_class(truth.dx, truth.dy, cell_px)[cells], 0))
            groups.append(np.full(cells.sum(), group))
    grouped = np.concatenate(groups)
    stacked = {network: np.concatenate(batches) for network, batches in inputs.items()}
    return Cells(stacked, np.concatenate(labels), np.concatenate(in_view), grouped, grouped < len(site))


def simulated(rng: np.random.Generator, cell_px: int) -> Scene:
    """Any grain, exposure and decorrelation; a moving or deforming surface, with patches that slide."""
    side = SIDE_CELLS * cell_px
    motion: Motion = _shift(rng, cell_px) if rng.random() < 0.6 else Shift(*rng.normal(0, 0.5, 2))
    centre = rng.uniform(0, side), rng.uniform(0, side)
    if (kind := rng.random()) < 0.12:
        motion = chain(affine(centre, degrees=rng.normal(0, 1.2), strain_x=rng.normal(0, 0.012)), motion)
    elif kind < 0.2:
        motion = chain(bulge(centre, rng.uniform(0.3, 0.8) * side, rng.normal(0, 0.025)), motion)
    return make_scene(
        int(rng.integers(2**63)),
        (side, side),
        motion,
        patches=_patches(rng, (side, side), cell_px),
        grain_px=float(np.exp(rng.uniform(0, np.log(min(8, cell_px / 6))))),
        correlation=rng.triangular(0.4, 1, 1) if rng.random() < 0.9 else 0,
        sensor=Sensor(rng.uniform(0.04, 0.4), rng.uniform(0.3, 1), rng.uniform(2000, 20_000)),
    )


def shifted_regions(rng: np.random.Generator, image: Image) -> Scene:
    """Part of a real image, with regions shifted by whole pixels as in the paper."""
    height, width = (min(side, SIDE_CELLS * SITE_CELL_PX) for side in image.shape)
    top, left = rng.integers(np.subtract(image.shape, (height, width)) + 1)
    reference = image[top : top + height, left : left + width]
    # Mirrored, the same crop is unrelated texture: it stands for decorrelation and for uncovered surface.
    other = reference[::-1, ::-1].astype(np.float32)
    change = rng.uniform(0.1, 0.5)
    later = (1 - change) * reference + change * other

    def moved(shift: Shift) -> Array:
        return np.roll(later, (round(shift.dy), round(shift.dx)), axis=(0, 1))

    motion = _shift(rng, SITE_CELL_PX) if rng.random() < 0.6 else Shift()
    patches = _patches(rng, (height, width), SITE_CELL_PX)
    light = moved(motion)
    piece = slide(light, motion, patches, other, lambda shift, box: moved(shift)[box.area])
    motions = [Shift(round(each.dx), round(each.dy)) for each in (motion, *(p.shift for p in patches))]
    return Scene(reference, np.rint(light).astype(image.dtype), motions, piece)


def _shift(rng: np.random.Generator, cell_px: int) -> Shift:
    """A shift of any class, each as likely, in any direction."""
    band = rng.integers(len(BANDS) - 1)
    larger = rng.uniform(BANDS[band], BANDS[band + 1]) * cell_px
    return Shift(*rng.permutation([rng.choice([-1, 1]) * larger, rng.uniform(-1, 1) * larger]))


def _patches(rng: np.random.Generator, shape: tuple[int, int], cell_px: int) -> list[Patch]:
    patches = []
    for _ in range(rng.integers(5)):
        shift = _shift(rng, cell_px)
        size = np.minimum(np.abs([shift.dy, shift.dx]) + rng.uniform(1, 5, 2) * cell_px, shape).astype(int)
        top, left = rng.integers(shape - size + 1).tolist()
        patches.append(Patch(Box(left, top, int(size[1]), int(size[0])), shift))
    return patches


def _read_site_image(path: Path) -> Image:
    image = read_image(path)
    if min(image.shape) < SITE_LEAST_PX:
        raise InputError(
            f"{path} is {size_text(image)}, too small to shift regions of. "
            f"Give speckle images of at least {SITE_LEAST_PX} px a side."
        )
    if image.min() == image.max():
        raise InputError(f"{path} is blank: every pixel is {image.min()}. Remove it from the folder.")
    return image
