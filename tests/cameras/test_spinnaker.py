import os
import subprocess
import sys

import numpy as np
import pytest
from support.fake_cameras import FakeFlir, environment
from support.live_cameras import eventually, scene, shows

from speckleqc.errors import CameraError

RELEASE = ["EndAcquisition", "DeInit", "Clear", "ReleaseInstance"]
OPTIONAL = [
    "UserSetSelector",
    "UserSetLoad",
    "AdcBitDepth",
    "SensorShutterMode",
    "GammaEnable",
    "SharpeningEnable",
    "ExposureMode",
]
CLOCK = ["TimestampLatch", "TimestampLatchValue"]
UNKNOWN_NODE = """
import PySpin
from speckleqc.cameras.flir.nodes import Nodes
camera = PySpin.System.GetInstance().GetCameras().GetByIndex(0)
camera.Init()
Nodes(PySpin, camera.GetNodeMap()).set_if_offered("BlackLevel", 0.0)
"""


def test_every_setting_is_written_again_after_a_power_cycle(flir, connect):
    region = {"x_px": 8, "y_px": 4, "width_px": 96, "height_px": 50}
    keys = {"exposure_us": 2200, "gain_db": 3, "pixel_format": "Mono16", "shutter": "global_reset"}
    camera = connect(flir, region=region, **keys)
    written = flir.state["nodes"]
    wanted = {"ExposureTime": 2200, "Gain": 3, "GammaEnable": False, "SensorShutterMode": "GlobalReset"}
    assert wanted.items() <= written.items()
    flir.unplug()
    eventually(lambda: not camera.ready)
    flir.plug()
    eventually(lambda: camera.ready)
    assert flir.state["nodes"] == written
    image = camera.grab()
    assert image.dtype == np.uint16
    assert np.array_equal(image >> 8, scene(0)[4:54, 8:104])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"region": {"width_px": 98, "height_px": 50}},
            "8 to 160 in steps of 4, not 98. Change region.width_px",
        ),
        ({"region": {"x_px": 80, "width_px": 96, "height_px": 50}}, "0 to 64 in steps of 4, not 80"),
        ({"gain_db": 40}, "0 to 27.05, not 40. Change gain_db"),
        ({"wired": True, "delay_s": 0.5}, "Change delay_s"),
        ({"wired": True, "debounce_us": 1e6}, "Change debounce_us"),
        ({"serial": "7"}, "No camera has the serial 7; attached: 01234567"),
    ],
)
def test_a_setting_that_the_camera_cannot_take_is_an_alarm(flir, connect, health, keys, words):
    camera = connect(flir, **keys)
    assert not camera.ready
    assert words in health.alarms()["speckle_camera"]
    eventually(lambda: "ReleaseInstance" in flir.state["calls"])


@pytest.mark.parametrize("node", ["Gain", "GammaEnable", "TriggerSelector", "Width"])
def test_a_setting_is_read_back_from_the_camera_and_not_from_the_cache(flir, connect, health, node):
    flir.set(stuck=[node])
    assert not connect(flir).ready
    assert f"did not keep {node}" in health.alarms()["speckle_camera"]


def test_among_several_cameras_only_the_named_one_is_opened(flir, connect, health):
    flir.set(serials=["111", "0222"])
    unnamed = connect(flir)
    assert "No serial is set; attached: 0222, 111" in health.alarms()["speckle_camera"]
    unnamed.close()
    assert "Init" not in flir.state["calls"]
    assert connect(flir, serial="0222").ready
    assert flir.state["serial"] == "0222"


def test_a_reopen_never_takes_another_camera(flir, connect, health):
    camera = connect(flir)
    flir.unplug()
    flir.set(serials=["999"], plugged=True)
    eventually(lambda: "No camera has the serial 01234567" in health.alarms().get("speckle_camera", ""))
    assert not camera.ready


def test_without_the_sdk_the_alarm_says_what_to_install(flir, connect, health, tmp_path, monkeypatch):
    (tmp_path / "PySpin.py").write_text("raise ModuleNotFoundError(name='PySpin')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CameraError, match=r"not installed.*--pyspin"):
        connect(flir).grab()


def test_a_wheel_for_another_python_is_not_called_missing(flir, connect, tmp_path, monkeypatch):
    (tmp_path / "PySpin").mkdir()
    (tmp_path / "PySpin/__init__.py").write_text("from . import _PySpin")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CameraError, match="must match the SDK's version and Python's"):
        connect(flir).grab()


def test_an_incomplete_frame_is_counted_and_released_but_never_given(flir, connect, health):
    camera = connect(flir)
    for number in range(1, 21):  # more than there are buffers
        flir.fail_next("incomplete")
        with pytest.raises(CameraError, match="incomplete"):
            camera.grab()
        flir.show(scene(number))
        assert shows(camera.grab(), number)
    assert health.counters() == {"speckle_frames_incomplete": 20}


@pytest.mark.parametrize("lacks", [[], OPTIONAL + CLOCK])
@pytest.mark.parametrize("fault", ["late", "lost"])
def test_a_missed_frame_is_never_given_to_the_next_part(flir, connect, health, fault, lacks):
    flir.set(lacks=lacks)
    camera = connect(flir)
    flir.show(scene(1))
    flir.fail_next(fault)
    with pytest.raises(CameraError, match="no frame"):
        camera.grab()
    flir.show(scene(2))
    assert shows(camera.grab(), 2)
    assert health.counters()["speckle_frames_lost"] == 1
    assert health.counters().get("speckle_frames_late", 0) == (fault == "late" and not lacks)


@pytest.mark.parametrize("lacks", [[], CLOCK])
def test_a_camera_that_lags_a_frame_from_the_start_gives_none(flir, connect, lacks):
    flir.set(lacks=lacks)
    flir.fail_next(*["late"] * 1000)
    camera = connect(flir)
    with pytest.raises(CameraError, match=r"no frame|lag behind"):
        camera.grab()


@pytest.mark.parametrize("state", [{"ignores_first_trigger": True}, {"lacks": CLOCK}])
def test_an_ignored_trigger_costs_one_part(flir, connect, health, state):
    flir.set(**state)
    camera = connect(flir)
    for number in (1, 2):
        flir.fail_next("ignored")
        with pytest.raises(CameraError, match="no frame"):
            camera.grab()
        flir.show(scene(number))
        assert shows(camera.grab(), number)
    assert health.counters() == {"speckle_frames_lost": 2}


@pytest.mark.parametrize(("line", "inverted"), [("Line1", False), ("Line2", True)])
def test_the_strobe_line_signals_the_exposure(flir, connect, line, inverted):
    assert connect(flir, wired=True, strobe_line=line, strobe_inverted=inverted).ready
    nodes = flir.state["nodes"]
    assert (nodes[f"LineSource {line}"], nodes[f"LineInverter {line}"]) == ("ExposureActive", inverted)


def test_the_fake_fails_a_driver_that_asks_for_a_node_unknown_to_it(tmp_path):
    flir = FakeFlir(tmp_path / "flir", scene(0))
    done = subprocess.run([sys.executable, "-c", UNKNOWN_NODE], env=os.environ | environment(flir))
    assert done.returncode == 1
    assert flir.state["violations"] == ["the fake has no node BlackLevel"]


def test_a_run_of_bad_frames_reopens_the_camera(flir, connect, health):
    camera = connect(flir)
    flir.fail_next(*["incomplete"] * 3)
    for _ in range(3):
        with pytest.raises(CameraError):
            camera.grab()
    eventually(lambda: camera.ready)
    assert health.counters()["speckle_reopens"] == 1


def test_an_invalid_handle_is_released_in_order_and_reopened(flir, connect):
    camera = connect(flir)
    flir.fail_next("invalid_handle")
    with pytest.raises(CameraError, match="-1002"):
        camera.grab()
    eventually(lambda: camera.ready)
    assert flir.state["calls"][3:8] == [*RELEASE, "GetInstance"]
    assert shows(camera.grab(), 0)


def test_closing_releases_in_order_and_leaves_the_trigger_off(flir, connect):
    camera = connect(flir)
    camera.grab()
    camera.close()
    assert flir.state["calls"][-4:] == RELEASE
    assert flir.state["nodes"]["TriggerMode"] == "Off"
