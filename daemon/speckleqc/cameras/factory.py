"""From a station's settings to a camera."""

from speckleqc.cameras.base import Camera
from speckleqc.cameras.live import LiveCamera
from speckleqc.cameras.playback import ReplayCamera
from speckleqc.cameras.simulated import SimulatedMicroscope, SimulatedSpeckle
from speckleqc.health import Health
from speckleqc.settings.cameras import AnySettings, ReplaySettings, SimulatedSettings

OPEN_WAIT_S = 10


def open_camera(role: str, settings: AnySettings, health: Health, *, wired: bool) -> Camera:
    """A camera that is absent is returned all the same, and keeps trying."""
    if isinstance(settings, ReplaySettings):
        return ReplayCamera(role, settings.path, health)
    if isinstance(settings, SimulatedSettings):
        return SimulatedSpeckle(settings) if role == "speckle" else SimulatedMicroscope(settings)
    camera = LiveCamera(role, settings, health, wired=wired)
    camera.wait_ready(OPEN_WAIT_S)  # one at a time: starting Spinnaker can disturb other USB cameras
    return camera
