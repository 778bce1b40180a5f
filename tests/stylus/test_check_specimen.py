"""The check specimen on a real station."""

import time
from unittest.mock import patch

import pytest
from support.broker import free_port
from support.microscope import JUDGING, microscope_station
from support.roughness import copy_bundle
from support.stored import Store
from support.threaded import Threaded
from support.visitor import Visitor, add_users

from speckleqc.cameras.playback import ReplayCamera
from speckleqc.clock import Moment
from speckleqc.errors import CameraError
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.records.event import STATION
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.rules.specimen_check import SpecimenCheck
from speckleqc.settings.cameras import SimulatedSettings
from speckleqc.store.history import Query
from speckleqc.synth.rough import rough_surface

CHECKED = JUDGING | {"check": {"ra_um": 3, "tolerance_um": 0.8, "every_hours": 8}}
SPECIMEN, GOOD, ROUGH = (rough_surface(seed, ra_um) for seed, ra_um in enumerate((3, 1.5, 12)))


@pytest.fixture
def line(tmp_path, broker, scada):
    """Its microscope sees whatever `line.view` is."""
    config = microscope_station(tmp_path, broker, [GOOD], CHECKED, web={"port": (port := free_port())})
    line = Threaded(config, scada)
    line.port = port
    with patch.object(ReplayCamera, "grab", lambda _: line.view.copy()), line:
        yield line


def check(line, image):
    line.view = image
    return line.scada.command("check", request_id="always the same")


def judged(line, image=GOOD):
    line.view = image
    result = line.scada.inspect()
    return " ".join([result["verdict"], *(reason["code"] for reason in result["reasons"])])


def test_a_check_holds_only_under_the_microscopes_settings_of_its_time(tmp_path):
    rules = Inspector(Recipe(name="r", roughness=CHECKED | {"model": SIMULATED_BUNDLE}))
    rules.warm_up(speckle=False, microscope=True)
    with Store(tmp_path) as store:
        checks = SpecimenCheck(store.database, store.health)
        for gain_db, holds in ((0, False), (0, True), (3, False)):
            checks.use_microscope(SimulatedSettings(type="simulated", gain_db=gain_db))
            assert (checks.doubt(rules) is None) == holds
            assert checks.judge(rules, SPECIMEN, STATION) is None


def test_roughness_passes_only_while_the_specimen_reads_right(line, cli):
    assert "No check holds" in line.alarm("check_specimen")
    assert judged(line) == "INVALID check_specimen"
    assert check(line, SPECIMEN)["ok"]
    assert (judged(line), judged(line, ROUGH)) == ("PASS", "FAIL roughness_limit")

    assert "must read 3 ± 0.8 µm" in check(line, GOOD)["error"]
    line.restart()
    assert judged(line) == judged(line, ROUGH) == "INVALID check_specimen"
    assert "-> FAIL" not in cli("replay", line.folder / "station.yaml")
    assert "too dark" in check(line, SPECIMEN // 10)["error"]

    add_users(line.folder, kim="operator")
    line.view, kim = SPECIMEN, Visitor(line.port, "kim")
    assert ">Check specimen<" in kim.get("/").text
    assert "reads right" in kim.act("check")
    with patch.object(ReplayCamera, "grab", side_effect=CameraError("No frame came.")):
        assert check(line, SPECIMEN)["error"] == "No frame came."
    line.restart()
    assert judged(line) == "PASS"
    assert [(each.details["passed"], each.user) for each in line.events("check")][-2:] == [
        (False, None),
        (True, "kim"),
    ]
    assert line.history.counts(Query()) == {"PASS": 2, "FAIL": 1, "INVALID": 3}


def test_a_check_lapses_with_time_and_does_not_hold_for_another_model(line):
    def hours_later(hours):
        later = Moment.now()._replace(uptime_s=time.clock_gettime(time.CLOCK_BOOTTIME) + 3600 * hours)
        return patch.object(Moment, "now", lambda: later)

    assert check(line, SPECIMEN)["ok"]
    with hours_later(7.5):
        line.alarm("check_due")
        assert judged(line) == "PASS"
    with hours_later(8.1):
        assert judged(line) == "INVALID check_specimen"
    line.edit("carton.yaml", roughness=CHECKED | {"model": str(copy_bundle(line.folder / "new", name="new"))})
    assert line.reload()
    assert judged(line) == "INVALID check_specimen"
    line.edit("carton.yaml", roughness=JUDGING)
    assert line.reload()
    assert "has no check specimen" in check(line, SPECIMEN)["error"]
