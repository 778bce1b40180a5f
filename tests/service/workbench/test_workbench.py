"""Set-up mode and saving, over HTTP to a real daemon."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.broker import wait_until
from support.fake_cameras import FakeFlir, environment
from support.page import served_line
from support.station import part, write_station
from support.visitor import Visitor, add_users, events

from speckleqc.cameras.adjustable import AdjustableCamera
from speckleqc.health import Health
from speckleqc.records.event import STATION
from speckleqc.service.setup import load_setup
from speckleqc.service.workbench import mode
from speckleqc.settings.cameras import SimulatedSettings


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    add_users(folder, eve="engineer", ed="engineer")
    cameras = {"speckle": {"type": "simulated", "size_px": 300}, "microscope": {"type": "simulated"}}
    displacement = {"reference": "per_part", "limits": {"max_px": 2}}
    recipe = {"name": "carton", "displacement": displacement, "roughness": {"limits": {"max_ra_um": 6.3}}}
    with served_line(folder, cameras=cameras, recipe=recipe) as line:
        assert [line.inspect(name)["verdict"] for name in ("A-1", "A-3")] == ["PASS", "FAIL"]
        yield line


@pytest.fixture
def eve(line):
    eve = Visitor(line.port, "eve")
    eve.ask("begin", {})
    yield eve
    eve.ask("end", {})


def draft(visitor, old, new):
    saved = visitor.ask("recipes/1")
    assert old in saved["text"]
    return {"text": saved["text"].replace(old, new), "stamp": saved["stamp"]}


def test_no_part_passes_in_setup(line, eve):
    line.scada.status(lambda status: not status["ready"])
    assert line.get("/healthz").status == 503
    assert [each["code"] for each in line.scada.inspect(part_id="A-1")["reasons"]] == ["setup"]
    assert "in set-up" in line.scada.command("reference", part_id="B-1")["error"]
    eve.ask("cameras/speckle/try", {"exposure_us": 200_000})
    assert "too bright" in eve.ask("cameras/speckle/quality")["findings"][0]["text"]
    assert "accepts" in eve.ask("cameras/microscope/quality")["findings"][-1]["text"]
    eve.ask("end", {})
    assert line.inspect("B-1")["verdict"] == "PASS"
    assert "not in set-up" in eve.ask("cameras/speckle/frame.jpg", status=409)["error"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_px: 2", "max_px: two", "Line 3: displacement.limits.max_px is 'two'"),
        ("max_px: 2", "max_mm: 2", "no scale"),
        ("max_px: 2", "", "limits is missing"),
        ("  reference:", f"  ignore: [{{image: {'x' * 300}}}]\n  reference:", "Check"),
        ("name: carton", "name: [", "not valid YAML"),
        ("  reference:", "  ignore: [{box_px: [0, 0, 300, 300]}]\n  reference:", "masks cover the whole"),
        ("  reference:", "  cell_px: 500\n  reference:", "too small for one cell"),
    ],
)
def test_an_invalid_recipe_changes_nothing(line, eve, old, new, cause):
    before = eve.ask("recipes/1"), events(line, "recipe", "reload")
    assert cause in eve.ask("recipes/1/save", draft(eve, old, new), status=400)["error"]
    assert (eve.ask("recipes/1"), events(line, "recipe", "reload")) == before


def test_of_two_who_save_at_once_one_is_told(line, eve):
    people, first = {"3": eve, "4": Visitor(line.port, "ed")}, eve.ask("recipes/1")["text"]
    drafts = {px: draft(each, "max_px: 2", f"max_px: {px}") for px, each in people.items()}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda px: people[px].post("/setup/recipes/1/save", drafts[px]), people))
    (won, winner), (lost, _) = sorted(zip(answers, people, strict=True), key=lambda pair: pair[0].status)
    assert (won.status, lost.status) == (200, 409)
    assert f"saved on the page by {events(line, 'recipe')[-1].user}" in lost.text
    saved = eve.ask("recipes/1")
    assert saved["text"] == drafts[winner]["text"]
    eve.ask("recipes/1/save", {"text": saved["versions"][-1]["text"], "stamp": saved["stamp"]})
    assert eve.ask("recipes/1")["text"] == first


def test_a_draft_is_tried_on_recent_parts(eve):
    review = eve.ask("recipes/1/review", draft(eve, "max_px: 2", "max_px: 0.001"))
    assert {"id": 1, "change": "PASS → FAIL"}.items() <= review["parts"][-1].items()
    assert "+    max_px: 0.001" in review["changes"]


def test_good_parts_give_limits_for_both_cameras(eve):
    empty = {"text": "name: carton  # kept\n"}
    assert "reference first" in eve.ask("recipes/1/good", empty, status=409)["error"]
    for step in ("reference", "good", "good"):
        eve.ask(f"recipes/1/{step}", empty)
    proposal = eve.ask("recipes/1/propose", empty)
    assert [row["key"] for row in proposal["limits"]] == ["max_px", "max_ra_um"]
    assert "# kept" in proposal["text"]
    assert "model" not in proposal["text"]
    assert eve.ask("recipes/1/discard", empty)["good_parts"] == 0


def test_a_reload_cannot_take_the_last_limit_away(line):
    path = line.daemon.config.with_name("carton.yaml")
    whole = path.read_text()
    path.write_text("name: carton")
    line.daemon.reload()
    wait_until(lambda: events(line, "reload_refused"))
    path.write_text(whole)


def test_only_an_engineer_lets_a_station_start_without_limits(tmp_path, cli):
    config = write_station(tmp_path, frames=[part().before], recipe={"name": "new"}, web={"port": 1})
    add_users(tmp_path, otto="operator")
    assert "limits is missing" in cli("run", config, status=2)
    add_users(tmp_path, eve="engineer")
    assert "judges no part" in cli("check", config)


def test_a_wired_camera_is_lent_to_setup_and_given_back(tmp_path):
    flir = FakeFlir(tmp_path / "flir", part().before)
    add_users(tmp_path, eve="engineer")
    station = {
        "cameras": {"speckle": {"type": "spinnaker"}},
        "trigger": {"type": "hardware", "max_wait_s": 30},
    }
    with served_line(tmp_path, environment(flir), displacement={}, **station) as line:
        eve, region = Visitor(line.port, "eve"), {"x_px": 16, "y_px": 16, "width_px": 256, "height_px": 240}
        eve.ask("begin", {})
        assert "exposure_us" in eve.ask("cameras/speckle/try", {"exposure_us": -1}, status=400)["error"]
        too_wide = {"region": region | {"width_px": 9000}}
        assert "width_px" in eve.ask("cameras/speckle/try", too_wide, status=409)["error"]
        eve.ask("cameras/speckle/try", {"exposure_us": "7000", "region": region})
        assert eve.get("/setup/cameras/speckle/frame.jpg").headers["X-Frame"].split()[1:3] == ["256", "240"]
        assert eve.ask("cameras/speckle/save", {})["needs_reference"]
        eve.ask("cameras/speckle/try", {"exposure_us": 9000})
        eve.ask("end", {})
        assert flir.state["nodes"]["ExposureTime"] == pytest.approx(7000, rel=0.01)
        flir.pulse()
        assert line.scada.result(1)["reasons"][0]["code"] == "no_reference"
        assert flir.state["violations"] == []
    config = line.daemon.config
    config.write_text(config.read_text().replace("type: spinnaker", "type: spinnaker\n    exposure_us: 100"))
    camera = load_setup(config).station.cameras.speckle
    assert (camera.exposure_us, camera.region.width_px) == (100, 256)


def test_setup_ends_when_left_alone(monkeypatch):
    health, settings = Health(), SimulatedSettings(type="simulated", size_px=100)
    camera = AdjustableCamera("speckle", settings, health, wired=False)
    setup = mode.SetupMode({"speckle": camera}, health, wired=False)
    setup.begin(STATION)
    camera.reopen(settings.model_copy(update={"gain_db": 6}), wired=False)
    setup.end_if_idle()
    assert setup.active
    later_s = time.monotonic() + mode.IDLE_S
    monkeypatch.setattr(time, "monotonic", lambda: later_s)
    setup.end_if_idle()
    assert (setup.active, health.alarms(), camera.settings) == (False, {}, settings)
