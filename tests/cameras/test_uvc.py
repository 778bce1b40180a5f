import itertools
import os
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from support.live_cameras import eventually, scene, shows, write_video

from speckleqc.cameras import live
from speckleqc.cameras.microscope import uvc
from speckleqc.cameras.microscope.v4l2 import Format
from speckleqc.errors import CameraError
from speckleqc.settings.cameras import UvcSettings

MANUAL = {"AUTO_EXPOSURE": 1, "AUTO_WB": 0, "AUTOFOCUS": 0, "AUTOGAIN": 0}


@pytest.fixture
def no_idle_checks(monkeypatch):
    """An idle check reads a frame, and would meet a fault that is meant for a capture."""
    monkeypatch.setattr(live, "IDLE_CHECK_S", 1000)


def test_the_real_capture_gives_the_luma_of_a_lossless_file_in_a_loop(tmp_path, connect):
    frames = [np.dstack([scene(number), scene(number + 10), scene(number + 20)]) for number in range(3)]
    camera = connect(write_video(tmp_path / "surface.mkv", frames))
    for frame in frames * 2:
        assert np.array_equal(camera.grab(), cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))


def test_a_file_that_repeats_a_frame_is_a_frozen_device(tmp_path, connect):
    camera = connect(write_video(tmp_path / "frozen.mkv", [np.dstack([scene(0)] * 3)] * 3))
    camera.grab()
    with pytest.raises(CameraError, match="frozen"):
        camera.grab()


def test_a_file_that_is_no_video_is_an_alarm(tmp_path, connect, health):
    (tmp_path / "notes.txt").write_text("no video")
    assert not connect(tmp_path / "notes.txt").ready
    assert "Cannot open" in health.alarms()["microscope_camera"]


def test_an_absent_path_never_opens_another_device(microscope, connect, health):
    assert not connect(microscope.folder / "usb-other-video-index0").ready
    assert "usb-other-video-index0 is absent" in health.alarms()["microscope_camera"]
    assert microscope.state["calls"] == []


def test_the_name_is_resolved_anew_at_each_open(microscope, connect):
    camera = connect(microscope)
    microscope.unplug()
    eventually(lambda: not camera.ready)
    microscope.path.symlink_to("/dev/zero")  # as when a replug gives it another number
    eventually(lambda: camera.ready)
    assert microscope.state["source"] == "/dev/zero"


@pytest.mark.usefixtures("no_idle_checks")
@pytest.mark.parametrize("fourcc", ["YUYV", "MJPG"])
def test_a_damaged_frame_costs_one_part(microscope, connect, health, fourcc):
    microscope.set(formats=[fourcc])
    camera = connect(microscope)
    for number, fault in enumerate(["lost_packet", "flagged", "empty"], 1):
        microscope.show(scene(number))
        microscope.fail_next(*[None] * 5, fault)
        with pytest.raises(CameraError, match="incomplete"):
            camera.grab()
        assert np.corrcoef(camera.grab().ravel(), scene(number).ravel())[0, 1] > 0.99
    assert health.counters() == {"microscope_frames_incomplete": 3}


@pytest.mark.usefixtures("no_idle_checks")
def test_damaged_frames_that_are_passed_over_cost_nothing(microscope, connect):
    microscope.fail_next(*["flagged"] * 8)  # as the stream starts
    camera = connect(microscope)
    microscope.fail_next(*["empty"] * 5)
    assert shows(camera.grab(), 0)


def test_a_stall_is_an_alarm_that_heals(microscope, connect, health):
    camera = connect(microscope)
    microscope.set(stalled=True)
    with pytest.raises(CameraError, match=r"sends no frames: none came within 0\.5 s"):
        camera.grab()
    assert list(health.alarms()) == ["microscope_camera"]
    microscope.set(stalled=False)
    eventually(lambda: camera.ready)
    assert shows(camera.grab(), 0)


@pytest.mark.usefixtures("no_idle_checks")
@pytest.mark.parametrize("change", [{"GAIN": 40}, {"AUTOGAIN": 1}])
def test_a_control_that_changes_gives_no_frame_until_it_is_set_again(microscope, connect, change):
    camera = connect(microscope)
    held = microscope.state["nodes"]
    microscope.set(nodes=held | change)
    with pytest.raises(CameraError, match="gain has changed"):
        camera.grab()
    eventually(lambda: camera.ready)
    assert microscope.state["nodes"] == held


def test_an_uncompressed_format_is_preferred(microscope, connect):
    microscope.set(formats=["MJPG", "YUYV"])
    assert "160 x 120 px, YUYV" in connect(microscope).opened.description


@pytest.mark.parametrize(("usual_s", "late_s"), [(0, 0.6), (0.125, 0)])
def test_a_capture_is_late_by_what_it_takes_over_this_devices_usual(monkeypatch, usual_s, late_s):
    now_s, frame_s, numbers = [0.0], [usual_s], itertools.count()

    def read(timeout_s):
        now_s[0] += frame_s[0]
        return scene(next(numbers)).tobytes()

    device = Mock(read=read, buffer_count=4, control=lambda _: None, set_control=lambda *_: False)
    device.set_format.return_value = Format("GREY", 160, 120, 160)
    monkeypatch.setattr(uvc, "VideoDevice", lambda _: device)
    monkeypatch.setattr(uvc, "time", Mock(monotonic=lambda: now_s[0]))
    driver = uvc.UvcDriver(UvcSettings(type="uvc", path=os.devnull))
    driver.open()
    asked_s, frame_s[0] = now_s[0], 0.1
    driver.grab()
    assert driver.began_s - asked_s == pytest.approx(late_s)


def test_controls_are_locked_and_come_back_after_a_power_cycle(microscope, connect):
    microscope.set(formats=["YUYV", "MJPG"], nodes={"FOCUS": 77})  # left there by another program
    camera = connect(microscope, exposure_us=8000, fourcc="mjpg", width_px=160, height_px=120)
    wanted = MANUAL | {"EXPOSURE": 80, "FOCUS": 77, "WB_TEMPERATURE": 4600, "GAIN": 0}
    wanted |= {"BRIGHTNESS": 0, "SHARPNESS": 2}
    assert microscope.state["nodes"] == wanted
    microscope.unplug()
    eventually(lambda: not camera.ready)
    microscope.plug()
    eventually(lambda: camera.ready)
    assert microscope.state["nodes"] == wanted


def test_a_value_left_by_an_automatic_control_is_held_as_the_device_rounds_it(microscope, connect):
    microscope.set(nodes={"WB_TEMPERATURE": 7000})  # beyond what can be set by hand
    camera = connect(microscope)
    assert shows(camera.grab(), 0)
    assert camera.opened.settings.white_balance_k == 6500


def test_a_device_without_focus_controls_works(microscope, connect):
    microscope.set(lacks=["AUTOFOCUS", "FOCUS"])
    camera = connect(microscope)
    assert shows(camera.grab(), 0)
    assert "no control to lock its focus" in camera.opened.doubt


@pytest.mark.parametrize(
    ("state", "keys", "words"),
    [
        ({"stuck": ["AUTO_EXPOSURE"]}, {}, "keeps its automatic exposure on"),
        ({"stuck": ["AUTOGAIN"]}, {}, "keeps its automatic gain on"),
        ({}, {"white_balance_k": 9000}, "does not take white_balance_k 9000"),
        ({}, {"fourcc": "H264"}, "no format H264"),
        ({}, {"width_px": 640, "height_px": 480}, "sends 160 x 120 px, not 640 x 480"),
    ],
)
def test_a_setting_that_does_not_hold_is_an_alarm(microscope, connect, health, state, keys, words):
    microscope.set(**state)
    assert not connect(microscope, **keys).ready
    assert words in health.alarms()["microscope_camera"]
