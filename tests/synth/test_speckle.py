import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckleqc.synth.motions import Shift, affine, arrival, bulge, chain
from speckleqc.synth.scenes import UNSEEN, Patch, make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box, Surface


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def surface(grain_px=3.0, shape=(120, 160)):
    return Surface(np.random.default_rng(1), shape, grain_px)


def test_coarse_speckle_has_exponential_intensity():
    light = surface(8, (800, 800)).light()
    assert light.mean() == pytest.approx(1, abs=0.03)
    assert light.std() == pytest.approx(1, abs=0.05)
    assert (light > 2).mean() == pytest.approx(np.exp(-2), abs=0.01)


def test_pixels_average_fine_grain_away():
    assert 0.6 < surface(1).light().std() < 0.85


@pytest.mark.parametrize("kept", [0, 0.5, 0.9])
def test_decorrelation_leaves_the_stated_correlation(kept):
    first = surface(shape=(500, 500))
    later = first.decorrelated(np.random.default_rng(2), kept)
    assert correlation(first.light(), later.light()) == pytest.approx(kept, abs=0.02)


@pytest.mark.parametrize("grain_px", [1, 1.5, 4])
def test_material_goes_right_and_down(grain_px):
    still, moved = surface(grain_px).light(), surface(grain_px).light(Shift(7, 3))
    np.testing.assert_allclose(moved[4:-1, 8:-1], still[1:-4, 1:-8], atol=1e-3)


@given(st.floats(-9, 9), st.floats(-9, 9), st.sampled_from([1.2, 2.5, 6]))
def test_a_warp_agrees_with_the_exact_shift(dx, dy, grain_px):
    box, shift = Box(30, 20, 61, 47), Shift(dx, dy)
    exact = surface(grain_px).light(shift)[box.area]
    assert np.abs(surface(grain_px).light(shift, box) - exact)[1:-1, 1:-1].mean() < 0.004


def test_arrival_inverts_a_motion():
    motion = chain(bulge((40, 60), 80, 0.05), affine((50, 50), degrees=10, strain_x=0.02))
    y, x = np.indices((100, 100), float)
    dx, dy = motion(x, y)
    np.testing.assert_allclose(arrival(motion, x + dx, y + dy), (dx, dy), atol=1e-3)


@pytest.mark.parametrize("grain_px", [1.5, 3])
def test_a_stretch_carries_material_where_its_truth_says(grain_px):
    # 5% about (20, 20): material at every twentieth pixel ends on a whole pixel.
    still = surface(grain_px).light()
    moved = surface(grain_px).light(affine((20, 20), strain_x=0.05, strain_y=0.05))
    np.testing.assert_allclose(moved[20:105:21, 20:147:21], still[20:101:20, 20:141:20], atol=0.08)


@pytest.mark.parametrize(("bits", "dtype"), [(8, np.uint8), (12, np.uint16)])
def test_sensor_noise_follows_the_photon_count(bits, dtype):
    sensor = Sensor(level=0.5, corner=1, full_well_electrons=800, bits=bits)
    frame = sensor.expose(np.random.default_rng(0), np.ones((200, 200), np.float32))
    assert frame.dtype == dtype
    assert frame.mean() / (2**bits - 1) == pytest.approx(0.5, abs=0.002)
    assert frame.std() / frame.mean() == pytest.approx(np.sqrt(400 + 9) / 400, rel=0.03)


def test_every_seen_pixel_is_found_where_its_piece_went():
    patches = [Patch(Box(50, 50, 150, 100), Shift(-30, 12)), Patch(Box(150, 100, 100, 100), Shift(9, 9))]
    scene = make_scene(3, (250, 300), Shift(20, -5), patches=patches, sensor=Sensor(corner=1))
    for index, shift in enumerate(scene.motions):
        y, x = np.nonzero(scene.piece == index)
        assert correlation(scene.reference[y, x], scene.image[y + shift.dy, x + shift.dx]) > 0.99
    truth = scene.truth()
    assert (truth.dx[1, 2], truth.dy[1, 2], truth.share[1, 2]) == (-30, 12, 1)
    assert truth.share[2, 5] == 0.6
    assert not truth.measurable[2, 5]


def test_unrelated_frames_owe_nothing():
    scene = make_scene(3, (100, 100), correlation=0)
    assert (scene.piece == UNSEEN).all()
    assert not scene.truth().measurable.any()
