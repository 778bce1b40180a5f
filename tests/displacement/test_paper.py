import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckleqc.displacement.field import Status
from speckleqc.displacement.paper import measure_paper
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene
from speckleqc.synth.sensor import Sensor


def as_printed(fixed, moving):
    """The paper's equations term by term, with the high-pass emphasis that the product leaves out."""
    window = np.outer(np.blackman(fixed.shape[0]), np.blackman(fixed.shape[1]))
    low = np.outer(*(np.cos(np.pi * np.fft.fftfreq(side)) for side in fixed.shape))
    first, second = (np.fft.fft2(each * window) * (1 - low) * (2 - low) for each in (fixed, moving))
    cross = second * first.conj()
    plane = np.fft.fftshift(np.fft.ifft2(cross / np.maximum(np.abs(cross), 1e-12)).real)
    dy, dx = np.subtract(np.unravel_index(plane.argmax(), plane.shape), np.array(plane.shape) // 2)
    return dx, dy


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 1.3]), st.sampled_from([0, 0.9]))
def test_every_vector_is_the_one_that_the_papers_equations_give(seed, overlap, correlation):
    scene = make_scene(seed, (70, 100), Shift(4, -3), grain_px=2, correlation=correlation)
    field = measure_paper(scene.reference, scene.image, 31, np.full((2, 3), overlap, float))
    margin = int(31 * overlap)
    for row, column in np.ndindex(2, 3):
        area = tuple(slice(max(31 * k - margin, 0), 31 * k + 31 + margin) for k in (row, column))
        expected = as_printed(scene.reference[area], scene.image[area])
        assert (field.dx[row, column], field.dy[row, column]) == expected


@pytest.mark.parametrize("bits", [8, 16])
def test_a_large_shift_needs_a_large_overlap(bits):
    scene = make_scene(1, (650, 650), Shift(-120.2, 90.9), sensor=Sensor(bits=bits))
    overlaps = np.full((13, 13), np.nan)
    overlaps[6, 5:7] = 0.5, 5.5
    field = measure_paper(scene.reference, scene.image, 50, overlaps)
    assert (field.dx[6, 6], field.dy[6, 6]) == (-120, 91)
    assert abs(field.dx[6, 5]) <= 50
    assert field.valid.sum() == 2
    assert field.status[0, 0] == Status.MASKED
    assert np.isnan([field.dx[0, 0], field.sigma[0, 0]]).all()
