"""The benchmark's scenes, each 1500 x 1500 px."""

from collections.abc import Callable

import numpy as np

from speckleqc.synth.motions import Motion, Shift, affine, bulge
from speckleqc.synth.scenes import UNSEEN, Patch, Scene, make_scene
from speckleqc.synth.speckle import Box

SHAPE = (1500, 1500)
MIDDLE = (749.5, 749.5)
SMALL_SHIFT = Shift(-1.65, 3.3)
PAPER_GRAIN_PX = 1.15  # 532 nm at f/4, on pixels of 1.85 µm

# The paper gives sizes and shifts, but most positions only in words, and none for its ten squares.
_TEN_SQUARES = [(900, 150), (1200, 150), (900, 450), (1200, 450), (1200, 750)]
_TEN_SQUARES += [(1200, 1050), (900, 1200), (550, 900), (0, 650), (300, 650)]
PAPER_FIRST = [
    Patch(Box(0, 0, 600, 600), Shift(148, -142)),
    Patch(Box(700, 0, 800, 100), Shift(-20, 16)),
    Patch(Box(650, 150, 200, 700), Shift(-18, 18)),  # the centre, and the area above it
    Patch(Box(1440, 1440, 60, 60), Shift(18, 18)),
    Patch(Box(50, 1300, 550, 150), Shift(25, -34)),
    Patch(Box(50, 1150, 250, 150), Shift(25, -34)),
    Patch(Box(850, 850, 300, 250), Shift(-80, 75)),
    *(Patch(Box(left, top, 250, 250), Shift(-80, 75)) for left, top in _TEN_SQUARES),
]
PAPER_SECOND = [
    Patch(Box(0, 0, 200, 300), Shift(74, -90)),
    Patch(Box(1000, 300, 200, 200), Shift(-28, 10)),
    Patch(Box(1410, 1410, 90, 90), Shift(8, 8)),
    Patch(Box(150, 1200, 150, 150), Shift(20, -34)),
    Patch(Box(625, 625, 250, 250), Shift(25, 18)),
    Patch(Box(1300, 650, 200, 200), Shift(-33, -35)),
]


def paper_case(seed: int, patches: list[Patch]) -> Scene:
    return make_scene(seed, SHAPE, patches=patches, grain_px=PAPER_GRAIN_PX)


def sliding_patches(seed: int, across: int, kept_px: tuple[int, int], whole_px: bool = False) -> Scene:
    """`across` x `across` patches that slide by up to 150 px, and keep sides of `kept_px` in view."""
    rng, pitch, patches = np.random.default_rng(seed), SHAPE[0] // across, []
    for place in np.ndindex(across, across):
        shift = rng.uniform(-1, 1, 2) * rng.uniform(0.1, 1) * 150
        shift = np.rint(shift) if whole_px else shift
        size = (np.abs(shift) + rng.integers(*kept_px, 2)).astype(int)
        corner = np.multiply(place, pitch) + rng.integers(pitch - size + 1)
        patches.append(Patch(Box(*corner.tolist(), *size.tolist()), Shift(*shift.tolist())))
    return make_scene(seed, SHAPE, patches=patches, correlation=0.8)


def spoiled(seed: int) -> Scene:
    """Half decorrelated, with glare, a shadow and a wet spot."""
    scene = make_scene(seed, SHAPE, Shift(17.2, -24.6), correlation=0.5)
    glare, shadow, wet = Box(130, 820, 330, 310), Box(560, 140, 310, 330), Box(1010, 930, 340, 340)
    scene.image[glare.area], scene.image[shadow.area] = 255, 0
    scene.image[wet.area] = make_scene(seed + 1, SHAPE).reference[wet.area]
    for box in (glare, shadow, wet):
        scene.piece[box._replace(left=box.left - 17, top=box.top + 25).area] = UNSEEN
    return scene


def moving(motion: Motion, grain_px: float = 4) -> Callable[[int], Scene]:
    return lambda seed: make_scene(seed, SHAPE, motion, grain_px=grain_px)


SCENES: dict[str, Callable[[int], Scene]] = {
    "Shift of 4 px": moving(SMALL_SHIFT),
    "The same, 1.15 px grain": moving(SMALL_SHIFT, PAPER_GRAIN_PX),
    "Shift of 170 px": moving(Shift(142.3, -93.6), 3),
    "Nine sliding patches": lambda seed: sliding_patches(seed, 3, (120, 350)),
    "Stretch of 2%, turn of 1°": moving(affine(MIDDLE, degrees=1, strain_x=0.02, strain_y=-0.006)),
    "Turn of 8°": moving(affine(MIDDLE, degrees=8)),
    "Blister, 2% at its centre": moving(bulge((640, 870), 450, 0.02)),
    "Glare, shadow, wet spot": spoiled,
    "Unrelated frames": lambda seed: make_scene(seed, SHAPE, correlation=0),
}
