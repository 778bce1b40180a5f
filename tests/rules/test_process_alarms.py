from contextlib import closing

import numpy as np
import pytest
from support.figures import figure, result_of, store_results

from speckleqc.health import Health
from speckleqc.records.event import STATION
from speckleqc.rules.process_alarms import Drift, RejectsInARow
from speckleqc.store.database import Database
from speckleqc.store.history import History
from speckleqc.trends.control_chart import BASELINE_PARTS, Chart

SKEWED = {
    "log-normal": lambda random, size: random.lognormal(0, 0.5, size),
    "largest of many": lambda random, size: random.gumbel(4, 1, size),
    "exponential": lambda random, size: random.exponential(1, size),
}


def drifting(values, limit):
    """Whether the chart shows a drift, after each part."""
    chart, blank, found = Chart("mm"), figure(None, limit=limit), []
    for value in values[values < limit][:BASELINE_PARTS]:
        chart.learn(value)
    limits = chart.limits(blank)
    for value in values[BASELINE_PARTS:].tolist():
        chart.watch(value, limits)
        found.append(chart.drift is not None)
    return np.array(found)


@pytest.mark.parametrize("draw", SKEWED.values(), ids=SKEWED)
def test_a_steady_line_is_quiet_and_a_ramp_is_seen_early(draw):
    random = np.random.default_rng(0)
    sample = draw(random, 100_000)
    mean, limit = sample.mean(), sample.mean() + 4 * sample.std()  # a Ppk of 1.33
    alarms = [np.diff(drifting(draw(random, 5000), limit) * 1, prepend=0).clip(0).sum() for _ in range(20)]
    assert np.mean(alarms) < 1
    rise = np.r_[np.zeros(100), np.linspace(0, limit - mean, 100)]
    for _ in range(20):
        seen = drifting(draw(random, 200) + rise, limit)
        assert seen.any() and mean + rise[BASELINE_PARTS + seen.argmax()] < 0.8 * limit


@pytest.fixture
def health():
    return Health()


@pytest.fixture
def database(tmp_path, health):
    with closing(Database(tmp_path, health)) as database:
        yield database


def feed(drift, count, value=0.3, brightness=80, recipe="carton"):
    for _ in range(count):
        drift.on_result(
            result_of(figure(value), figure(brightness, "brightness", None, "counts"), recipe=recipe)
        )


def test_one_wild_part_is_no_drift_but_a_dimming_laser_is(database, health):
    drift = Drift("carton", database, health)
    feed(drift, 40, value=35)  # rejects teach nothing
    feed(drift, BASELINE_PARTS)
    feed(drift, 1, value=35)
    feed(drift, 30, value=0.01)
    assert not health.alarms()
    feed(drift, 20, brightness=65)
    assert "brightness is falling from its baseline of 80 counts" in health.alarms()["drift"]
    feed(drift, 20)
    assert not health.alarms()


def test_a_baseline_outlasts_restarts_and_other_recipes_until_it_is_reset(database, health):
    feed(Drift("carton", database, health), 20)
    feed(Drift("carton", database, health), BASELINE_PARTS - 20)
    feed(Drift("carton", database, health), 20, value=0.7)
    drift = Drift("carton", database, health := Health())
    assert "max is rising" in health.alarms()["drift"]
    feed(drift, 60, value=0.7, recipe="box")
    assert not health.alarms()
    feed(drift, 200, value=0.7)
    assert "drift" in health.alarms()
    drift.reset("carton", STATION)
    feed(Drift("carton", database, health), 60, value=0.7)
    assert not health.alarms()


def test_rejects_in_a_row_are_counted_across_a_restart(tmp_path, database, health):
    store_results(database, [result_of(figure(min(n - 1, 1) * 2), result_id=n) for n in range(1, 10)])
    rejects = RejectsInARow(10, History(tmp_path), health)
    for value, alarms in ((2, []), (2, ["rejects_in_a_row"]), (2, ["rejects_in_a_row"]), (0, [])):
        rejects.on_result(result_of(figure(value)))
        assert list(health.alarms()) == alarms
