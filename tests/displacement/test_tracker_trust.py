"""A cell that cannot be trusted has no vector, and says why."""

import cv2
import numpy as np
import pytest
from support.fields import as_uint8, track

from speckleqc import Tracker
from speckleqc.displacement.field import Status
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box

SHAPE = (400, 400)
STILL = make_scene(1, SHAPE)
MOVED = make_scene(2, SHAPE, Shift(6.3, -9.6))
OTHER = make_scene(3, SHAPE).image
SPOT = np.s_[100:200, 150:300]
SPOT_CELLS = np.s_[2:4, 3:6]
BLANKS = [(0, Status.DARK), (128, Status.NO_TEXTURE), (255, Status.SATURATED)]
Y, X = np.indices(SHAPE)


def with_spot(image, fill):
    changed = image.copy()
    changed[SPOT] = fill
    return changed


def noisy(levels, seed):
    return as_uint8(levels + np.random.default_rng(seed).normal(0, 2, SHAPE))


def assert_only_the_spot_is(field, status):
    assert (field.status[SPOT_CELLS] == status).all()
    assert (~field.valid).sum() == 6
    for values in (field.dx, field.dy, field.sigma, field.quality):
        assert np.array_equal(np.isfinite(values), field.valid)


@pytest.mark.parametrize(("fill", "status"), [*BLANKS, (OTHER[SPOT], Status.DECORRELATED)])
def test_a_spot_in_the_image_fails_with_its_cause(fill, status):
    assert_only_the_spot_is(Tracker(STILL.reference).measure(with_spot(STILL.image, fill)), status)


@pytest.mark.parametrize(("fill", "status"), BLANKS)
def test_a_blank_spot_in_the_reference_is_known_beforehand(fill, status):
    tracker = Tracker(with_spot(STILL.reference, fill))
    field = tracker.measure(with_spot(STILL.image, fill))
    assert_only_the_spot_is(field, status)
    assert np.array_equal(tracker.reference_status, field.status)


@pytest.mark.parametrize("method", ["verified", "paper"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("fixed_noise", [0, 3])
def test_with_the_laser_off_every_cell_is_dark(method, dtype, fixed_noise):
    black = np.random.default_rng(0).integers(0, fixed_noise + 1, SHAPE, dtype)
    field = Tracker(black, method=method).measure(black)
    assert field.status.shape == (8, 8)
    assert (field.status == Status.DARK).all()
    assert np.isnan(field.dx).all()


def test_masked_cells_are_told_from_failed_ones():
    mask = with_spot(np.ones(SHAPE, bool), False)
    assert_only_the_spot_is(
        Tracker(STILL.reference, mask=mask).measure(with_spot(STILL.image, 0)), Status.MASKED
    )
    assert (Tracker(STILL.reference, mask=mask & False).measure(STILL.image).status == Status.MASKED).all()


def test_masked_pixels_take_no_part_in_a_cell():
    fixture = X % 50 < 22
    image = np.where(fixture, STILL.image, np.roll(STILL.image, 1, axis=0))
    field = Tracker(STILL.reference, mask=~fixture).measure(image)
    assert np.allclose(field.dy, 1, atol=0.05)


def test_quality_is_high_for_a_shifted_copy_and_falls_with_decorrelation():
    assert track(MOVED).field.quality.min() > 0.9
    assert np.median(track(make_scene(4, SHAPE, correlation=0.6)).field.quality) == pytest.approx(
        0.6, abs=0.05
    )


@pytest.mark.parametrize("cell_px", [16, 50])
@pytest.mark.parametrize("grain_px", [1.2, 3, 8])
def test_unrelated_surfaces_give_no_vector(grain_px, cell_px):
    field = track(make_scene(5, SHAPE, grain_px=grain_px, correlation=0), cell_px).field
    assert not np.isin(field.status, (Status.VALID, Status.OUT_OF_VIEW)).any()


def grid(period_px):
    return lambda x, y: 120 + 40 * np.cos(2 * np.pi * x / period_px) + 40 * np.cos(2 * np.pi * y / period_px)


def stripes(angle):
    profile = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 90, (1, 2000)), (0, 0), 2)[0]
    return lambda x, y: 120 + np.interp(x * np.cos(angle) + y * np.sin(angle) + 600, range(2000), profile)


def tiles(period_px):
    return lambda x, y: OTHER[np.int64(y) % period_px, np.int64(x) % period_px]


@pytest.mark.parametrize(
    "pattern", [*map(grid, (4, 8, 13.7, 33)), *map(stripes, (0, 0.2, 0.78, 2)), *map(tiles, (37, 101, 180))]
)
def test_a_periodic_or_one_directional_pattern_is_ambiguous(pattern):
    field = Tracker(noisy(pattern(X, Y), 1)).measure(noisy(pattern(X - 3, Y + 7), 2))
    assert (field.status == Status.AMBIGUOUS).all()


def test_speckle_on_a_weave_is_tracked_but_the_weave_alone_is_not():
    before, after = grid(9.3)(X, Y), grid(9.3)(X - 6.3, Y + 9.6)
    tracker = Tracker(as_uint8(0.6 * before + 0.4 * MOVED.reference))
    assert np.allclose(tracker.measure(as_uint8(0.6 * after + 0.4 * MOVED.image)).dy, -9.6, atol=0.05)
    assert not tracker.measure(as_uint8(0.6 * after + 0.4 * OTHER)).valid.any()


@pytest.mark.parametrize("scale_px", [3, 8, 20])
def test_still_lighting_is_not_taken_for_the_surface(scale_px):
    ripple = cv2.GaussianBlur(np.random.default_rng(0).normal(size=SHAPE), (0, 0), scale_px)
    lighting = 0.6 * np.exp(0.5 * ripple / ripple.std())
    tracker = Tracker(as_uint8(MOVED.reference * lighting))
    field = tracker.measure(as_uint8(MOVED.image * lighting))
    assert field.valid.mean() > 0.9
    assert np.allclose(field.dx[field.valid], 6.3, atol=0.3)
    assert not tracker.measure(as_uint8(OTHER * lighting)).valid.any()


@pytest.mark.parametrize("still_share", [0.3, 0.45, 0.55])
def test_a_still_layer_of_speckle_does_not_hide_a_moving_one(still_share):
    still, moving = np.sqrt([still_share, 1 - still_share]) / 1.5
    reference, image = (as_uint8(still * OTHER + moving * frame) for frame in (MOVED.reference, MOVED.image))
    field = Tracker(reference).measure(image)
    assert np.mean(field.valid & (np.abs(field.dx) < 3)) < 0.1


def test_a_still_corner_does_not_speak_for_a_cell_that_is_lost():
    image = STILL.image.copy()
    image[100:200, 115:185] = OTHER[100:200, 115:185]
    assert not Tracker(STILL.reference).measure(image).valid[2:4, 2:4].any()


def test_material_that_leaves_on_its_own_is_not_excused_as_out_of_view():
    field = track(make_scene(6, SHAPE, patches=[Patch(Box(300, 100, 100, 150), Shift(99, 0))])).field
    assert (field.status[2:5, 6:] == Status.DECORRELATED).all()


def test_a_defect_beside_cells_out_of_view_is_not_excused():
    scene = make_scene(7, SHAPE, Shift(60, 0))
    image = scene.image.copy()
    image[100:250, 310:] = OTHER[100:250, 310:]
    status = Tracker(scene.reference).measure(image).status
    assert (status[2:5, 5:7] == Status.DECORRELATED).all()
    assert (status[:, 7] == Status.OUT_OF_VIEW).all()


@pytest.mark.parametrize("method", ["verified", "paper"])
@pytest.mark.parametrize(("hot_share", "uneven_black"), [(0.02, 0), (0, 4)])
def test_a_dark_sensor_s_own_pattern_is_no_still_part(hot_share, uneven_black, method):
    rng = np.random.default_rng(0)
    sensor = rng.normal(10, uneven_black, SHAPE) + 200 * (rng.random(SHAPE) < hot_share)
    field = Tracker(noisy(sensor, 1), method=method).measure(noisy(sensor, 2))
    assert (field.status == Status.DARK).all()


# The dimmer reference is itself mostly hot pixels.
@pytest.mark.parametrize(("light", "cause"), [(0.5, Status.DARK), (0.2, Status.DARK)])
def test_hot_pixels_do_not_hide_that_the_laser_went_off(light, cause):
    hot = 200 * (np.random.default_rng(0).random(SHAPE) < 0.03)
    field = Tracker(noisy(light * STILL.reference + hot, 1)).measure(noisy(hot, 2))
    assert (field.status == cause).all()


def test_dim_speckle_one_pixel_wide_is_not_taken_for_the_sensor():
    assert track(make_scene(8, SHAPE, Shift(2.3, 1), grain_px=1, sensor=Sensor(level=0.06))).missed == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_luckiest_repeat_of_a_noisy_pattern_is_no_match(seed):
    squares = 100 + 60 * ((X // 2 + Y // 2) % 2)
    tracker = Tracker(noisy(squares, seed), cell_px=16)
    assert not tracker.measure(noisy(np.roll(squares, 3, axis=1), seed + 10)).valid.any()


@pytest.mark.parametrize(("dx", "dy"), [(3, 0), (-2, 2), (0, -3), (2, 3)])
@pytest.mark.parametrize("common_px", [0, 20])
def test_a_lone_small_cell_s_short_slip_is_measured_and_not_excused(dx, dy, common_px):
    image = STILL.image.copy()
    image[160 + dy : 192 + dy, 96 + dx : 128 + dx] = STILL.image[160:192, 96:128]
    field = Tracker(STILL.reference, cell_px=32).measure(np.roll(image, common_px, axis=1))
    assert (field.dx[5, 3], field.dy[5, 3]) == pytest.approx((dx + common_px, dy), abs=0.1)


def behind_a_window(scene, still_share):
    still, moving = np.sqrt([still_share, 1 - still_share]) / 1.5
    reference, image = (as_uint8(still * OTHER + moving * frame) for frame in (scene.reference, scene.image))
    return Tracker(reference).measure(image)


@pytest.mark.parametrize("still_share", [0.6, 0.75, 0.9])
def test_a_stronger_still_layer_is_no_still_part(still_share):
    field = behind_a_window(MOVED, still_share)
    assert not (field.valid & (np.abs(field.dx) < 3)).any()
    assert np.mean(field.status == Status.AMBIGUOUS) > 0.8


def test_a_slip_behind_a_still_layer_is_ambiguous_and_the_rest_is_still():
    field = behind_a_window(make_scene(9, SHAPE, patches=[Patch(Box(200, 50, 150, 150), Shift(-9, 5))]), 0.8)
    assert (field.status[1:4, 4:7] == Status.AMBIGUOUS).all()
    assert (~field.valid).sum() == 9


@pytest.mark.parametrize("lighting", [1, 1 + 0.5 * np.sin(X / 3 + Y / 7), np.where(X // 30 % 2, 0.5, 1)])
def test_a_still_part_whose_speckle_or_lighting_changed_has_no_hidden_layer(lighting):
    scene = make_scene(10, SHAPE, Shift(0.2, 0), correlation=0.85)
    assert Tracker(scene.reference).measure(as_uint8(scene.image * lighting)).valid.all()


@pytest.mark.parametrize(("hot_share", "uneven_gain"), [(0.02, 0), (0, 0.03)])
def test_the_sensor_s_own_pattern_is_no_still_part_in_light_without_speckle(hot_share, uneven_gain):
    rng = np.random.default_rng(0)
    bare = 120 * rng.normal(1, uneven_gain, SHAPE) + 130 * (rng.random(SHAPE) < hot_share)
    reference, image = (np.where(X < 200, frame, bare) for frame in (STILL.reference, STILL.image))
    field = Tracker(noisy(reference, 1)).measure(noisy(image, 2))
    assert field.valid[:, :4].all()
    assert (field.status[:, 4:] == Status.NO_TEXTURE).all()


def test_a_pattern_of_independent_pixels_is_tracked_if_it_is_strong():
    pattern = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    assert np.allclose(Tracker(pattern).measure(np.roll(pattern, 3, axis=1)).dx, 3, atol=0.05)


@pytest.mark.parametrize(("angle", "shift"), [(1.9, Shift(6.3, -9.6)), (2.0, Shift(15.7, -24.8))])
def test_a_fine_mesh_amid_speckle_gives_no_wrong_vector(angle, shift):
    def with_mesh(frame, x, y):
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        mesh = 110 + 60 * np.tanh(4 * np.cos(along * 1.76)) * np.tanh(4 * np.cos(across * 0.952))
        return np.where((abs(x - 200) < 110) & (abs(y - 200) < 110), mesh, frame)

    scene = make_scene(2, SHAPE, shift)
    reference, image = with_mesh(scene.reference, X, Y), with_mesh(scene.image, X - shift.dx, Y - shift.dy)
    field = Tracker(noisy(reference, 1)).measure(noisy(image, 2))
    assert field.valid[1:, 0].all()
    assert (np.hypot(field.dx - shift.dx, field.dy - shift.dy)[field.valid] < 0.5).all()


def test_coarse_speckle_that_changed_keeps_no_lucky_vectors():
    shift = Shift(3.3, -1.6)
    scene = make_scene(3, (900, 900), shift, grain_px=6, correlation=0.8)
    field = Tracker(scene.reference).measure(scene.image)
    assert not (np.hypot(field.dx - shift.dx, field.dy - shift.dy) > 0.5).any()
    assert Tracker(scene.reference, field.needed_cell_px).measure(scene.image).valid.mean() > 0.95
