"""Peaks of motion that every vector reads too low."""

import pytest
from support.parts import judge_from

from speckleqc.synth.motions import Shift, affine, bulge, chain, scaled
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.speckle import Box

SHAPE = (350, 350)
CENTRES = (175, 175), (150, 150), (150, 175), (163, 190), (50, 300)  # a cell's middle, corner and side


def peak(centre, height_px, base_px=0.0):
    """It is one cell wide at half its height."""

    def motion(x, y):
        length = base_px + height_px * 0.5 ** (((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / 25**2)
        return 0.8 * length, -0.6 * length

    return motion


@pytest.mark.parametrize("centre", CENTRES)
@pytest.mark.parametrize(("base_px", "grain_px", "correlation"), [(0, 4, 0.9), (0, 2.5, 1), (0.7, 2.5, 0.98)])
def test_a_peak_that_is_a_little_over_the_limit_does_not_pass(centre, base_px, grain_px, correlation):
    scene = make_scene(
        sum(centre), SHAPE, peak(centre, 1.05 - base_px, base_px), grain_px=grain_px, correlation=correlation
    )
    assert judge_from(scene.reference)(scene.image).verdict == "INVALID"


@pytest.mark.parametrize("centre", CENTRES)
def test_a_peak_well_inside_the_limit_passes(centre):
    scene = make_scene(sum(centre), SHAPE, peak(centre, 0.4), grain_px=2.5, correlation=0.98)
    assert judge_from(scene.reference)(scene.image).codes == []


@pytest.mark.parametrize(("height_px", "verdict"), [(0, "PASS"), (0.55, "INVALID")])
def test_a_peak_is_found_on_a_loose_part(height_px, verdict):
    loose = chain(affine((175, 175), degrees=1), Shift(7.3, -4.6))
    scene = make_scene(1, SHAPE, chain(peak((150, 150), height_px), loose), correlation=0.98)
    judge = judge_from(scene.reference, remove_rigid_motion=True, limits={"max_px": 0.5})
    assert judge(scene.image).verdict == verdict


def test_a_broad_swelling_is_no_narrow_peak():
    scene = make_scene(2, (600, 600), scaled(bulge((300, 280), 270, 1), 0.75, 600), correlation=0.93)
    assert judge_from(scene.reference)(scene.image).codes == []


def test_the_corner_of_a_slip_inside_the_limit_is_no_peak():
    scene = make_scene(3, (300, 300), patches=[Patch(Box(0, 0, 100, 100), Shift(0, 1.4))])
    assert "uncertain" not in judge_from(scene.reference, limits={"max_px": 2})(scene.image).codes
