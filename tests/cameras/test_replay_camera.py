import shutil
from contextlib import closing

import pytest
from support.live_cameras import eventually, scene, shows
from support.station import write_images

from speckleqc.cameras.playback import ReplayCamera
from speckleqc.errors import CameraError


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "frames", [scene(number) for number in range(4)])[0].parent


@pytest.fixture
def camera(folder, health):
    with closing(ReplayCamera("speckle", folder, health)) as camera:
        yield camera


def test_a_renamed_folder_is_an_alarm_that_comes_and_goes_without_a_part(folder, camera, health):
    assert shows(camera.grab(), 0)
    moved = folder.rename(folder.with_name("moved"))
    eventually(health.alarms)
    assert f"Cannot list the folder {folder}" in health.alarms()["speckle_camera"]
    assert not camera.ready
    moved.rename(folder)
    eventually(lambda: camera.ready)
    assert health.alarms() == {}
    assert shows(camera.grab(), 1)


def test_an_emptied_folder_is_an_alarm_at_the_first_part(folder, camera, health):
    camera.grab()
    for path in folder.iterdir():
        path.unlink()
    with pytest.raises(CameraError):
        camera.grab()
    assert "holds no images" in health.alarms()["speckle_camera"]


def test_a_folder_that_is_absent_at_the_start_is_an_alarm(folder, health):
    shutil.rmtree(folder)
    with closing(ReplayCamera("microscope", folder, health)) as camera:
        assert (camera.ready, list(health.alarms())) == (False, ["microscope_camera"])


@pytest.mark.parametrize("cure", ["a good frame", "a repair"])
def test_three_damaged_files_in_a_row_are_an_alarm(folder, camera, health, cure):
    for name in ("1.png", "2.png", "3.png"):
        (folder / name).write_bytes(b"cut short")
    for _ in range(3):
        assert camera.ready
        with pytest.raises(CameraError, match="damaged"):
            camera.grab()
    assert "3.png is truncated" in health.alarms()["speckle_camera"]
    if cure == "a good frame":
        assert shows(camera.grab(), 3)
    else:
        shutil.copy(folder / "4.png", folder / "3.png")
    eventually(lambda: camera.ready)
    assert health.alarms() == {}
