"""Each place is judged by its own pixels, and the background is not the part."""

import cv2
import numpy as np
import pytest
from support.fields import as_uint8
from support.parts import judge_from, on_background

from speckleqc import Tracker
from speckleqc.errors import InputError
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene

SHAPE = (540, 540)
Y, X = np.indices(SHAPE)
NEAR = make_scene(1, SHAPE, Shift(0.2, -0.1), correlation=0.95)
MOVED = make_scene(2, SHAPE, Shift(3.3, 1.2), grain_px=4)
PLATE = (abs(X - 260) < 170) & (np.hypot(X - 250, Y - 300) > 60)
LOOSE = {"limits": {"max_px": 5}}


@pytest.mark.parametrize(("level", "noise"), [(8, 1), (15, 6), (120, 2), (255, 0)])
def test_a_part_with_a_hole_passes_on_any_plain_background(level, noise):
    reference, image = (
        on_background(each, PLATE, n, level, noise) for n, each in enumerate((NEAR.reference, NEAR.image))
    )
    judged = judge_from(reference, mm_per_px=0.1)(image)
    part = judged.section.part
    assert (judged.verdict, judged.section.valid_share) == ("PASS", 1)
    assert 0.75 * PLATE.sum() < part.area_px < 1.06 * PLATE.sum()
    assert part.area_mm2 == pytest.approx(part.area_px / 100)
    assert len(part.outline) == 2
    assert {0, 9} <= set(part.background_cells)


def test_a_half_that_is_hidden_after_the_reference_is_no_background():
    assert judge_from(NEAR.reference)(on_background(NEAR.image, X < 270)).verdict == "INVALID"


def test_a_reference_without_a_part_names_the_cause():
    dark = on_background(NEAR.reference, X < 0)
    judged = judge_from(dark)(dark)
    assert judged.codes == ["nothing_measured"]
    assert "Check the laser" in judged.text


@pytest.mark.parametrize("masked", [False, True])
def test_a_stuck_pixel_does_not_darken_twelve_bit_data(masked):
    reference, image = (frame.astype(np.uint16) * 4 + 1 for frame in (MOVED.reference, MOVED.image))
    reference[0, 70] = image[0, 70] = reference[120, 130] = image[120, 130] = 60000
    field = Tracker(reference, mask=reference < 60000 if masked else None).measure(image)
    assert np.allclose(field.dx, 3.3, atol=0.1)
    assert not field.spots


def test_a_lamp_in_view_is_left_out():
    lamp = np.hypot(X - 80, Y - 80) < 60
    reference, image = (
        np.where(lamp, 65535, frame.astype(np.uint16) * 4) for frame in (MOVED.reference, MOVED.image)
    )
    judged = judge_from(reference.astype(np.uint16), **LOOSE)(image.astype(np.uint16))
    assert judged.verdict == "PASS"
    assert 85 < judged.field.valid.sum() < 100


@pytest.mark.parametrize("gains", [[[0.7, 1], [1, 0.5]], [[1, 0.2], [0.2, 0.05]]])
def test_a_colour_mosaic_is_no_still_pattern(gains):
    mosaic = np.tile(gains, (270, 270))
    judged = judge_from(as_uint8(MOVED.reference * mosaic), **LOOSE)(as_uint8(MOVED.image * mosaic))
    assert judged.verdict == "PASS"
    assert np.allclose(judged.field.dx, 3.3, atol=0.25)


def test_a_coarse_texture_does_not_switch_off_a_fine_one():
    fine, coarse = (make_scene(3, SHAPE, Shift(1.3, 0), grain_px=grain_px) for grain_px in (2, 24))
    reference, image = (
        np.where(X < 100, fine.reference, coarse.reference),
        np.where(X < 100, fine.image, coarse.image),
    )
    assert np.allclose(Tracker(reference, 24).measure(image).dx[:, :3], 1.3, atol=0.2)


@pytest.mark.parametrize(("grain_px", "correlation", "cell_px"), [(9, 1, 16), (9, 0.95, 40)])
def test_cells_that_are_too_small_name_a_size_that_works(grain_px, correlation, cell_px):
    scene = make_scene(4, SHAPE, Shift(0.3, 0), grain_px=grain_px, correlation=correlation)
    judged = judge_from(scene.reference, cell_px=cell_px)(scene.image)
    needed_px = judged.field.needed_cell_px
    assert f"Raise cell_px to {needed_px}" in judged.text
    assert Tracker(scene.reference, needed_px).measure(scene.image).valid.mean() > 0.95


def test_a_camera_s_caption_is_neither_part_nor_spot():
    def captioned(frame, text):
        frame = frame.copy()
        frame[:16, :300] = 0
        frame[cv2.putText(np.zeros_like(frame), text, (2, 12), cv2.FONT_HERSHEY_PLAIN, 1, 255) > 127] = 255
        return frame

    judge = judge_from(captioned(MOVED.reference, "0001 2026-05-04 10:15:00.120"), **LOOSE)
    assert judge(captioned(MOVED.image, "0002 2026-05-04 10:17:43.987")).verdict == "PASS"


def test_a_black_and_white_pattern_on_a_black_background_is_no_caption():
    reference = np.zeros((600, 600), np.uint8)
    reference[250:550, 100:500] = make_scene(1, (300, 400)).reference
    image = reference.copy()
    dots = 255 * np.random.default_rng(1).integers(0, 2, (12, 100), np.uint8).repeat(3, 0).repeat(3, 1)
    reference[120:156, 150:450] = image[120:156, 157:457] = dots
    assert judge_from(reference)(image).verdict != "PASS"


@pytest.mark.parametrize("angle", [0, 0.8])
@pytest.mark.parametrize("length_px", [8, 16])
def test_a_smeared_frame_gives_no_vector_and_says_why(angle, length_px):
    streak = np.zeros((21, 21), np.float32)
    end = np.rint(length_px / 2 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    cv2.line(streak, (10 - end).tolist(), (10 + end).tolist(), 1)
    judged = judge_from(NEAR.reference)(cv2.filter2D(NEAR.image, -1, streak / streak.sum()))
    assert not judged.field.valid.any()
    assert "moved during the exposure" in judged.text


def test_a_zone_in_the_strip_below_the_grid_is_measured():
    zone = {"name": "lip", "box_px": [0, 495, 540, 45], "limits": {"max_px": 1}}
    judge = judge_from(NEAR.reference, zones=[zone], **LOOSE)
    assert judge(NEAR.image).verdict == "PASS"
    slipped = judge(np.where(Y >= 495, np.roll(NEAR.image, 4, axis=1), NEAR.image))
    assert (slipped.verdict, slipped.reasons[0].zone) == ("FAIL", "lip")
    assert slipped.reasons[0].value == pytest.approx(4.2, abs=0.2)


def test_a_zone_that_lies_mostly_off_the_frame_is_refused():
    with pytest.raises(InputError, match="Most of zone 'lip' lies outside"):
        judge_from(
            NEAR.reference, zones=[{"name": "lip", "box_px": [0, 530, 540, 300], "limits": {"max_px": 1}}]
        )


def test_an_arm_that_half_fills_no_cell_is_measured():
    shape = (X < 150) | (abs(Y - 250) < 18)
    bent = np.where(X > 300, np.roll(NEAR.image, 2, axis=1), NEAR.image)
    judge = judge_from(on_background(NEAR.reference, shape))
    assert judge(on_background(NEAR.image, shape, 1)).verdict == "PASS"
    judged = judge(on_background(bent, shape, 1))
    assert (judged.verdict, judged.field.valid[:, 4:].any()) == ("FAIL", False)
