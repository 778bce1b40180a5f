"""When a verdict counts as stale, and how figures are worded."""

import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.figures import result_of
from support.station import write_station

from speckleqc.records.reasons import Reason
from speckleqc.records.result import Roughness
from speckleqc.records.status import Alarm
from speckleqc.settings.station import load_station
from speckleqc.web.captions import percent, readings
from speckleqc.web.parts import ShownPart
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


def test_a_result_of_the_first_release_leads_with_what_broke_its_limit():
    grade = Roughness(roughness_class=3, ra_um=12.5, interval_um=(10, 15), probabilities=None)
    over = Reason(code="displacement_limit", message="", zone="seam", value=0.0765, limit=0.06, unit="mm")
    recipe = {"roughness": {"limits": {"max_ra_um": 16}}}
    shown = readings(ShownPart(result_of(roughness=grade, reasons=[over]), {}, recipe))
    assert [(each.figure.name, each.figure.text, each.note, each.state) for each in shown] == [
        ("seam.max", "0.0765 mm", "max 0.06 mm", "FAIL"),
        ("ra", "12.5 µm", "max 16 µm", ""),
        ("roughness_class", "3", "", ""),
    ]
