import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.station import write_images

from speckleqc.displacement.field import Field, Status
from speckleqc.inspection.areas import Layout
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.roughness_limits import roughness_reasons
from speckleqc.recipe import DisplacementRecipe, RoughnessRecipe
from speckleqc.records.reasons import verdict_of
from speckleqc.roughness.grade import Grade, Refusal

SIDE = 20
Y, X = np.indices((SIDE, SIDE)) * 50 + 24.5
SEAL = {"name": "seal", "box_px": [0, 0, 100, 100]}


def judged(dx=0.0, dy=0.0, cells=None, cause=Status.DECORRELATED, **recipe):
    status = np.zeros(X.shape, np.uint8)
    if cells is not None:
        status[cells] = cause
    dx, dy, sigma = (np.where(status == 0, values, np.nan) for values in (dx, dy, 0.01))
    field = Field(50, X, Y, dx, dy, sigma, np.ones(X.shape), status, np.full(X.shape, np.nan))
    section = DisplacementRecipe.model_validate({"limits": {"max_px": 2}} | recipe)
    return list(Assessment(field, section, Layout(section, (SIDE * 50, SIDE * 50))).reasons())


def codes(*arguments, **keys):
    return [reason.code for reason in judged(*arguments, **keys)]


def moved(cells, px):
    dx = np.zeros(X.shape)
    dx[cells] = px
    return dx


def test_one_vector_over_the_limit_fails_the_part():
    assert codes(1.2, 1.5) == []
    (reason,) = judged(moved((3, 4), 1.5), moved((3, 4), 1.5))
    assert (reason.code, reason.limit, reason.unit) == ("displacement_limit", 2, "px")
    assert reason.value == pytest.approx(2.1213, abs=1e-4)


@pytest.mark.parametrize(
    ("cells", "cause", "expected"),
    [
        (np.s_[5, 5:7], Status.DECORRELATED, []),
        (np.s_[5, 5:8], Status.DECORRELATED, ["lost_patch"]),
        (([5, 6, 7], [5, 6, 7]), Status.SATURATED, ["lost_patch"]),
        (np.s_[5, 0:16:2], Status.DARK, []),
        (np.s_[5, 0:18:2], Status.DARK, ["failed_cells"]),
        (np.s_[:5], Status.OUT_OF_VIEW, []),
        (np.s_[:6], Status.OUT_OF_VIEW, ["out_of_view"]),
        (np.s_[:15], Status.MASKED, []),
        (np.s_[:], Status.MASKED, ["nothing_measured"]),
    ],
)
def test_lost_cells_are_suspect(cells, cause, expected):
    assert codes(cells=cells, cause=cause) == expected


def test_a_recipe_may_loosen_trust_but_cannot_pass_a_part_with_no_vector():
    trust = {"max_failed_share": 1, "max_touching_failed": 1000}
    assert codes(cells=np.s_[:10], trust=trust) == []
    assert codes(cells=np.s_[:], trust=trust) == ["nothing_measured"]


def test_a_trusted_breach_fails_even_beside_lost_cells():
    assert verdict_of(judged(3.0, cells=np.s_[:10])) == "FAIL"


def test_a_zone_has_its_own_limit_and_is_named():
    recipe = {"mm_per_px": 0.1, "zones": [SEAL | {"limits": {"max_mm": 0.05}}]}
    assert codes(moved((2, 2), 1), **recipe) == []
    (reason,) = judged(moved((1, 1), 1), **recipe)
    assert reason.message == "Displacement of 0.1 mm in zone 'seal' is over the limit of 0.05 mm."


@pytest.mark.parametrize(
    ("cause", "code"), [(Status.DARK, "failed_cells"), (Status.OUT_OF_VIEW, "out_of_view")]
)
def test_a_zone_cannot_hide_in_the_whole_parts_allowance(cause, code):
    assert codes(cells=np.s_[0, :2], cause=cause) == []
    assert codes(cells=np.s_[0, :2], cause=cause, zones=[SEAL | {"limits": {"max_px": 1}}]) == [code]


@pytest.mark.parametrize(
    ("px", "cells", "expected"),
    [
        (1.96, 1, []),
        (1.98, 1, ["uncertain"]),
        (2.045, 1, ["displacement_limit"]),
        (2.045, 400, ["uncertain"]),
        (2.06, 400, ["displacement_limit"]),
    ],
)
def test_the_guard_band_allows_for_the_number_of_cells(px, cells, expected):
    others = np.arange(X.size).reshape(X.shape) >= cells
    assert codes(moved((0, 0), px), cells=others, cause=Status.MASKED) == expected


def test_areas_in_pixels_millimetres_and_images_agree(tmp_path):
    drawn = np.zeros((200, 300), np.uint8)
    drawn[60:100, 140:160] = 255
    shapes = [
        {"box_px": [140, 60, 20, 40]},
        {"box_mm": [14, 6, 2, 4]},
        {"image": write_images(tmp_path, [drawn])[0]},
    ]
    for shape in shapes:
        zone = {"name": "z", "limits": {"max_px": 1}, **shape}
        layout = Layout(DisplacementRecipe(mm_per_px=0.1, ignore=[shape], zones=[zone]), drawn.shape)
        assert np.array_equal(layout.measured, drawn == 0)
        assert np.argwhere(layout.zones["z"].cells).tolist() == [[1, 2], [1, 3]]


def test_rigid_motion_is_no_defect_and_absorbs_no_slip():
    turn = np.radians(1)
    dx = (np.cos(turn) - 1) * X - np.sin(turn) * Y + 9
    dy = np.sin(turn) * X + (np.cos(turn) - 1) * Y - 4
    assert codes(dx, dy) == ["displacement_limit"]
    assert codes(dx, dy, remove_rigid_motion=True) == []
    (reason,) = judged(dx + moved(np.s_[:8], 3), dy, remove_rigid_motion=True)
    assert reason.value == pytest.approx(3, abs=0.01)


def test_strain_is_the_larger_principal_one():
    assert codes(0.004 * Y, 0.004 * X, limits={"max_strain": 0.005}) == []
    assert codes(0.004 * Y, 0.004 * X, limits={"max_strain": 0.0025}) == ["strain_limit"]
    assert codes(-0.004 * X, limits={"max_strain": 0.0025}) == ["strain_limit"]


def test_a_moving_patch_is_sized_by_its_touching_cells():
    recipe = {"mm_per_px": 0.1, "limits": {"moving_mm": 0.05, "max_moving_mm2": 100}}
    assert codes(moved(np.s_[::4, :4], 1), **recipe) == []
    assert [reason.value for reason in judged(moved(np.s_[4, :5], 1), **recipe)] == [125]


def test_a_lost_patch_can_be_the_defect_but_a_dead_laser_is_not():
    limits = {"max_lost_cells": 4}
    assert verdict_of(judged(cells=np.s_[:3, :3], limits=limits)) == "FAIL"
    assert verdict_of(judged(cells=np.s_[:], cause=Status.DARK, limits=limits)) == "INVALID"


@given(st.integers(0, 2**32), st.floats(0, 0.04), st.floats(0, 0.8))
def test_a_pass_means_every_rule_held(seed, lost_share, spread_px):
    random = np.random.default_rng(seed)
    dx, lost = random.normal(0, spread_px, X.shape), random.random(X.shape) < lost_share
    verdict = verdict_of(judged(dx, cells=lost))
    longest_px = np.abs(dx[~lost]).max()
    assert longest_px > 2 if verdict == "FAIL" else longest_px < 2.06
    assert verdict != "PASS" or (lost.mean() <= 0.02 and longest_px < 2)


def graded(ra_um=4.0, interval_um=(3.0, 5.0), probabilities=(0.01, 0.98, 0.01), **more):
    return Grade(int(np.argmax(probabilities)) + 1, probabilities, ra_um, interval_um, **more)


@pytest.mark.parametrize(
    ("grade", "limits", "with_band", "without"),
    [
        (graded(), {"max_ra_um": 5}, "PASS", "PASS"),
        (graded(), {"max_ra_um": 4.5}, "INVALID", "PASS"),
        (graded(), {"max_ra_um": 3.9}, "INVALID", "FAIL"),
        (graded(), {"max_ra_um": 2.9}, "FAIL", "FAIL"),
        (graded(), {"min_ra_um": 3}, "PASS", "PASS"),
        (graded(), {"min_ra_um": 3.5}, "INVALID", "PASS"),
        (graded(), {"min_ra_um": 4.1}, "INVALID", "FAIL"),
        (graded(), {"min_ra_um": 5.1}, "FAIL", "FAIL"),
        (graded(), {"min_class": 2, "max_class": 2}, "PASS", "PASS"),
        (graded(), {"max_class": 1}, "FAIL", "FAIL"),
        (graded(), {"min_class": 3}, "FAIL", "FAIL"),
        (graded(probabilities=(0, 0.8, 0.2)), {"max_class": 2}, "INVALID", "PASS"),
        (graded(probabilities=(0, 0.2, 0.8)), {"max_class": 2}, "INVALID", "FAIL"),
        (graded(saturated=True), {"max_ra_um": 6}, "INVALID", "INVALID"),
        (graded(None, None), {"max_ra_um": 6}, "INVALID", "INVALID"),
        (graded(np.nan, (np.nan, np.nan)), {"max_ra_um": 6}, "INVALID", "INVALID"),
        (Grade(refusal=Refusal("blurred", "Focus it.")), {}, "INVALID", "INVALID"),
    ],
)
def test_roughness_is_judged_only_outside_its_guard_band(grade, limits, with_band, without):
    for guard_band, expected in ((True, with_band), (False, without)):
        recipe = RoughnessRecipe(limits=limits, guard_band=guard_band)
        assert verdict_of(list(roughness_reasons(grade, recipe))) == expected
