"""What holds for both kinds of live camera."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.live_cameras import eventually, scene, shows

from speckleqc.errors import CameraError


@pytest.fixture(params=["flir", "microscope"])
def device(request):
    return request.getfixturevalue(request.param)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_frame_is_taken_after_the_call_and_is_the_callers(device, connect):
    camera, images = connect(device), []
    for number in range(1, 6):
        device.show(scene(number))
        images.append(camera.grab())
    assert all(shows(image, number) for number, image in enumerate(images, 1))


@pytest.mark.parametrize(("fault", "words"), [("hang", "hung"), ("crash", "crashed"), ("unplug", "cable")])
def test_a_fault_costs_an_error_and_an_alarm_and_then_heals(device, connect, health, fault, words):
    camera, alarms = connect(device), []
    health.on_alarm_change.append(lambda: alarms.extend(health.alarms().values()))
    first_pid = device.state["pid"]
    device.fail_next(fault)
    with pytest.raises(CameraError, match=words):
        camera.grab()
    assert words in alarms[0]
    device.show(scene(1))
    device.plug()
    eventually(lambda: camera.ready)
    assert shows(camera.grab(), 1)
    assert health.alarms() == {}
    assert gone(first_pid)


def test_a_camera_that_is_absent_at_the_start_joins_later(device, connect, health):
    device.unplug()
    camera = connect(device)
    [alarm] = health.alarms().values()
    with pytest.raises(CameraError) as error:
        camera.grab()
    assert str(error.value) == alarm
    device.plug()
    eventually(lambda: camera.ready)
    assert shows(camera.grab(), 0)


def test_a_frozen_camera_is_an_error_but_a_black_or_saturated_scene_is_not(device, connect):
    camera = connect(device)
    for level in (0, 255):
        device.show(np.full_like(scene(0), level))
        assert all((camera.grab() == level).all() for _ in range(2))
    device.show(scene(1))
    camera.grab()
    device.freeze()
    with pytest.raises(CameraError, match="frozen"):
        camera.grab()
    device.freeze(False)
    eventually(lambda: camera.ready)
    assert shows(camera.grab(), 1)


def test_a_freeze_before_the_first_part_is_noticed(device, connect):
    camera = connect(device)
    device.freeze()
    device.show(scene(1))
    with pytest.raises(CameraError, match="frozen"):
        camera.grab()


def test_the_driver_leaves_signals_to_the_daemon(flir, connect, health):
    camera = connect(flir)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        os.kill(flir.state["pid"], number)
    assert shows(camera.grab(), 0)
    assert health.counters() == {}


def test_closing_during_a_capture_releases_the_sdk(flir, connect):
    camera = connect(flir, timeout_s=5)
    flir.fail_next("slow")
    closer = threading.Thread(target=lambda: (eventually(lambda: not flir.state["faults"]), camera.close()))
    closer.start()
    try:
        camera.grab()
    except CameraError as error:
        assert "closing" in str(error)
    closer.join()
    assert flir.state["calls"][-1] == "ReleaseInstance"


def test_reopening_leaks_no_file(flir, connect):
    before = set(Path("/proc/self/fd").iterdir())
    camera = connect(flir)
    flir.fail_next("crash")
    with pytest.raises(CameraError):
        camera.grab()
    eventually(lambda: camera.ready)
    camera.close()
    assert len(set(Path("/proc/self/fd").iterdir())) <= len(before)


DAEMON = """
import sys
from speckleqc.cameras.live import LiveCamera
from speckleqc.health import Health
from speckleqc.settings.cameras import SpinnakerSettings
camera = LiveCamera("speckle", SpinnakerSettings(type="spinnaker", timeout_s=10), Health())
print(camera.wait_ready(60), flush=True)
sys.stdin.read()
camera.grab()
"""


def test_a_hung_driver_dies_with_a_killed_daemon(flir):
    with subprocess.Popen(
        [sys.executable, "-c", DAEMON], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as daemon:
        assert daemon.stdout.readline() == b"True\n"
        flir.fail_next("hang")
        daemon.stdin.close()
        eventually(lambda: not flir.state["faults"])
        daemon.kill()
    eventually(lambda: gone(flir.state["pid"]))
