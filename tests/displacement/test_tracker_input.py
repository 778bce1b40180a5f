"""What the tracker takes, what it refuses, and what its results must not depend on."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fields import track

from speckleqc import Tracker
from speckleqc.compute import pool
from speckleqc.displacement.prepare.speckle_size import speckle_px
from speckleqc.errors import InputError
from speckleqc.synth.motions import Shift, affine
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box

SCENE = make_scene(1, (260, 330), Shift(3.3, -2.1))
HARD = make_scene(
    2,
    (700, 700),
    affine((300, 300), degrees=4),
    patches=[Patch(Box(220, 260, 260, 200), Shift(40, 9))],
    correlation=0.8,
)


def same(first, second):
    try:
        np.testing.assert_equal(astuple(first), astuple(second))
    except AssertionError:
        return False
    return True


def test_the_grid_starts_top_left_and_leaves_out_the_remainder():
    field = track(SCENE).field
    assert field.x[0].tolist() == [24.5, 74.5, 124.5, 174.5, 224.5, 274.5]
    assert field.y[:, 0].tolist() == [24.5, 74.5, 124.5, 174.5, 224.5]


@given(st.integers(16, 120), st.integers(0, 140), st.integers(0, 210))
def test_any_shape_gives_no_wrong_vector(cell_px, more_rows, more_columns):
    crop = np.s_[: cell_px + more_rows, : cell_px + more_columns]
    field = Tracker(SCENE.reference[crop], cell_px).measure(SCENE.image[crop])
    assert field.valid.shape == (1 + more_rows // cell_px, 1 + more_columns // cell_px)
    assert field.valid[1:, :-1].all()
    assert (np.hypot(field.dx - 3.3, field.dy + 2.1)[field.valid] < 0.2).all()


@pytest.mark.parametrize(("bits", "unused_below"), [(10, 0), (10, 6), (12, 0), (12, 4), (16, 0)])
def test_deep_pixels_at_either_end_of_the_word(bits, unused_below):
    scene = make_scene(3, (200, 200), Shift(3.3, -2.1), sensor=Sensor(bits=bits))
    outcome = track(
        replace(scene, reference=scene.reference << unused_below, image=scene.image << unused_below)
    )
    assert outcome.missed == 0
    assert outcome.rms < 0.004


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: a.astype(">u2"),
        lambda a: a * np.uint16(257),
    ],
)
def test_how_an_array_is_stored_does_not_matter(stored):
    field = Tracker(stored(SCENE.reference)).measure(stored(SCENE.image))
    assert np.allclose(field.dx, track(SCENE).field.dx, atol=0.002)


def test_the_caller_may_reuse_its_arrays():
    reference, mask = SCENE.reference.copy(), np.ones(SCENE.reference.shape, bool)
    tracker = Tracker(reference, mask=mask)
    before = tracker.measure(SCENE.image)
    reference[:], mask[:] = 0, False
    assert same(tracker.measure(SCENE.image), before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"reference": "a.png"}, "NumPy array"),
        ({"reference": np.zeros((99, 99, 3), np.uint8)}, "one grey channel"),
        ({"reference": np.zeros((99, 99))}, "float64"),
        ({"reference": np.zeros((49, 99), np.uint8)}, "too small"),
        ({"reference": np.broadcast_to(np.uint8(0), (10**5, 10**5))}, "megapixels"),
        ({"cell_px": 15}, "16 or more"),
        ({"cell_px": 50.5}, "whole number"),
        ({"method": "best"}, "verified or paper"),
        ({"mask": np.ones((9, 9), bool)}, "mask"),
        ({"reach_px": float("nan")}, "reach"),
        ({"overlap": -1}, "overlap"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Tracker(**{"reference": SCENE.reference} | arguments)


def test_an_image_of_another_size_is_refused():
    with pytest.raises(InputError, match="330 x 259 px, but its reference is 330 x 260 px"):
        Tracker(SCENE.reference).measure(SCENE.image[1:])


def test_results_depend_on_neither_threads_nor_earlier_images(monkeypatch):
    monkeypatch.setattr(pool, "THREADS", 1)
    alone = Tracker(HARD.reference).measure(HARD.image)
    assert 0.8 < alone.valid.mean() < 1
    monkeypatch.setattr(pool, "THREADS", 4)
    tracker = Tracker(HARD.reference)
    with ThreadPoolExecutor(4) as callers:
        fields = list(callers.map(tracker.measure, [HARD.image[::-1], HARD.image, HARD.reference] * 4))
    assert all(same(field, alone) for field in fields[1::3])


@pytest.mark.parametrize("grain_px", [1.5, 3, 8, 16])
def test_the_speckle_diameter(grain_px):
    image = make_scene(4, (500, 500), grain_px=grain_px).reference
    assert Tracker(image).speckle_px == speckle_px(image) == pytest.approx(1.03 * grain_px, rel=0.15)


@pytest.mark.parametrize("overlap", [None, 1, "none"])
def test_a_tracker_can_be_sent_to_another_process(overlap):
    tracker = Tracker(HARD.reference, overlap=overlap)
    assert same(pickle.loads(pickle.dumps(tracker)).measure(HARD.image), tracker.measure(HARD.image))
