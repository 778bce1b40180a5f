"""What the pipeline relies on, from every type of camera.

SPECKLEQC_HARDWARE=station.yaml also runs it on that station's real cameras. Stop the service first.
"""

import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.live_cameras import scene, write_video
from support.station import write_images

from speckleqc.cameras.factory import open_camera
from speckleqc.settings.cameras import Cameras
from speckleqc.settings.station import load_station

KINDS = [
    *(("speckle", kind) for kind in ("replay", "simulated", "spinnaker", "hardware")),
    *(("microscope", kind) for kind in ("replay", "simulated", "uvc", "video", "hardware")),
]


def hardware(role):
    if "SPECKLEQC_HARDWARE" not in os.environ:
        pytest.skip("set SPECKLEQC_HARDWARE to a station file to test its real cameras")
    settings = getattr(load_station(Path(os.environ["SPECKLEQC_HARDWARE"])).cameras, role)
    return settings or pytest.skip(f"the station has no {role} camera")


@pytest.fixture(params=KINDS, ids="-".join)
def reopen(request, tmp_path, health):
    role, kind = request.param
    scenes, keys = [scene(number) for number in range(4)], {"type": kind}
    if kind == "replay":
        keys["path"] = write_images(tmp_path / "frames", scenes)[0].parent
    elif kind == "video":
        video = write_video(tmp_path / "surface.mkv", [np.dstack([each] * 3) for each in scenes])
        keys = {"type": "uvc", "path": video}
    elif kind == "uvc":
        keys["path"] = request.getfixturevalue("microscope").path
    elif kind == "spinnaker":
        request.getfixturevalue("flir")
    settings = hardware(role) if kind == "hardware" else getattr(Cameras.model_validate({role: keys}), role)
    return lambda: closing(open_camera(role, settings, health, wired=False))


def test_frames_are_grey_of_one_size_and_the_callers_to_keep(reopen, health):
    with reopen() as camera:
        first = camera.grab()
        kept = first.copy()
        later = [camera.grab() for _ in range(5)]
        assert health.alarms() == {}
    assert first.ndim == 2
    assert first.dtype in (np.uint8, np.uint16)
    assert {(image.shape, image.dtype) for image in later} == {(first.shape, first.dtype)}
    assert np.array_equal(first, kept)
    assert not np.array_equal(later[0], first)
    assert health.counters() == {}


def test_a_camera_can_be_closed_twice_and_opened_again(reopen):
    with reopen() as camera:
        shape = camera.grab().shape
        camera.close()
    with reopen() as camera:
        assert camera.grab().shape == shape
