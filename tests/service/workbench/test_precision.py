"""The map of the precision to expect, against what the tracker then measures."""

import numpy as np
import pytest

from speckleqc.service.doctor.precision import expected_noise_px
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface
from speckleqc.tracker import Tracker


@pytest.mark.parametrize(("level", "grain_px", "cell_px"), [(0.22, 3.5, 50), (0.03, 3.5, 32), (0.22, 7, 50)])
def test_it_is_near_the_true_scatter(level, grain_px, cell_px):
    rng = np.random.default_rng(1)
    light = Surface(rng, (500, 500), grain_px).light()
    first, second = (Sensor(level).expose(rng, light) for _ in range(2))
    field = Tracker(first, cell_px).measure(second)
    ratio = np.median(expected_noise_px(first, second, cell_px)) / np.nanstd([field.dx, field.dy])
    assert 0.6 < ratio < 1.6, ratio


def test_noise_alone_promises_nothing():
    first, second = np.random.default_rng(1).integers(90, 110, (2, 200, 300), np.uint8)
    assert np.isinf(expected_noise_px(first, second, 50)).all()
    assert expected_noise_px(first, second, 250).size == 0
