"""The microscope's controls that the station file leaves out."""

import shutil

import pytest
from support.broker import wait_until
from support.fake_cameras import FakeMicroscope, environment
from support.live_cameras import scene
from support.microscope import COLLECTING
from support.station import write_station
from support.threaded import Threaded

BY_HAND = {"EXPOSURE": 90, "GAIN": 12, "WB_TEMPERATURE": 5000, "FOCUS": 77, "BRIGHTNESS": -9, "SHARPNESS": 0}


@pytest.fixture
def microscope(tmp_path, monkeypatch):
    device = FakeMicroscope(tmp_path / "microscope", scene(0))
    device.set(nodes=BY_HAND)
    monkeypatch.syspath_prepend(device.modules)
    for name, value in environment(device).items():
        monkeypatch.setenv(name, value)
    return device


@pytest.fixture
def line(tmp_path, broker, scada, microscope):
    line = Threaded(
        write_station(tmp_path, broker.port, recipe={"name": "a", "roughness": COLLECTING}), scada
    )
    set_in_file(line, microscope)
    return line


def set_in_file(line, microscope, **keys):
    line.edit("station.yaml", cameras={"microscope": {"type": "uvc", "path": str(microscope.path), **keys}})


def cut_power(microscope):
    microscope.unplug()
    microscope.plug()


def controls(microscope):
    return {name: microscope.state["nodes"].get(name) for name in BY_HAND}


def after_power_cut(line, microscope):
    cut_power(microscope)
    with line:
        return controls(microscope)


def test_they_come_back_after_a_power_cut_also_for_a_capture_and_on_a_new_pc(line, microscope):
    microscope.unplug()
    with line:
        microscope.set(nodes=BY_HAND)
        microscope.plug()
        wait_until(lambda: line.events("camera"))
        line.scada.inspect()
    assert after_power_cut(line, microscope) == BY_HAND
    assert len(line.events("camera")) == 1
    cut_power(microscope)
    assert line.run("capture", "--out", line.folder / "frames") == 0
    assert controls(microscope) == BY_HAND

    assert line.run("backup", line.folder / "backup") == 0
    shutil.rmtree(line.data_dir)
    assert after_power_cut(line, microscope) != BY_HAND  # a trial run
    assert line.run("restore", line.folder / "backup") == 0
    assert after_power_cut(line, microscope) == BY_HAND


def test_they_change_only_on_purpose(line, microscope):
    with line:
        assert line.run("backup", line.folder / "backup") == 0
    set_in_file(line, microscope, focus=30)
    assert after_power_cut(line, microscope) == BY_HAND | {"FOCUS": 30}
    set_in_file(line, microscope, white_balance_k=9000)
    with line:
        assert "does not take white_balance_k 9000" in line.alarm("microscope_camera")
    set_in_file(line, microscope)
    assert line.run("restore", line.folder / "backup") == 0
    assert after_power_cut(line, microscope) == BY_HAND | {"FOCUS": 30}

    (line.data_dir / "settings/microscope.json").unlink()
    microscope.set(nodes=BY_HAND | {"GAIN": 3})
    with line:
        assert line.events("camera")[-1].details["settings"]["gain"] == 3
    assert after_power_cut(line, microscope) == BY_HAND | {"GAIN": 3}
