"""The tracker finds the true motion."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fields import as_uint8, track

from speckleqc import Tracker
from speckleqc.displacement.field import Status
from speckleqc.synth.motions import Shift, affine, bulge, chain
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.speckle import Box

SHAPE = (500, 600)
CENTRE = (299.5, 249.5)
STILL = make_scene(1, (300, 300))


@pytest.mark.parametrize("method", ["verified", "paper"])
def test_right_and_down_are_positive(method):
    field = Tracker(STILL.reference, method=method).measure(np.roll(STILL.image, (2, 3), (0, 1)))
    assert (np.median(field.dx), np.median(field.dy)) == pytest.approx((3, 2), abs=0.01)


def test_fractions_of_a_pixel():
    for shift in np.linspace(0, 1, 11):
        outcome = track(make_scene(2, (200, 200), Shift(shift, -shift)))
        assert outcome.field.valid.all()
        assert np.abs(outcome.errors).max() < 0.01


@given(st.floats(-160, 160), st.floats(-160, 160))
def test_any_shift_within_reach_leaves_only_valid_and_out_of_view_cells(dx, dy):
    outcome = track(make_scene(3, (350, 400), Shift(dx, dy)))
    assert (outcome.missed, outcome.wrong) == (0, 0)
    assert np.isin(outcome.field.status, (Status.VALID, Status.OUT_OF_VIEW)).all()


@pytest.mark.parametrize("dx", [180, 256, 320])
def test_a_shift_beyond_reach_fails_and_does_not_wrap(dx):
    scene = make_scene(4, SHAPE, Shift(dx, 0))
    assert not track(scene).field.valid.any()
    assert track(scene, reach_px=320).missed == 0


def test_a_hundred_frames_leave_no_drift():
    tracker = Tracker(STILL.reference)
    for step in range(100):
        tracker.measure(np.roll(STILL.image, min(step, 99 - step), 1))
    field = tracker.measure(STILL.image)
    assert np.hypot(field.dx, field.dy).max() < 0.01


def test_patches_move_independently():
    patches = [
        Patch(Box(10, 20, 330, 300), Shift(140.3, -120.6)),
        Patch(Box(380, 60, 170, 140), Shift(-20.5, 16.2)),
        Patch(Box(375, 325, 130, 130), Shift(7.7, 8.1)),
    ]
    outcome = track(make_scene(5, SHAPE, patches=patches, grain_px=2.5, correlation=0.9))
    assert (outcome.missed, outcome.wrong) == (0, 0)


@pytest.mark.parametrize(("overlap", "found"), [(None, True), (2.5, True), (0.5, False), ("none", False)])
def test_a_lone_cell_is_found_by_a_window_of_its_own(overlap, found):
    scene = make_scene(6, (300, 300), grain_px=2.5, correlation=0.8)
    image = scene.image.copy()
    image[100:150, 100:150] = scene.image[::-1][100:150, 100:150]
    image[100:150, 161:211] = scene.image[100:150, 100:150]
    field = Tracker(scene.reference, overlap=overlap).measure(image)
    assert (abs(field.dx[2, 2] - 61) < 0.5) == found
    assert np.isfinite(field.overlap[2, 2]) == (overlap != "none")
    assert np.isnan(field.overlap[0, 0])


@pytest.mark.parametrize("degrees", [0.4, -1.3, 3.7, -6.2, 10])
def test_a_turned_part(degrees):
    outcome = track(make_scene(7, SHAPE, chain(affine(CENTRE, degrees=degrees), Shift(31.3, -22.6))))
    assert (outcome.missed, outcome.wrong) == (0, 0)
    assert outcome.rms < 0.005
    assert np.isin(outcome.field.status, (Status.VALID, Status.OUT_OF_VIEW)).all()
    rigid = outcome.field.rigid
    assert (rigid.dx_px, rigid.dy_px, rigid.degrees) == pytest.approx((31.3, -22.6, degrees), abs=0.002)


@pytest.mark.parametrize("motion", [affine(CENTRE, strain_x=0.08, strain_y=-0.03), bulge(CENTRE, 240, 0.03)])
def test_a_deformed_part(motion):
    outcome = track(make_scene(8, SHAPE, motion))
    assert (outcome.missed, outcome.wrong) == (0, 0)
    assert outcome.rms < 0.025


@pytest.mark.parametrize(
    ("grain_px", "cell_px", "rms_px"),
    [(1.2, 50, 0.01), (2.5, 16, 0.01), (2.5, 33, 0.004), (4, 50, 0.003), (3, 128, 0.002), (10, 64, 0.03)],
)
def test_any_speckle_and_cell_size(grain_px, cell_px, rms_px):
    outcome = track(make_scene(9, (411, 523), Shift(12.25, -7.7), grain_px=grain_px), cell_px)
    assert (outcome.missed, outcome.wrong) == (0, 0)
    assert outcome.rms < rms_px


def test_a_shadow_and_a_dimmer_lamp():
    scene = make_scene(10, SHAPE, Shift(6.3, -9.6))
    y, x = np.indices(SHAPE)
    outcome = track(replace(scene, image=as_uint8(scene.image * np.where(x + 0.3 * y > 310, 0.2, 0.7))))
    assert (outcome.missed, outcome.wrong) == (0, 0)


@pytest.mark.parametrize(
    ("grain_px", "correlation"), [(1.2, 1), (2.5, 1), (4, 1), (2.5, 0.9), (2.5, 0.6), (5, 0.95)]
)
def test_sigma_holds_most_errors_and_not_all(grain_px, correlation):
    outcome = track(make_scene(11, (900, 900), Shift(2.25, -0.7), grain_px=grain_px, correlation=correlation))
    assert 0.9 <= np.mean(np.abs(outcome.errors) < 2 * outcome.sigma) <= 0.99
