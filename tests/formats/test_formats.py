"""What a release stored must open whole in every later one. Never regenerate a sample: add another."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.broker import Broker
from support.station import Daemon, write_station

from speckleqc.images import read_image
from speckleqc.inference.overlap import OverlapModel
from speckleqc.inference.roughness import RoughnessModel
from speckleqc.store.history import History, Query

SAMPLE = Path(__file__).with_name("version-1")


def holds(now, then):
    """Later releases may add keys, and must change none."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_a_data_folder_of_version_1_opens_whole(tmp_path):
    shutil.copytree(SAMPLE / "data", tmp_path / "data")
    published = json.loads((SAMPLE / "results.json").read_text("utf-8"))
    with Broker(tmp_path / "broker") as broker:
        scada, frames = broker.listen(), [read_image(SAMPLE / "good.png")]
        settings = {"displacement": {"cell_px": 25}, "storage": {"max_age_days": 1e6}}
        with Daemon(write_station(tmp_path, broker.port, frames=frames, **settings)):
            status, cut_short, new = scada.status(), scada.result(3), scada.inspect()
    assert (status["alarms"], status["gaps"]) == ([], [])
    assert (cut_short["part_id"], cut_short["reasons"][0]["code"]) == ("A-3", "interrupted")
    assert (new["id"], new["verdict"], new["reference"]) == (4, "PASS", published[0]["reference"])
    history = History(tmp_path / "data")
    assert history.counts(Query()) == {"PASS": 2, "FAIL": 1, "INVALID": 1}
    for then in published:
        result = history.result(then["id"])
        assert holds(json.loads(result.to_json()), then)
        assert [read_image(path).shape for path in history.images(result).values()] == [(100, 100)] * 2
        assert history.recipe(result.recipe.digest)["displacement"]["limits"] == {"max_px": 2}


def test_bundles_of_version_1_answer_as_they_did():
    grade = RoughnessModel.load(SAMPLE / "roughness").grade(read_image(SAMPLE / "surface.jpg"))
    assert (grade.roughness_class, grade.ra_um) == (2, pytest.approx(3.18, rel=0.03))
    speckle, one_cell = read_image(SAMPLE / "good.png"), np.array([[True, False], [False, False]])
    model = OverlapModel.load(SAMPLE / "overlap")
    assert [model.choose(speckle, np.roll(speckle, px, 1), 50, one_cell)[0] for px in (2, 22)] == [0, 0.5]
