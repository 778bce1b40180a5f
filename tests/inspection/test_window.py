"""A dirty window on a station that has seen no other surface, and what must not be taken for one."""

import cv2
import numpy as np
import pytest
from support.fields import as_uint8
from support.parts import behind, judge_from

from speckleqc.images import image_files, read_image
from speckleqc.synth.motions import Shift, affine
from speckleqc.synth.scenes import make_scene

SHAPE = (400, 400)
Y, X = np.indices(SHAPE)
FILM, OTHER = (make_scene(seed, SHAPE, grain_px=2.5).reference for seed in (20, 21))
NOTHING = np.full(SHAPE, 30)


def later(seed, motion=None, correlation=0.9, grain_px=2.5):
    return make_scene(seed, SHAPE, motion, grain_px=grain_px, correlation=correlation)


def noisy(frame, seed, sigma=1):
    return as_uint8(frame + np.random.default_rng(seed).normal(0, sigma, frame.shape))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("share", [0.6, 0.75, 0.85, 0.95])
def test_only_the_sound_part_passes_behind_a_window(share, seed):
    sound = later(seed, Shift(0.15, -0.1))
    reference = behind(FILM, sound.reference, share)
    judge = judge_from(reference)
    for image in (sound.image, later(seed, correlation=1).image):
        assert judge(behind(FILM, image, share)).verdict == "PASS"
    assert judge(reference).verdict == "PASS"
    motions = Shift(0.7, -1), Shift(2, 0.4), Shift(-5, 3), affine((200, 200), degrees=0.6)
    for wrong in (*(later(seed, motion).image for motion in motions), OTHER, NOTHING):
        assert judge(behind(FILM, wrong, share)).verdict == "INVALID"


def test_the_reason_names_the_window():
    scene = later(2, Shift(2, 0))
    judge = judge_from(behind(FILM, scene.reference, 0.92))
    for wrong in (scene.image, OTHER, NOTHING):
        assert "fixed_pattern" in judge(behind(FILM, wrong, 0.92)).codes


def test_a_short_shift_behind_a_window_is_judged_by_its_whole_length():
    scene = later(3, Shift(0.45, 0), correlation=1)
    reference, image = (behind(FILM, frame, 0.8) for frame in (scene.reference, scene.image))
    assert judge_from(reference, limits={"max_px": 0.4})(image).verdict == "INVALID"
    assert judge_from(reference, limits={"max_px": 1})(image).verdict == "PASS"


def test_a_slip_of_a_few_cells_behind_a_window_does_not_pass():
    still, slid = later(4, correlation=0.98), later(4, Shift(1.5, 1), correlation=0.98)
    image = np.where(np.hypot(X - 140, Y - 260) < 80, slid.image, still.image)
    assert judge_from(behind(FILM, still.reference, 0.9))(behind(FILM, image, 0.9)).verdict == "INVALID"


CAMERAS = {
    "plain": lambda frame, seed: frame,
    "gamma": lambda frame, seed: as_uint8(255 * (frame / 255) ** 0.45),
    "bright": lambda frame, seed: as_uint8(2.0 * frame),
    "noisy": lambda frame, seed: noisy(frame, seed, 4),
}


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("grain_px", [1.2, 2.5, 4])
def test_a_part_that_did_not_move_at_all_passes_though_its_speckle_changed(grain_px, camera):
    scene, seen = later(5, correlation=0.93, grain_px=grain_px), CAMERAS[camera]
    assert judge_from(seen(scene.reference, 1))(seen(scene.image, 2)).codes == []


CHANGES = {
    "fringes": lambda frame: as_uint8(frame * (1 + 0.4 * np.sin(X / 3 + Y / 7))),
    "shadows": lambda frame: as_uint8(frame * np.where(X // 60 % 2, 0.75, 1)),
    "focus": lambda frame: cv2.GaussianBlur(frame, (0, 0), 0.7),
    "shake": lambda frame: cv2.GaussianBlur(frame, (5, 1), 0.7),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("dx", [0, 0.2])
def test_other_light_or_a_slight_blur_is_no_second_layer(dx, change):
    scene = later(6, Shift(dx, 0), correlation=1)
    assert judge_from(scene.reference)(CHANGES[change](scene.image)).codes == []


@pytest.mark.parametrize("seed", range(4))
def test_a_brushed_surface_out_of_focus_is_no_second_layer(seed):
    noise = np.random.default_rng(seed).normal(size=SHAPE)
    grooves, grain = cv2.GaussianBlur(noise, (0, 0), 6, sigmaY=0.7), cv2.GaussianBlur(noise.T, (0, 0), 1)
    frame = 120 + 25 * grooves / grooves.std() + 12 * grain / grain.std()
    assert judge_from(as_uint8(frame))(as_uint8(cv2.GaussianBlur(frame, (0, 0), 1))).codes == []


def compressed(frame):
    return cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_GRAYSCALE)


def flickering(frame):
    return np.where(np.random.default_rng(0).random(SHAPE) < 0.002, 255, noisy(frame, 1)).astype(np.uint8)


def with_row_noise(frame):
    return as_uint8(frame + np.random.default_rng(0).normal(0, 2, (SHAPE[0], 1)))


def photograph(shared, folder, index):
    frame = cv2.imread(str(image_files(shared / "data" / folder)[index]), cv2.IMREAD_GRAYSCALE)
    top, left = np.maximum(np.subtract(frame.shape, SHAPE) // 2, 0)
    return frame[top : top + SHAPE[0], left : left + SHAPE[1]]


@pytest.mark.parametrize(
    ("folder", "index", "change"),
    [
        ("displacement/stretching", 0, lambda frame: as_uint8(2.0 * frame)),
        ("displacement/coupon", 0, lambda frame: as_uint8(0.12 * frame)),
        ("roughness/paper", 1, with_row_noise),
    ],
    ids=["clipped", "few levels", "row noise"],
)
def test_what_the_camera_does_to_a_photograph_is_no_second_layer(shared, folder, index, change):
    frame = photograph(shared, folder, index)
    assert judge_from(frame)(change(frame)).codes == []


def test_flickering_pixels_are_no_second_layer(shared):
    frame = photograph(shared, "roughness/paper", 1)
    assert "fixed_pattern" not in judge_from(frame)(flickering(frame)).codes


@pytest.mark.parametrize("index", [1, 200, 201])
def test_compressed_noise_is_no_second_layer(shared, index):
    frame = photograph(shared, "roughness/paper", index)
    reference, image = (compressed(noisy(frame, seed, 2)) for seed in (1, 2))
    assert judge_from(reference)(image).codes == []


@pytest.mark.parametrize("share", [0.75, 0.9])
def test_a_photographed_part_behind_a_photographed_pattern(shared, share):
    part, film = (
        read_image(image_files(shared / "data/displacement" / name)[0])[:400, :400]
        for name in ("clean", "turning")
    )
    judge = judge_from(noisy(behind(film, part, share), 1))
    assert judge(noisy(behind(film, part, share), 2)).verdict == "PASS"
    for wrong in (np.roll(part, 2, axis=0), part[::-1, ::-1], NOTHING):
        assert judge(noisy(behind(film, wrong, share), 3)).verdict != "PASS"
