"""The microscope's driver on the kernel's virtual webcam, vivid. `make video-trial` runs this in QEMU."""

import subprocess
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.live_cameras import eventually

from speckleqc.cameras import live
from speckleqc.cameras.driver import BadFrame
from speckleqc.cameras.microscope.pixel_formats import DEEP_GREY_BITS, UNCOMPRESSED
from speckleqc.cameras.microscope.uvc import UvcDriver
from speckleqc.errors import CameraError
from speckleqc.images import luma
from speckleqc.settings.cameras import UvcSettings

DEVICE = Path("/dev/video0")
BLACK, WHITE = 5, 6  # vivid's test patterns
NO_TEXT = 2  # without its clock in the picture, vivid repeats one frame


def control(**values):
    settings = ",".join(f"{name}={value}" for name, value in values.items())
    subprocess.run(["v4l2-ctl", "-d", DEVICE, "-c", settings], check=True)


def reading(name):
    return int(subprocess.check_output(["v4l2-ctl", "-d", DEVICE, "-C", name]).split()[1])


def plug():
    subprocess.run(["modprobe", "vivid", "node_types=1", "num_inputs=1", "input_types=0"], check=True)


def remove():
    """The module can go only when nothing holds the device, so this also finds a leaked file or buffer."""
    eventually(lambda: subprocess.run(["rmmod", "vivid"], capture_output=True).returncode == 0)


@pytest.fixture(autouse=True)
def vivid(monkeypatch):
    monkeypatch.setattr(live, "OPEN_S", 120)  # an emulated processor takes long to start Python
    plug()
    yield
    remove()


def opened(**keys):
    driver = UvcDriver(UvcSettings(type="uvc", path=DEVICE, **keys))
    try:
        driver.open()
    except CameraError:
        driver.close()
        raise
    return closing(driver)


def below_the_text(image):
    return image[-40:]


@pytest.mark.parametrize("fourcc", [*UNCOMPRESSED, *DEEP_GREY_BITS])
def test_each_format_gives_the_pixels_that_opencv_gives(fourcc):
    capture = cv2.VideoCapture(str(DEVICE), cv2.CAP_V4L2)
    assert capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*fourcc))
    expected = luma(capture.read()[1])
    capture.release()
    with opened(fourcc=fourcc) as driver:
        image = driver.grab()
    assert (image.shape, image.dtype) == ((480, 640), np.uint8)
    difference = cv2.absdiff(below_the_text(image), below_the_text(expected))
    assert len(np.unique(below_the_text(image))) >= 8
    assert difference.max() == 0


def test_a_frame_shows_the_scene_after_the_trigger_however_long_the_queue_stood():
    with opened(fourcc="YUYV") as driver:
        for pause_s in (0, 0.1, 1):
            for pattern, level in ((BLACK, 0), (WHITE, 255)):
                time.sleep(pause_s)
                control(test_pattern=pattern)
                assert below_the_text(driver.grab()).mean() == pytest.approx(level, abs=2)


def test_a_frame_that_the_kernel_marks_as_damaged_is_never_given():
    with opened(fourcc="YUYV") as driver:
        read = driver._device.read

        def read_and_damage_the_next(timeout_s):
            data = read(timeout_s)
            control(inject_v4l2_buf_flag_error=1)
            return data

        driver._device.read = read_and_damage_the_next
        with pytest.raises(BadFrame, match="incomplete"):
            driver.grab()
        driver._device.read = read
        assert driver.grab().shape == (480, 640)
        assert driver.counts == {"incomplete": 1}


def test_automatic_gain_is_turned_off_and_a_change_is_noticed():
    assert reading("gain_automatic") == 1
    with opened(fourcc="YUYV") as driver:
        gain = reading("gain")
        time.sleep(2.5)  # vivid's automatic gain moves each second
        driver.grab()
        assert (reading("gain_automatic"), reading("gain")) == (0, gain)
        control(gain=(gain + 50) % 256)
        with pytest.raises(CameraError, match="gain has changed"):
            driver.grab()


def test_a_repeated_frame_is_a_frozen_device():
    with opened(fourcc="YUYV") as driver:
        control(osd_text_mode=NO_TEXT)
        with pytest.raises(CameraError, match="frozen"):
            driver.grab()


def test_a_device_that_another_program_streams_from_is_called_busy():
    with opened(fourcc="YUYV"), pytest.raises(CameraError, match="Close other programs"):
        opened()


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"fourcc": "MJPG"}, "no format MJPG"), ({"width_px": 100, "height_px": 100}, "not 100 x 100")],
)
def test_a_format_that_the_device_lacks_is_refused(keys, words):
    with pytest.raises(CameraError, match=words):
        opened(**keys)


@pytest.mark.parametrize("fault", ["inject_vidioc_reqbufs_error", "inject_vidioc_streamon_error"])
def test_a_stream_that_does_not_start_is_an_error(fault):
    control(**{fault: 1})
    with pytest.raises(CameraError, match="Cannot open"):
        opened()


def unplug_and_replug(wait_for_alarm):
    control(disconnect=1)
    wait_for_alarm()
    remove()
    plug()


def stall_and_resume(wait_for_alarm):
    control(percentage_of_dropped_buffers=100)
    wait_for_alarm()
    control(percentage_of_dropped_buffers=0)


def break_the_stream(wait_for_alarm):
    control(inject_fatal_streaming_error=1)
    wait_for_alarm()


@pytest.mark.parametrize("fault", [unplug_and_replug, stall_and_resume, break_the_stream])
def test_a_fault_is_an_alarm_and_the_camera_comes_back_with_its_settings(connect, health, fault):
    camera, alarms = connect(DEVICE, fourcc="YUYV", gain=77, timeout_s=3), []
    health.on_alarm_change.append(lambda: alarms.extend(health.alarms().values()))
    eventually(lambda: camera.ready)
    camera.grab()

    def wait_for_alarm():
        with pytest.raises(CameraError):
            camera.grab()
        eventually(lambda: alarms)

    fault(wait_for_alarm)
    assert "sends no frames" in alarms[0]
    eventually(lambda: camera.ready)
    assert camera.grab().shape == (480, 640)
    assert (health.alarms(), reading("gain")) == ({}, 77)
    assert health.counters()["microscope_reopens"] >= 1
