"""The folded transform against a plain sum over the pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from speckleqc.displacement.search.correlation import correlate

PLAIN = 1e9  # so much damping leaves the spectrum as it is


@given(
    size=st.tuples(st.integers(8, 60), st.integers(8, 60)),
    corner=st.tuples(st.integers(0, 40), st.integers(0, 40)),
    reach=st.integers(24, 60),
    seed=st.integers(0, 99),
)
def test_the_plane_is_the_sum_of_products_at_each_shift(size, corner, reach, seed):
    (height, width), (top, left), rng = size, corner, np.random.default_rng(seed)
    box = top, top + height, left, left + width
    # Only the box has a pattern, and the reach is long, so that nothing wraps around the window.
    image, reference = np.zeros((2, 100, 100), np.float32)
    image[top : top + height, left : left + width] = rng.normal(size=size)
    template = rng.normal(size=size)
    reference[top : top + height, left : left + width] = template

    plane, _ = correlate(image, box, reference, box, reach, PLAIN)

    around = np.pad(image[top : top + height, left : left + width], reach + 1)
    expected = np.einsum("yxij,ij->yx", sliding_window_view(around, size), template)
    assert plane / np.abs(plane).max() == pytest.approx(expected / np.abs(expected).max(), abs=1e-4)


def test_the_rms_is_that_of_a_plane_without_a_match():
    image, reference = np.random.default_rng(1).normal(size=(2, 300, 300)).astype(np.float32)
    box = 100, 150, 100, 150
    plane, rms = correlate(image, box, reference, box, 60, 0.5)
    assert plane.std() == pytest.approx(rms, rel=0.03)
