"""Verdicts on public photographs, whole and unmasked. docs/displacement.md credits them."""

import numpy as np
import pytest
from support.fields import as_uint8
from support.parts import judge_from

from speckleqc import Tracker
from speckleqc.images import image_files, read_image
from speckleqc.synth.defects import DEFECTS, Site

SERIES = {"coupon": 3, "foam": 2, "tensile": 4, "clean": 11, "turning": 6}  # the first so many are sound


@pytest.fixture
def read(shared):
    return lambda name: [read_image(path) for path in image_files(shared / "data/displacement" / name)]


@pytest.mark.parametrize(("name", "count"), SERIES.items())
def test_a_sound_part_passes_and_one_with_a_pasted_defect_does_not(read, name, count):
    reference, *images = read(name)[:count]
    judge, rng = judge_from(reference, limits={"max_px": 70}), np.random.default_rng(0)
    assert [judge(image).codes for image in (reference, *images)] == [[]] * count
    field = judge(images[0]).field
    inner = np.argwhere(field.valid & np.roll(field.valid, 1, 1) & np.roll(field.valid, -1, 1))
    for kind in ("spot", "hole", "slip"):
        here, other = (tuple(cell) for cell in rng.choice(inner, 2, replace=False))
        x, y = field.x[here] + 20, field.y[here]
        site = Site(x + field.dx[here], y + field.dy[here], 40, 1.0, (field.x[other], field.y[other]))
        judged = judge(DEFECTS[kind](images[0], site, 6))
        assert judged.verdict == "INVALID"
        assert np.hypot(judged.field.spots[0].x - x, judged.field.spots[0].y - y) < 30


@pytest.mark.parametrize("name", [*SERIES, "noisy", "laser"])
def test_an_image_matches_itself_or_names_a_cell_size_that_does(read, name):
    image = read(name)[0][:700, :700]
    field = Tracker(image, 16).measure(image)
    if field.needed_cell_px:
        field = Tracker(image, field.needed_cell_px).measure(image)
    assert field.valid[field.on_part].mean() > 0.98
    assert np.nanmax(np.hypot(field.dx, field.dy)) < 0.01


def test_a_bright_pixel_and_a_changed_still_surface(shared):
    def pair(name):
        return [read_image(shared / f"data/faults/{name}-{number}.png") for number in range(2)]

    reference, image = pair("bright-pixel")
    field = Tracker(reference).measure(image)
    assert np.allclose([field.dx - 3, field.dy - 1], 0, atol=0.05)
    reference, image = pair("changed-still")
    assert judge_from(reference, limits={"max_strain": 0.005})(image).verdict == "INVALID"


CHANGES = {
    "dim": lambda frame: as_uint8(0.2 * frame),
    "lit from one end": lambda frame: as_uint8(frame * np.linspace(1, 0.2, len(frame))[:, None]),
    "bright": lambda frame: as_uint8(2.0 * frame),
    "gamma": lambda frame: as_uint8(255 * (frame / 255) ** 0.45),
    "16 bits": lambda frame: frame.astype(np.uint16) * 257,
    "8 bits in 16": lambda frame: frame.astype(np.uint16),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["coupon", "tensile"])
def test_the_same_part_is_found_in_any_light(read, name, change):
    reference, image = read(name)[:2]
    judged = judge_from(CHANGES[change](reference), limits={"max_px": 70})(CHANGES[change](image))
    assert judged.codes == []
    assert judged.field.part.area_px == pytest.approx(Tracker(reference).part.area_px, rel=0.04)
