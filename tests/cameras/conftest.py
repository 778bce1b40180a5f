import pytest
from support.fake_cameras import FakeFlir, FakeMicroscope, environment
from support.live_cameras import scene

from speckleqc.cameras.live import LiveCamera
from speckleqc.health import Health
from speckleqc.settings.cameras import SpinnakerSettings, UvcSettings


@pytest.fixture
def health():
    return Health()


@pytest.fixture
def attach(monkeypatch):
    """Put a fake in place for the camera processes that this test starts."""

    def attach(device):
        monkeypatch.syspath_prepend(device.modules)
        for name, value in environment(device).items():
            monkeypatch.setenv(name, value)
        return device

    return attach


@pytest.fixture
def flir(tmp_path, attach):
    device = attach(FakeFlir(tmp_path / "flir", scene(0)))
    yield device
    assert device.state["violations"] == []


@pytest.fixture
def microscope(tmp_path, attach):
    return attach(FakeMicroscope(tmp_path / "microscope", scene(0)))


@pytest.fixture
def connect(health):
    """Make a LiveCamera for a fake, or for a path, and wait for its first attempt to open."""
    cameras = []

    def connect(device, wired=False, **keys):
        if isinstance(device, FakeFlir):
            role, settings = "speckle", SpinnakerSettings(type="spinnaker", **{"timeout_s": 0.3} | keys)
        else:
            path = getattr(device, "path", device)
            role, settings = "microscope", UvcSettings(type="uvc", path=path, **{"timeout_s": 0.5} | keys)
        cameras.append(LiveCamera(role, settings, health, wired=wired))
        cameras[-1].wait_ready(60)
        return cameras[-1]

    yield connect
    for camera in cameras:
        camera.close()
