"""When a verdict counts as stale, and how figures are worded."""

import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.station import write_station

from speckleqc.records.status import Alarm
from speckleqc.settings.station import load_station
from speckleqc.web.captions import percent, readings
from speckleqc.web.watch import Watch

EVERY_15_S = {"type": "interval", "seconds": 15}


@pytest.mark.parametrize(
    ("settings", "age_s", "busy_s", "alarm", "cause"),
    [
        ({}, 59, 0, "broker", None),
        ({}, 61, 0, "broker", "No new part"),
        ({"trigger": EVERY_15_S}, 37, 0, "disk", None),
        ({"trigger": EVERY_15_S}, 38, 0, "disk", "No new part"),
        ({"trigger": EVERY_15_S, "web": {"stale_after_s": 600}}, 599, 0, "disk", None),
        ({}, 7, 6, "broker", "The next part is taking too long"),
        ({}, 0, 0, "stuck", "The station is stuck"),
    ],
)
def test_what_makes_a_verdict_stale(tmp_path, monkeypatch, settings, age_s, busy_s, alarm, cause):
    station = load_station(write_station(tmp_path, **settings))
    status = SimpleNamespace(ready=True, alarms=[Alarm(code=alarm, message="")])
    watch = Watch(station, SimpleNamespace(busy_s=busy_s), lambda: status)
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    watch.on_result(SimpleNamespace(verdict="PASS"))
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0 + age_s)
    assert watch.banner().stale_because == cause


@given(st.integers(1, 10**7), st.integers(0, 1000))
def test_a_yield_reads_100_percent_only_with_no_reject(passes, rejects):
    assert (percent(passes / (passes + rejects)) == "100%") == (rejects == 0)


def test_the_measured_class_does_not_stand_among_the_limits():
    result = SimpleNamespace(displacement=None, roughness=SimpleNamespace(roughness_class=3, ra_um=12.47))
    part = SimpleNamespace(result=result, recipe={"roughness": {"limits": {"max_ra_um": 6.3}}})
    assert readings(part) == [("Roughness Ra (class 3)", "12.5 µm", "max 6.3 µm")]
