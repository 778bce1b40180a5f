import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckleqc.displacement.overlap.inputs import cell_pairs, match_profiles, overlap_class
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene


def test_classes_follow_the_larger_component_in_cell_sides():
    dx, dy = np.array([(0, 0), (10, -10), (3, -10.5), (-35, 0), (36, 9), (0, 100), (-101, 0)]).T
    assert overlap_class(dx, dy, 50).tolist() == [0, 0, 1, 1, 2, 2, 3]
    assert overlap_class(2 * dx, 2 * dy, 100).tolist() == [0, 0, 1, 1, 2, 2, 3]


@given(st.integers(-83, 83), st.integers(-83, 83))
def test_a_profile_peaks_at_the_ring_of_the_shift(dx, dy):
    reference = np.random.default_rng(0).integers(256, size=(225, 225), dtype=np.uint8)
    cells = np.zeros((9, 9), bool)
    cells[4, 4] = True
    profile = match_profiles(reference, np.roll(reference, (dy, dx), (0, 1)), 25, cells)[0, :, 0, 0]
    assert profile.argmax() == max(abs(dx), abs(dy))
    assert profile.max() == 1


@pytest.mark.parametrize("cell_px", [16, 37, 50])
def test_a_cells_input_does_not_depend_on_the_others_asked_for(cell_px):
    scene = make_scene(1, (14 * cell_px + 7, 15 * cell_px), Shift(-9.3, 4))
    everywhere = np.ones((14, 15), bool)
    for prepare in (match_profiles, cell_pairs):
        whole = prepare(scene.reference, scene.image, cell_px, everywhere)
        for index in (0, 7 * 15 + 7, 14 * 15 - 1):
            alone = np.arange(14 * 15).reshape(14, 15) == index
            found = prepare(scene.reference, scene.image, cell_px, alone)[0]
            np.testing.assert_allclose(found, whole[index], atol=0.02)


def test_a_neighbour_outside_the_grid_is_zero():
    scene = make_scene(1, (50, 100))
    left, right = match_profiles(scene.reference, scene.image, 50, np.ones((1, 2), bool))[:, :, 0]
    assert not left[:, 1:4].any()
    assert np.array_equal(left[:, 4], right[:, 0])
