"""Every pixel of the part is explained by the measured motion, or is a spot."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fields import as_uint8
from support.parts import behind, judge_from

from speckleqc.synth.defects import DEFECTS, Site
from speckleqc.synth.motions import Shift, affine
from speckleqc.synth.scenes import make_scene

SIDE = 440  # not a whole number of cells
SHAPE = SIDE, SIDE
SURFACES = [(2.5, 0.9), (4, 0.9), (2.5, 0.7)]
SCENE = make_scene(1, SHAPE, Shift(0.2, -0.1), grain_px=2.5, correlation=0.9)
OTHER = make_scene(2, SHAPE, grain_px=2.5).image


def planted(image, x, y, size_px, kind="spot", angle=0.0):
    return DEFECTS[kind](image, Site(x, y, size_px, angle, (200, 230)), 4)


@cache
def sound(grain_px, correlation):
    scene = make_scene(3, SHAPE, Shift(0.15, 0.1), grain_px=grain_px, correlation=correlation)
    judge = judge_from(scene.reference)
    return judge, scene.image, judge(scene.image).field.smallest_spot_px


@given(
    st.sampled_from(SURFACES),
    st.sampled_from(["spot", "hole", "slip"]),
    st.floats(0, 1),
    st.floats(0, 1),
    st.floats(1, 4),
)
def test_a_defect_of_the_stated_size_never_passes_wherever_it_lies(surface, kind, across, down, times):
    judge, image, smallest_px = sound(*surface)
    size_px = times * smallest_px
    x, y = size_px / 2 + np.array([across, down]) * (SIDE - size_px)
    assert judge(planted(image, x, y, size_px, kind)).verdict != "PASS"


@pytest.mark.parametrize(("grain_px", "correlation"), SURFACES)
@pytest.mark.parametrize("seed", range(4))
def test_a_sound_part_passes_under_changed_light(grain_px, correlation, seed):
    scene = make_scene(seed, SHAPE, Shift(0.1, 0.2), grain_px=grain_px, correlation=correlation)
    judged = judge_from(scene.reference)(as_uint8(scene.image * np.linspace(0.6, 1.1, SIDE)))
    assert (judged.verdict, judged.section.spots) == ("PASS", [])


def test_coarser_speckle_and_a_poorer_match_state_a_larger_spot():
    fine, coarse, poor = (sound(*surface)[2] for surface in SURFACES)
    assert 12 < fine < 18 < coarse < poor < 40


@pytest.mark.parametrize("angle", [0, 0.6, 1.57, 2.4])
def test_a_scratch_four_pixels_wide_is_a_spot(angle):
    assert judge_from(SCENE.reference)(planted(SCENE.image, 220, 220, 23, "scratch", angle)).codes == ["spot"]


def test_a_spot_is_placed_in_the_reference_of_a_part_that_moved():
    turn = affine((220, 220), degrees=3)
    scene = make_scene(4, SHAPE, turn, correlation=0.95)
    dx, dy = turn(np.array(100.0), np.array(340.0))
    judged = judge_from(scene.reference, remove_rigid_motion=True)(
        planted(scene.image, 100 + dx, 340 + dy, 30)
    )
    (spot,) = judged.section.spots
    assert (spot.x, spot.y) == pytest.approx((100, 340), abs=4)
    assert spot.size_px == pytest.approx(30, abs=8)
    assert judged.codes == ["spot"]


def test_a_mask_hides_its_own_pixels_and_what_moves_under_it():
    scene = make_scene(5, SHAPE, Shift(-20, 0))
    reference, image = (
        np.where(np.arange(SIDE) < 100, OTHER, each) for each in (scene.reference, scene.image)
    )
    clamp = {"ignore": [{"box_px": [0, 0, 100, SIDE]}], "limits": {"max_px": 25}}
    assert judge_from(reference, **clamp)(image).section.spots == []


@pytest.mark.parametrize(
    ("rules", "verdict", "codes"),
    [
        ({"trust": {"max_spot_px": 45}}, "PASS", []),
        ({"trust": {"max_spot_px": 20}}, "INVALID", ["spot"]),
        ({"limits": {"max_spot_px": 45}}, "PASS", []),
        ({"limits": {"max_spot_px": 20}}, "FAIL", ["spot_limit"]),
        ({"mm_per_px": 0.1, "limits": {"max_spot_mm": 2}}, "FAIL", ["spot_limit"]),
        (
            {
                "trust": {"max_spot_px": 45},
                "zones": [{"name": "a", "box_px": [0, 0, 150, 150], "limits": {"max_spot_px": 0}}],
            },
            "FAIL",
            ["spot_limit"],
        ),
        (
            {
                "trust": {"max_spot_px": 45},
                "zones": [{"name": "a", "box_px": [250, 0, 150, 150], "limits": {"max_spot_px": 0}}],
            },
            "PASS",
            [],
        ),
    ],
)
def test_a_recipe_can_allow_a_spot_or_fail_it(rules, verdict, codes):
    judged = judge_from(SCENE.reference, **rules)(planted(SCENE.image, 100, 100, 30))
    assert (judged.verdict, judged.codes) == (verdict, codes)


@pytest.mark.parametrize("limits", [{"max_spot_px": 5}, {"max_spot_mm": 0.5}])
def test_a_limit_below_what_can_be_seen_is_not_vouched_for(limits):
    zone = {"name": "seal", "box_px": [50, 50, 100, 100], "limits": limits}
    for rules in ({"limits": limits}, {"zones": [zone]}):
        assert judge_from(SCENE.reference, mm_per_px=0.1, **rules)(SCENE.image).codes == ["spots_unseen"]


def test_a_zone_answers_for_a_scratch_that_reaches_it_and_not_for_a_spot_beside_it():
    (height, width), y = SCENE.image.shape, np.indices(SCENE.image.shape)[0]
    zone = {"name": "seal", "box_px": [width - 60, 0, 60, height], "limits": {"max_spot_px": 30}}
    judge = judge_from(SCENE.reference, limits={"max_spot_px": 200}, zones=[zone])
    assert judge(planted(SCENE.image, width - 100, 100, 40)).codes == []
    scratched = judge(np.where(abs(y - 110) < 7, SCENE.image[::-1, ::-1], SCENE.image))
    assert [reason.zone for reason in scratched.reasons] == ["seal"]


def test_without_a_vector_no_pixel_was_checked():
    section = judge_from(SCENE.reference)(OTHER).section
    assert (section.spots, section.smallest_spot_px) == (None, None)


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_no_wrong_part_passes_behind_a_dirty_window(share):
    film = make_scene(6, SHAPE, grain_px=2.5).reference
    judge = judge_from(behind(film, SCENE.reference, share))
    assert judge(behind(film, SCENE.image, share)).verdict == "PASS"
    for wrong in (np.roll(SCENE.image, 2, axis=1), OTHER, np.full(SHAPE, 30)):
        assert judge(behind(film, wrong, share)).verdict != "PASS"


def test_noise_alone_does_not_fail_a_strain_limit():
    scene = make_scene(7, SHAPE, grain_px=4, correlation=0.7)
    judged = judge_from(scene.reference, limits={"max_strain": 0.003})(scene.image)
    assert judged.section.max_strain > 0.003
    assert (judged.verdict, judged.codes[0]) == ("INVALID", "uncertain")


@pytest.mark.parametrize("centre", [(200, 200), (225, 225), (212, 200)])
def test_a_smooth_peak_over_the_limit_does_not_pass_though_no_vector_shows_it(centre):
    def peak(x, y):
        return 1.4 * np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * 20**2)), 0 * y

    scene = make_scene(8, SHAPE, peak, grain_px=4)
    assert judge_from(scene.reference)(scene.image).verdict != "PASS"
    assert "uncertain" not in judge_from(scene.reference, limits={"max_px": 3})(scene.image).codes
