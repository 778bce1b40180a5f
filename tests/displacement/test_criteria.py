"""Inputs on which one threshold decides the result. The docstring of each test names it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.fields import as_uint8, field_of
from support.parts import behind, judge_from, on_background

from speckleqc import Tracker
from speckleqc.displacement import dirt
from speckleqc.displacement.blocks import cell_corners
from speckleqc.displacement.field import Status
from speckleqc.displacement.series.chain_link import ChainLink
from speckleqc.displacement.series.sampling import sample
from speckleqc.images import read_image
from speckleqc.inspection.trust import fixed_pattern_doubts
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene

SHAPE = (400, 400)
Y, X = np.indices(SHAPE)
STILL = make_scene(10, SHAPE, Shift(0.1, 0))


def test_a_small_mark_on_an_empty_fixture_is_no_part():
    """MIN_ISLAND_PX"""
    mark = (abs(X - 330) < 20) & (abs(Y - 200) < 20)
    judge = judge_from(on_background(STILL.reference, mark), cell_px=16)
    assert judge(on_background(STILL.image, mark, seed=1)).codes == ["nothing_measured"]


def test_the_gaps_between_large_painted_dots_are_on_the_part():
    """GAP_SPECKLES"""
    rng, paint = np.random.default_rng(0), np.full((600, 600), 200, np.uint8)
    for centre in rng.integers(0, 600, (500, 2)).tolist():
        cv2.circle(paint, centre, 9, 40, cv2.FILLED)
    reference = as_uint8(cv2.GaussianBlur(paint, (0, 0), 1.2) + rng.normal(0, 1, paint.shape))
    assert Tracker(reference, 100).part.area_px > 0.8 * paint.size


def test_patchy_light_on_another_surface_gives_no_vector():
    """MIN_FINE_SHARE"""
    ripple = cv2.GaussianBlur(np.random.default_rng(0).normal(size=SHAPE), (0, 0), 4)
    light = 1 + 0.6 * np.tanh(1.5 * ripple / ripple.std())
    reference, other = (
        as_uint8((0.6 * make_scene(seed, SHAPE, grain_px=1.5).reference + 36) * light) for seed in (2, 3)
    )
    assert not Tracker(reference, 100).measure(other).valid.any()


def test_a_blister_inside_one_cell_does_not_pass():
    """BENT_PX and BENT_EVIDENCE"""

    def blister(x, y):
        strain = 1.3 / 11 * np.exp(0.5 - ((x - 225) ** 2 + (y - 225) ** 2) / (2 * 11**2))
        return strain * (x - 225), strain * (y - 225)

    scene = make_scene(5, SHAPE, blister, grain_px=4, correlation=0.9)
    assert judge_from(scene.reference)(scene.image).codes == ["spot"]


def test_a_peak_that_is_a_tenth_over_the_limit_does_not_pass():
    """SUMMIT_FACTOR"""

    def peak(x, y):
        return 1.1 * np.exp(-((x - 212) ** 2 + (y - 225) ** 2) / (2 * 26**2)), 0 * y

    scene = make_scene(8, SHAPE, peak, grain_px=4)
    assert judge_from(scene.reference)(scene.image).verdict != "PASS"


def test_six_small_cells_that_slipped_are_all_measured():
    """FEW_LOST"""
    scene = make_scene(1, (640, 640))
    image = scene.image.copy()
    for top, left in 64 + 128 * np.argwhere(np.ones((2, 3))):
        image[top : top + 32, left + 3 : left + 35] = scene.image[top : top + 32, left : left + 32]
    assert Tracker(scene.reference, 32).measure(image).valid.all()


def test_the_shadow_of_a_wire_that_moves_is_no_hidden_surface():
    """SECOND_ECHO"""
    reference, image = (
        as_uint8(frame * (1 - 0.3 * (abs(X - x) < 6)))
        for frame, x in ((STILL.reference, 200), (STILL.image, 220))
    )
    assert Tracker(reference).measure(image).valid.all()


def test_small_cells_of_a_still_part_show_no_hidden_surface_by_chance(shared):
    """ECHO_SIGMAS"""
    reference, image = (read_image(shared / f"data/displacement/clean/0{n}.tif") for n in range(2))
    assert Tracker(reference, 24).measure(image).valid.mean() > 0.985


def test_a_surface_that_gives_a_fiftieth_of_the_pattern_is_seen_to_move():
    """No match is too good to be searched for a hidden surface."""
    film, moved = make_scene(3, SHAPE, grain_px=4).image, make_scene(10, SHAPE, Shift(9, 0))
    assert judge_from(behind(film, moved.reference, 0.98))(behind(film, moved.image, 0.98)).verdict != "PASS"


@pytest.mark.parametrize(("dx", "correlation"), [(0.3, 1), (6, 0.85)])
def test_a_slight_blur_in_one_direction_is_no_mix_of_two_layers(dx, correlation):
    """UNMIXED and MIXED_PX"""
    scene = make_scene(4, SHAPE, Shift(dx, 0), correlation=correlation)
    assert Tracker(scene.reference).measure(cv2.GaussianBlur(scene.image, (9, 1), 1)).valid.mean() > 0.7


def test_dirt_that_trembles_by_a_thousandth_of_a_pixel_is_still_a_fixed_pattern():
    """EXACTLY_STILL_PX, which matters where many cells make the mean very certain."""
    field = field_of(lambda x, y: (0 * x + 0.0015, 0 * y), (3000, 3000))
    field = replace(field, sigma=field.sigma + 0.015, quality=0.8 * field.quality)
    assert [reason.code for reason in fixed_pattern_doubts(field)] == ["fixed_pattern"]


def test_one_surface_that_was_shown_four_times_is_not_dirt():
    """SAME_SURFACE"""
    scene = make_scene(1, SHAPE, Shift(0.15, 0.1), correlation=0.9)
    tracker = Tracker(scene.reference)
    shared = dirt.shared_pattern(
        tracker.fingerprint, [tracker.fingerprint] * 3, 50, cell_corners(SHAPE, 50, 50)
    )
    assert dirt.behind_window(tracker.measure(scene.image), shared).valid.all()


def test_a_series_does_not_blend_the_two_sides_of_a_tear():
    """STRAY_PX"""
    field = field_of(lambda x, y: (np.where(x > 500, 6.0, 0), 0 * y), noise_px=0.01)
    assert sample(field, np.array([490 + 500j, 510 + 500j])).vectors == pytest.approx([0, 6], abs=0.1)


def test_material_that_sways_at_the_edge_of_the_view_has_not_failed():
    """BACK_INSIDE_CELLS"""
    away, back = (field_of(lambda x, y, dx=dx: (0 * x + dx, 0 * y), SHAPE) for dx in (27, -4))
    first = ChainLink.first(STILL.image, field_of(lambda x, y: (0 * x, 0 * y), SHAPE), np.zeros(0), None)
    link = first.then(STILL.image, away, None)[0]
    assert (link.then(STILL.image, back, None)[0].field().status[:, -1] == Status.OUT_OF_VIEW).all()
