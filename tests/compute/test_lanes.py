"""Lanes give what numpy gives for the same eight numbers."""

import numba
import numpy as np
import pytest

from speckleqc.compute import lanes
from speckleqc.compute.lanes import load, store


@numba.njit
def every_operation(numbers, out):
    a, b = load(numbers, 1), load(numbers, 9)
    found = (
        (a + b) * 2 - 3 / (b + 1),
        a <= b,
        lanes.square_root(lanes.absolute(a - b)),
        lanes.larger(a, 100) + lanes.smaller(a, b),
        lanes.evens(a, b),
        lanes.odds(a, b),
        lanes.counted_from(-2) + lanes.broadcast(lanes.total(a)),
    )
    for row, values in enumerate(found):
        store(out, 8 * row, values)


@pytest.mark.parametrize("kind", [np.float32, np.uint8, np.uint16, bool])
def test_lanes_agree_with_numpy(kind):
    numbers = np.random.default_rng(1).integers(0, 2 if kind is bool else 60_000, 17).astype(kind)
    out = np.zeros((7, 8), np.float32)
    every_operation(numbers, out)
    a, b = numbers[1:].astype(float).reshape(2, 8)
    expected = [
        (a + b) * 2 - 3 / (b + 1),
        a <= b,
        np.sqrt(abs(a - b)),
        np.maximum(a, 100) + np.minimum(a, b),
        numbers[1::2],
        numbers[2::2],
        np.arange(-2, 6) + a.sum(),
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-6)


def test_a_read_past_the_end_is_caught_when_bounds_are_checked():
    last = numba.njit(boundscheck=True)(lambda numbers, at: lanes.total(load(numbers, at)))
    assert last(np.ones(10, np.float32), 2) == 8
    with pytest.raises(IndexError):
        last(np.ones(10, np.float32), 3)
