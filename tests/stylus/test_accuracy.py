"""The running check, on errors that are drawn as the model describes them."""

import numpy as np
import pytest

from speckleqc.roughness.model import HALF_WIDTH
from speckleqc.stylus.accuracy import WINDOW, Accuracy, RaPair

INTERVAL_UM = (3 / 1.8, 3 * 1.8)


def alarmed_share(count, spread=1.0, factor=1.0, runs=2000):
    errors = np.random.default_rng(0).logistic(0, spread * np.log(1.8) / HALF_WIDTH, (runs, count))
    samples = (3 * factor * np.exp(errors)).tolist()
    return np.mean(
        [bool(Accuracy("", [RaPair(x, 3, INTERVAL_UM, False) for x in own]).trouble) for own in samples]
    )


@pytest.mark.parametrize("count", [5, 10, WINDOW])
def test_a_sound_model_seldom_raises_the_alarm(count):
    assert alarmed_share(count) < 0.006


@pytest.mark.parametrize("fault", [{"spread": 2}, {"factor": 1.6}, {"factor": 1 / 1.6}])
def test_a_doubled_error_or_a_bias_raises_it(fault):
    assert alarmed_share(WINDOW, **fault) > 0.85


def test_one_mistyped_reading_does_not():
    assert not Accuracy("", [RaPair(x, 3, INTERVAL_UM, False) for x in (2.5, 3.5, 2.8, 4, 300)]).trouble
