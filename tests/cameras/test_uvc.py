import itertools
import os
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from support.live_cameras import eventually, scene, shows, write_video

from speckleqc.cameras import uvc
from speckleqc.errors import CameraError
from speckleqc.settings.cameras import UvcSettings

MANUAL = {"AUTO_EXPOSURE": 1, "AUTO_WB": 0, "AUTOFOCUS": 0}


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


def test_a_frame_that_ends_in_the_last_part_is_never_given(microscope, connect, health):
    camera = connect(microscope)
    microscope.show(scene(1))
    microscope.fail_next(*[None] * 5, "cut_short")
    with pytest.raises(CameraError, match="incomplete"):
        camera.grab()
    assert shows(camera.grab(), 1)
    assert health.counters() == {"microscope_frames_incomplete": 1}


@pytest.mark.parametrize(("usual_s", "late_s"), [(0, 0.6), (0.125, 0)])
def test_a_capture_is_late_by_what_it_takes_over_this_devices_usual(monkeypatch, usual_s, late_s):
    now_s, frame_s, numbers = [0.0], [usual_s], itertools.count()

    def read():
        now_s[0] += frame_s[0]
        return True, scene(next(numbers))

    capture = Mock(read=read, get=Mock(return_value=-1), set=Mock(return_value=False))
    monkeypatch.setattr(uvc.cv2, "VideoCapture", lambda *_: capture)
    monkeypatch.setattr(uvc, "time", Mock(monotonic=lambda: now_s[0]))
    driver = uvc.UvcDriver(UvcSettings(type="uvc", path=os.devnull))
    driver.open()
    asked_s, frame_s[0] = now_s[0], 0.1
    driver.grab()
    assert driver.began_s - asked_s == pytest.approx(late_s)


def test_controls_are_locked_and_come_back_after_a_power_cycle(microscope, connect):
    microscope.set(nodes={"FOCUS": 77})  # left there by another program
    camera = connect(microscope, exposure_us=8000, fourcc="mjpg", width_px=160, height_px=120)
    wanted = MANUAL | {"EXPOSURE": 80, "FOCUS": 77, "WB_TEMPERATURE": 4600, "GAIN": 0}
    assert microscope.state["nodes"] == wanted
    microscope.unplug()
    eventually(lambda: not camera.ready)
    microscope.plug()
    eventually(lambda: camera.ready)
    assert microscope.state["nodes"] == wanted


def test_a_device_without_focus_controls_works(microscope, connect):
    microscope.set(lacks=["AUTOFOCUS", "FOCUS"])
    camera = connect(microscope)
    assert shows(camera.grab(), 0)
    assert "no control to lock its focus" in camera.opened.doubt


@pytest.mark.parametrize(
    ("state", "keys", "words"),
    [
        ({"stuck": ["AUTO_EXPOSURE"]}, {}, "keeps its automatic exposure on"),
        ({}, {"white_balance_k": 9000}, "does not take white_balance_k 9000"),
        ({}, {"fourcc": "H264"}, "no format H264"),
        ({}, {"width_px": 640, "height_px": 480}, "sends 160 x 120 px, not 640 x 480"),
    ],
)
def test_a_setting_that_does_not_hold_is_an_alarm(microscope, connect, health, state, keys, words):
    microscope.set(**state)
    assert not connect(microscope, **keys).ready
    assert words in health.alarms()["microscope_camera"]
