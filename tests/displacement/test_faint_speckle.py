"""Faint speckle under what stays with the camera: row and column noise, and dust."""

import cv2
import numpy as np
import pytest
from support.fields import as_uint8
from support.parts import judge_from

from speckleqc import Tracker
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene

SHAPE = (400, 400)
SHIFTS = Shift(9.2, -6.1), Shift(0, 4.3), Shift(2.2, 0), Shift(1.2, 0.3), Shift()


def faint(seed, shift, correlation=1):
    """Two frames with a contrast of about 5%."""
    scene = make_scene(seed, SHAPE, shift, correlation=correlation)
    return [95 + 5 * (frame / frame.mean()) for frame in (scene.reference, scene.image)]


def specks(rng, count):
    passed = np.ones(SHAPE, np.float32)
    for _ in range(count):
        cv2.circle(
            passed, rng.integers(0, 400, 2).tolist(), int(rng.integers(2, 9)), rng.uniform(0.2, 0.8), -1
        )
    return cv2.GaussianBlur(passed, (0, 0), 1)


def assert_right(reference, image, shift):
    field = judge_from(reference)(image).field
    assert field.valid.mean() > 0.9
    assert np.nanmax(np.hypot(field.dx - shift.dx, field.dy - shift.dy)) < 0.3


@pytest.mark.parametrize("shift", SHIFTS)
@pytest.mark.parametrize(("rows", "columns", "gain"), [(5, 5, 1), (0, 5, 1), (5, 0, 16)])
def test_row_and_column_noise_is_removed(shift, rows, columns, gain):
    rng = np.random.default_rng(rows)
    lines = rng.normal(0, rows, (400, 1)) + rng.normal(0, columns, 400)
    kind = np.uint8 if gain == 1 else np.uint16
    assert_right(*((gain * (frame + lines)).astype(kind) for frame in faint(1, shift)), shift)


@pytest.mark.parametrize("scratch", [np.s_[170:174], np.s_[:, 220:228]])
@pytest.mark.parametrize("depth", [15, -15])
def test_a_scratch_along_a_whole_line_is_not_removed_with_the_noise(scratch, depth):
    rng = np.random.default_rng(0)
    lines = rng.normal(0, 4, (400, 1)) + rng.normal(0, 4, 400)
    reference, image = (frame + lines for frame in faint(1, Shift(0.1, 0.15)))
    judge = judge_from(as_uint8(reference))
    assert judge(as_uint8(0.7 * image)).codes == []
    image[scratch] -= depth
    assert judge(as_uint8(image)).verdict == "INVALID"


def test_row_and_column_noise_passes_no_other_surface():
    rng = np.random.default_rng(0)
    lines = rng.normal(0, 8, (400, 1)) + rng.normal(0, 8, 400)
    reference, image = (as_uint8(frame + lines) for frame in faint(1, Shift(), correlation=0))
    assert not Tracker(reference).measure(image).valid.any()


@pytest.mark.parametrize("shift", SHIFTS)
@pytest.mark.parametrize("count", [5, 60])
def test_dust_does_not_hold_a_cell_at_rest(shift, count):
    dust = specks(np.random.default_rng(count), count)
    assert_right(*(as_uint8(frame * dust) for frame in faint(2, shift)), shift)


@pytest.mark.parametrize("count", [20, 60, 200])
def test_dust_passes_no_other_or_missing_surface(count):
    dust = specks(np.random.default_rng(count), count)
    reference, other = faint(3, Shift(), correlation=0)
    judge = judge_from(as_uint8(reference * dust))
    assert judge(as_uint8(other * dust)).verdict == judge(as_uint8(100 * dust)).verdict == "INVALID"


def test_dark_marks_on_the_part_move_with_it_and_a_new_one_is_a_spot():
    marks, shift = specks(np.random.default_rng(0), 60), Shift(3, 0)
    reference, image = faint(4, shift)
    reference, image = as_uint8(reference * marks), as_uint8(image * np.roll(marks, 3, axis=1))
    judge = judge_from(reference, limits={"max_px": 4})
    assert judge(image).codes == []
    assert "spot" in judge(cv2.circle(image, (200, 200), 12, 20, -1)).codes
