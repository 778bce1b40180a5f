"""The page under want: no history, and more pictures than it keeps or queues."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from support.station import write_station

from speckleqc.errors import Refused
from speckleqc.health import Health
from speckleqc.records.result import Result
from speckleqc.settings.station import WebSettings, load_station
from speckleqc.web import studio
from speckleqc.web.access.gate import Gate
from speckleqc.web.app import make_app
from speckleqc.web.parts import ShownPart
from speckleqc.web.views import Views
from speckleqc.web.watch import Watch

RESULT = Result(
    **{"id": 1, "time": "2027-01-04T09:30:00.120Z", "station": "line-1", "part_id": "A-1"},
    **{"source": "replay", "recipe": {"name": "r", "digest": "d"}, "verdict": "PASS", "reasons": []},
)


def photo(seed):
    image = np.random.default_rng(seed).integers(0, 255, (100, 100), np.uint8)
    return "part_picture", ShownPart(RESULT, {"speckle": image}, None), "speckle"


def test_the_verdict_is_shown_without_a_history(tmp_path):
    station = load_station(write_station(tmp_path))
    line = SimpleNamespace(latest=SimpleNamespace(result=RESULT, images={}), busy_s=0)
    watch = Watch(
        station,
        line,
        lambda: SimpleNamespace(ready=True, alarms=[], backlog={}, tags={}, recipe=RESULT.recipe),
    )
    watch.on_result(RESULT)
    gate = Gate(station.model_copy(update={"web": WebSettings()}), Health())
    client = make_app(station, [Views(watch, None, None), gate], None).test_client()
    live = client.get("/").text
    assert "banner PASS" in live
    assert "There is no history" in live
    assert client.get("/rejects").status_code == 503


def test_the_oldest_pictures_are_forgotten(monkeypatch):
    with closing(studio.Studio()) as drawing:
        first = drawing.draw("first", *photo(1))
        monkeypatch.setattr(studio, "MAX_CACHE_BYTES", 2.5 * len(first))
        drawing.draw("second", *photo(2))
        assert drawing.draw("first", *photo(3)) == first
        drawing.draw("third", *photo(4))
        assert drawing.draw("first", *photo(3)) != first


def test_a_full_queue_refuses_at_once(monkeypatch):
    monkeypatch.setattr(studio, "MAX_WAITING", 0)
    with pytest.raises(Refused, match="Too many"):
        studio.Studio().draw("first", *photo(1))
