"""Overlapping cells, and parts that are put back at any angle."""

import cv2
import numpy as np
import pytest
from support.parts import judge_from, on_background
from support.station import write_station

from speckleqc import Tracker
from speckleqc.cli import main
from speckleqc.displacement.field import Status
from speckleqc.errors import InputError
from speckleqc.images import read_image
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.speckle import Box

SHAPE = (400, 430)
Y, X = np.indices(SHAPE)
MOVED = make_scene(1, SHAPE, Shift(2.3, -1.4))


def errors(field, motion):
    return np.array([field.dx, field.dy]) - np.array(motion(field.x, field.y))


@pytest.mark.parametrize("step_px", [1, 10, 47])
def test_cells_start_at_the_top_left_and_follow_at_every_step(step_px):
    tracker = Tracker(MOVED.reference, 33, step_px=step_px)
    field = tracker.measure(MOVED.image)
    assert np.array_equal(field.x[0], np.arange(16, 430 - 16, step_px))
    assert np.array_equal(field.y[:, 0], np.arange(16, 400 - 16, step_px))
    assert field.valid.all() and tracker.reference_status.shape == field.x.shape
    assert np.abs(errors(field, Shift(2.3, -1.4))).max() < 0.1


@pytest.mark.parametrize("correlation", [1, 0.9])
def test_sigma_covers_the_errors_of_vectors_and_of_strain(correlation):
    field = Tracker(
        (scene := make_scene(2, SHAPE, Shift(0.4, 1.7), correlation=correlation)).reference, 33, step_px=4
    ).measure(scene.image)
    assert 0.9 < np.mean(np.abs(errors(field, Shift(0.4, 1.7))) < 2 * field.sigma) < 0.998
    assert 0.88 < np.mean(np.abs(field.strain.xx) < 2 * field.strain_sigma) < 0.9995
    assert field.gauge_px == 33 + 2 * 8


def test_a_wave_of_two_cell_sides_keeps_its_height():
    def wave(x, y):
        return 0 * x, 0.3 * np.sin(2 * np.pi * y / 66)

    scene = make_scene(3, SHAPE, wave)
    field = Tracker(scene.reference, 33, step_px=3).measure(scene.image)
    truth = wave(field.x, field.y)[1]
    assert np.mean((field.dy * truth)[15:-15, 15:-15]) / np.mean(truth[15:-15] ** 2) == pytest.approx(
        1, abs=0.06
    )


@pytest.mark.parametrize("correlation", [1, 0.8])
def test_no_vector_blends_the_two_sides_of_a_tear(correlation):
    scene = make_scene(
        4, SHAPE, patches=[Patch(Box(130, 110, 180, 170), Shift(14.2, -9.5))], correlation=correlation
    )
    field = Tracker(scene.reference, 33, step_px=7).measure(scene.image)
    nearest = np.minimum(np.hypot(field.dx, field.dy), np.hypot(field.dx - 14.2, field.dy + 9.5))
    assert nearest[field.valid].max() < 0.5
    assert field.valid.mean() > 0.85


def test_a_hole_has_no_vector_and_is_no_failure():
    plate = np.hypot(X - 200, Y - 200) > 70
    scene = make_scene(5, SHAPE, Shift(0.3, 0.2))
    judged = judge_from(on_background(scene.reference, plate), cell_px=33, step_px=5)(
        on_background(scene.image, plate, 1)
    )
    radius = np.hypot(judged.field.x - 200, judged.field.y - 200)
    assert judged.verdict == "PASS"
    assert (judged.field.status[radius < 55] == Status.DARK).all() and judged.field.valid[radius > 80].all()


@pytest.mark.parametrize("step_px", [None, 25, 8])
def test_a_patch_has_the_same_area_at_any_step(step_px):
    scene = make_scene(6, SHAPE, patches=[Patch(Box(100, 100, 200, 150), Shift(0, 4))])
    limits = {"moving_px": 2, "max_moving_mm2": 100}
    judged = judge_from(scene.reference, step_px=step_px, mm_per_px=0.1, limits=limits)(scene.image)
    assert (judged.codes[0], judged.reasons[0].value) == ("moving_patch_limit", pytest.approx(300, rel=0.3))


@pytest.mark.parametrize("step_px", [0, -1, 2.5])
def test_a_step_that_is_no_whole_length_is_refused(step_px):
    with pytest.raises(InputError, match="The step is"):
        Tracker(MOVED.reference, step_px=step_px)


def test_too_many_cells_are_refused_with_a_step_that_fits():
    with pytest.raises(InputError, match="Set step_px to 2 or more"):
        Tracker(np.zeros((2100, 2100), np.uint8), step_px=1)


@pytest.mark.parametrize("step_px", [None, 20])
@pytest.mark.parametrize("degrees", [17, 90, 141.3, -100])
def test_a_sound_part_passes_at_any_angle(degrees, step_px):
    scene, view = make_scene(7, (700, 700), correlation=0.98), np.s_[140:560, 130:570]
    turn = cv2.getRotationMatrix2D((360, 340), -degrees, 1)
    image = cv2.warpAffine(scene.image, turn, (700, 700), flags=cv2.INTER_LANCZOS4)
    judged = judge_from(
        scene.reference[view], step_px=step_px, remove_rigid_motion=True, limits={"max_px": 0.3}
    )(image[view])
    assert judged.codes == []
    assert judged.field.rigid.degrees == pytest.approx(degrees, abs=0.01)


def test_a_photograph_that_is_turned_over_passes(shared):
    plate = read_image(shared / "data/displacement/tensile/00.tiff")
    assert judge_from(plate, remove_rigid_motion=True, limits={"max_px": 0.3})(plate[::-1, ::-1]).codes == []


def test_a_field_that_is_too_large_to_publish_is_refused_by_check(tmp_path, capsys):
    def check(step_px):
        return main(
            [
                "check",
                str(write_station(tmp_path, frames=[MOVED.reference], displacement={"step_px": step_px})),
            ]
        )

    assert check(1) == 2
    assert "Set step_px to 2 or more" in capsys.readouterr().err
    assert check(2) == 0
