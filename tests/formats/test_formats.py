"""What a release stored must open whole in every later one. Never regenerate a sample: add another."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.broker import Broker
from support.station import Daemon, write_images, write_station
from support.stored import Store
from support.threaded import Threaded

from speckleqc.displacement.overlap.network import OverlapModel
from speckleqc.images import read_image
from speckleqc.records.event import STATION
from speckleqc.roughness.model import RoughnessModel
from speckleqc.service.setup import load_setup
from speckleqc.store.edits.readings import Readings
from speckleqc.store.edits.users import Users
from speckleqc.store.history import History, Query
from speckleqc.store.recovery.backups import restore

SAMPLE = Path(__file__).with_name("version-1")
SECOND = Path(__file__).with_name("version-2")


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


def test_the_choice_references_requests_and_outboxes_of_version_1_hold(tmp_path):
    """Release 0.1.0 stored this with recipe 2 chosen, and with two results owed to a Sparkplug host."""
    shutil.copytree(SAMPLE / "two-recipes", tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "data/station.db")) as connection, connection:
        connection.execute("UPDATE requests SET time_s = ?", (time.time(),))
    published = json.loads((tmp_path / "results.json").read_text("utf-8"))
    history = History(tmp_path / "data")

    def check_history():
        assert all(holds(json.loads(history.result(then["id"]).to_json()), then) for then in published)
        (first,) = history.find_measured(Query(last_id=1), 1)
        assert (first.figures[0].name, first.values[0]) == ("max", published[0]["displacement"]["max_px"])
        assert (
            history.names(Query(last_id=1)) == ([], []) and history.find(Query(tags={"lot": "L1"}), 1) == []
        )
        assert [entry.id for entry in history.find(Query(part_id="시편-1"), 9)] == [1]

    check_history()
    assert history.events(None, None, (), 9) == []
    with Broker(tmp_path / "broker") as broker:
        scada = broker.listen()
        config = write_station(
            tmp_path,
            broker.port,
            frames=[read_image(SAMPLE / "good.png")],
            displacement={"cell_px": 25},
            other_recipes={2: "box.yaml"},
            sparkplug={"group": "plant", "primary_host": "scada"},
            storage={"max_age_days": 1e6},
        )
        with Threaded(config, scada) as line:
            status = scada.status()
            assert scada.command("inspect", part_id="used", request_id="once")["id"] == 2
            new = [scada.inspect(part_id=part_id) for part_id in ("used", "waiting")]
            scada.command("recipe", name="carton")
            new.append(scada.inspect())
            kinds = [event.kind for event in line.events("start", "restore", "recipe", "reference", "gap")]
    assert (status["backlog"], status["gaps"], kinds) == (
        {"json": 0, "sparkplug": 2},
        [],
        ["start", "recipe"],
    )
    assert [(result["id"], result["verdict"]) for result in new] == [(3, "PASS"), (4, "PASS"), (5, "PASS")]
    for now, then in zip([new[2], new[0]], published, strict=True):
        assert (now["recipe"], now["reference"]) == (then["recipe"], then["reference"])
    check_history()


@pytest.mark.parametrize("sample", ["data", "two-recipes/data"])
def test_a_backup_of_version_1_is_restored(tmp_path, sample):
    count = restore(SAMPLE / sample, tmp_path, STATION).results
    with Store(tmp_path) as store:
        assert (count, store.ledger.unfinished()) == (2, [])
        assert store.inspect().id > 3
    assert all(History(tmp_path).result(each).displacement for each in (1, 2))


def test_bundles_of_version_1_answer_as_they_did():
    grade = RoughnessModel.load(SAMPLE / "roughness").grade(read_image(SAMPLE / "surface.jpg"))
    assert (grade.roughness_class, grade.ra_um) == (2, pytest.approx(3.18, rel=0.03))
    speckle, one_cell = read_image(SAMPLE / "good.png"), np.array([[True, False], [False, False]])
    model = OverlapModel.load(SAMPLE / "overlap")
    assert [model.choose(speckle, np.roll(speckle, px, 1), 50, one_cell)[0] for px in (2, 22)] == [0, 0.5]


def test_check_names_what_a_roughness_model_of_version_1_cannot_notice(tmp_path, cli):
    cameras = {"microscope": {"type": "replay", "path": "frames"}}
    config = write_station(tmp_path, frames=[read_image(SAMPLE / "surface.jpg")], cameras=cameras)
    for model, warned in ((SAMPLE, True), (SECOND, False)):
        roughness = f"{{model: {model / 'roughness'}, limits: {{max_ra_um: 4}}}}"
        (tmp_path / "carton.yaml").write_text(f"name: carton\nroughness: {roughness}")
        assert ("cannot notice haze" in cli("check", config)) == warned


def test_a_data_folder_of_version_2_opens_whole(tmp_path, broker, scada):
    """Release 0.2.0 stored this with a carried reference, a lens, a tag and a stylus reading."""
    published = json.loads((SECOND / "published.json").read_text("utf-8"))
    write_images(tmp_path / "surfaces", [np.full((60, 80), 128, np.uint8)])
    paths = {"speckle": "frames", "microscope": "surfaces"}
    cameras = {role: {"type": "replay", "path": path} for role, path in paths.items()}
    frames, storage = [read_image(SECOND / "next.png")], {"max_age_days": 1e6}
    config = write_station(tmp_path, broker.port, frames=frames, cameras=cameras, storage=storage)
    shutil.copytree(SECOND, tmp_path, dirs_exist_ok=True)
    with Threaded(config, scada) as line:
        status, new, last = scada.status(), scada.inspect(), published["results"][-1]
    assert (status["alarms"], status["gaps"]) == ([], [])
    assert (new["id"], new["verdict"], new["tags"]) == (last["id"] + 1, "PASS", {"lot": "L1"})
    assert (new["recipe"], new["reference"]) == (last["recipe"], last["reference"])
    assert new["carried"]["carries"] >= last["carried"]["carries"] > 0
    for then in published["results"]:
        assert holds(json.loads(line.history.result(then["id"]).to_json()), then)
    events = [json.loads(event.to_json()) for event in line.events()]
    assert holds(events[: len(published["events"])], published["events"])
    assert [(each.part_id, each.ra_um) for each in Readings(line.data_dir).read()] == [("A-1", 3.1)]


def test_the_users_and_settings_of_version_2_hold(tmp_path):
    config = write_station(tmp_path, cameras={"speckle": {"type": "spinnaker"}})
    shutil.copytree(SECOND / "data", tmp_path / "data")
    setup = load_setup(config)
    assert setup.station.cameras.speckle.exposure_us == 7000
    assert "max_px: 5" in setup.versions(1).versions()[0].text
    assert [(user.name, user.role) for user in Users(tmp_path / "data").read().users.values()] == [
        ("eve", "engineer")
    ]


def test_a_bundle_of_version_2_answers_as_it_did():
    grade = RoughnessModel.load(SECOND / "roughness").grade(read_image(SAMPLE / "surface.jpg"))
    assert (grade.roughness_class, grade.ra_um) == (2, pytest.approx(3.18, rel=0.03))
