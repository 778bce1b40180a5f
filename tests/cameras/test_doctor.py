import os
import time

import cv2
import numpy as np
import pytest
from support.broker import Broker
from support.fake_cameras import FakeFlir, FakeMicroscope, environment
from support.station import Daemon, part, speckleqc, write_station

from speckleqc.images import read_image
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.service.doctor import devices, host, picture
from speckleqc.synth.rough import rough_surface

SPINNAKER = {"speckle": {"type": "spinnaker"}}


def doctor(config, *fakes):
    variables = os.environ | environment(*fakes)
    return speckleqc("doctor", config, "--out", config.parent / "out", env=variables)


def levels(findings):
    return {finding.subject: finding.level for finding in findings}


def test_a_sound_station_has_no_fault_and_nothing_is_published(tmp_path):
    flir = FakeFlir(tmp_path / "flir", part().before)
    with Broker(tmp_path) as broker:
        listener = broker.listen()
        done = doctor(
            write_station(tmp_path, broker.port, cameras=SPINNAKER, trigger={"type": "hardware"}), flir
        )
        assert listener.raw("#") == []
    assert done.returncode == 0, done.stdout + done.stderr
    assert "BFS-U3-120S4M 01234567" in done.stdout
    assert np.array_equal(read_image(tmp_path / "out" / "speckle.png")[1:], part().before[1:])
    assert flir.state["calls"][-1] == "ReleaseInstance"
    assert not (tmp_path / "data").exists()


def test_a_trigger_line_that_the_station_could_not_set_up_fails(tmp_path):
    cameras = {"speckle": {"type": "spinnaker", "debounce_us": 1e6}}
    config = write_station(tmp_path, cameras=cameras, trigger={"type": "hardware"})
    lines = doctor(config, FakeFlir(tmp_path / "flir", part().before)).stdout.splitlines()
    assert any(line.startswith("FAIL") and "Change debounce_us" in line for line in lines)


def test_each_fault_is_named_with_its_cure(tmp_path):
    flir = FakeFlir(tmp_path / "flir", part().before)
    microscope = FakeMicroscope(tmp_path / "microscope", rough_surface(1, 3.0) // 40)
    flir.unplug()
    cameras = SPINNAKER | {"microscope": {"type": "uvc", "path": str(microscope.path)}}
    recipe = {"name": "both", "displacement": {"limits": {"max_px": 2}}, "roughness": {"judge": False}}
    done = doctor(write_station(tmp_path, cameras=cameras, recipe=recipe), flir, microscope)
    faults = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert done.returncode == 1, done.stderr
    for line, cure in zip(faults, ["Start it", "Use a USB 3 port", "Check the lamp"], strict=True):
        assert cure in line


def test_a_running_station_keeps_its_camera(tmp_path):
    flir = FakeFlir(tmp_path / "flir", part().before)
    with Broker(tmp_path) as broker:
        listener = broker.listen()
        config = write_station(tmp_path, broker.port, cameras=SPINNAKER)
        with Daemon(config, environment(flir)) as daemon:
            listener.status(lambda status: status["ready"])
            listener.command("reference")
            assert listener.inspect()["verdict"] == "PASS"
            listener.inspect()  # by now the first part's frame is on disk
            calls = flir.state["calls"]
            done = doctor(config, flir)
            assert flir.state["calls"] == calls
            assert done.returncode == 0, done.stdout + done.stderr
            assert "Speckles are" in done.stdout

            flir.fail_next("slow")
            listener.send("inspect")
            listener.wait(lambda: not flir.state["faults"])
            assert daemon.stop() == 0  # in the middle of a capture
    assert flir.state["calls"][-4:] == ["EndAcquisition", "DeInit", "Clear", "ReleaseInstance"]
    assert flir.state["violations"] == []


@pytest.mark.parametrize("shift", [0, 8])
@pytest.mark.parametrize(("gain", "level"), [(0.02, "FAIL"), (1, "ok"), (6, "FAIL")])
def test_exposure_is_judged_alike_at_any_bit_depth(gain, level, shift):
    image = np.clip(part().before * float(gain), 0, 255).astype(np.uint8)
    if shift:  # 12 bits at the top of the word, as the camera gives them
        image = (image.astype(np.uint16) << shift) | ((image.astype(np.uint16) & 15) << 4)
    assert picture.judge_exposure("speckle", image).level == level


@pytest.mark.parametrize(("blur_px", "level"), [(0.3, "WARN"), (1.2, "ok"), (4, "FAIL")])
def test_speckle_must_be_coarser_than_a_pixel_and_finer_than_a_cell(blur_px, level):
    noise = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(400, 400)), None, blur_px)
    image = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    assert levels(picture.judge_speckle(image, 24))["speckle size"] == level


def test_speckle_drowned_in_room_light_fails():
    assert levels(picture.judge_speckle(part().before // 10 + 120, 50)) == {"speckle contrast": "FAIL"}


def test_a_defocused_surface_is_told_from_a_sharp_one():
    sharp = rough_surface(3, 3.0)
    assert set(levels(picture.judge_surface(sharp, SIMULATED_BUNDLE)).values()) == {"ok"}
    blurred = levels(picture.judge_surface(cv2.GaussianBlur(sharp, None, 4), SIMULATED_BUNDLE))
    assert blurred == {"microscope focus": "FAIL"}


def test_a_slow_link_little_usb_memory_and_a_busy_camera_are_found(tmp_path, monkeypatch):
    files = {"idVendor": "1e10", "busnum": "2", "devnum": "5", "speed": "480"}
    files = {f"sys/bus/usb/devices/2-1/{name}": text for name, text in files.items()}
    for name, text in (files | {"sys/module/usbcore/parameters/usbfs_memory_mb": "16"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(devices, "ROOT", tmp_path)
    texts = " ".join(finding.text for finding in devices.check_flir(tmp_path) if finding.level != "ok")
    assert all(words in texts for words in ("16 MB", "480 Mbit/s", "cannot open"))
    device = tmp_path / "dev/bus/usb/002/005"
    device.parent.mkdir(parents=True)
    (tmp_path / "proc").mkdir()
    (tmp_path / f"proc/{os.getpid()}").symlink_to("/proc/self")
    with device.open("w"):
        assert f"process {os.getpid()}" in devices.flir_user()
    (tmp_path / "proc/1").mkdir()  # another user's, whose open files cannot be listed
    (tmp_path / "proc/1/comm").write_text("python\n")
    (tmp_path / "proc/1/cmdline").write_text("python\0other.py\0")
    assert devices.flir_user() is None
    (tmp_path / "proc/1/cmdline").write_text("python\0-m\0speckleqc.cameras.driver_main\0")
    assert devices.flir_user() == "python (process 1)"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root asks on behalf of another user")
def test_root_checks_permissions_as_the_owner_of_the_data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "device").touch(0o600)
    assert host.denied_user(tmp_path / "device", tmp_path / "data") is None
    os.chown(tmp_path / "data", 65534, 65534)
    assert host.denied_user(tmp_path / "device", tmp_path / "data") == "nobody"


def test_a_clock_behind_the_stored_results_fails(tmp_path):
    (tmp_path / "station.db").touch()
    assert host.check_clock(tmp_path).level != "FAIL"
    os.utime(tmp_path / "station.db", (time.time() + 86400,) * 2)
    assert host.check_clock(tmp_path).level == "FAIL"
