"""All the checks of one station, in order. A running station's cameras are left alone."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from speckleqc.cameras.base import Camera, camera_alarm
from speckleqc.cameras.factory import open_camera
from speckleqc.cameras.live import OPEN_S, LiveCamera
from speckleqc.errors import CameraError, InputError
from speckleqc.health import Health
from speckleqc.images import Image, read_image, size_text, write_image
from speckleqc.service.doctor import devices, host, picture
from speckleqc.service.doctor.broker import check_broker
from speckleqc.service.doctor.finding import Finding
from speckleqc.service.setup import Setup
from speckleqc.settings.cameras import AnySettings, SpinnakerSettings, UvcSettings
from speckleqc.store.edits.held_controls import with_held_controls
from speckleqc.store.evidence import newest_frame_path
from speckleqc.store.folder import in_use, owning

STOP_FIRST = "For a new frame, run 'systemctl stop speckleqc' first."


def examine(setup: Setup, out: Path) -> Iterator[Finding]:
    """Test frames are saved in the folder `out`."""
    station, data_dir = setup.station, setup.station.data_dir
    try:
        running = in_use(data_dir)
    except OSError as error:
        raise InputError(f"Cannot look into {data_dir}: {error.strerror}. Run doctor with sudo.") from None
    yield from (Finding("WARN", "recipe", why) for why in setup.unfinished.values())
    yield from (Finding("WARN", "recipe", why) for why in map(setup.model_warning, setup.recipes) if why)
    yield from host.check_disk(station)
    yield host.check_clock(data_dir)
    yield from check_broker(station, running=running)
    if isinstance(station.cameras.speckle, SpinnakerSettings):
        yield from devices.check_flir(data_dir)
    if isinstance(station.cameras.microscope, UvcSettings):
        yield from devices.check_microscope(station.cameras.microscope.path, data_dir)
    roles = [role for role, settings in station.cameras if settings]
    with ExitStack() as held:  # both cameras together, as starting Spinnaker can disturb the microscope
        if not running and data_dir.is_dir():
            held.enter_context(owning(data_dir))  # so that no daemon starts on the cameras meanwhile
        for role in roles:
            try:
                image, finding = _kept_frame(role, data_dir) if running else _new_frame(role, setup, held)
            except (CameraError, InputError) as error:
                image, finding = None, Finding("FAIL", role, str(error))
            yield finding
            if image is not None:
                yield _save(role, image, out / f"{role}.png")
                yield from picture.judge_frame(role, image, setup.recipes[1])


def _kept_frame(role: str, data_dir: Path) -> tuple[Image | None, Finding]:
    if (newest := newest_frame_path(data_dir, role)) is None:
        return None, Finding("WARN", role, f"The station is running, and has kept no frame yet. {STOP_FIRST}")
    image = read_image(newest)
    taken = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(newest.stat().st_mtime))
    return image, Finding(
        "ok", role, f"The station is running, so its frame of {taken} is judged. {STOP_FIRST}"
    )


@contextmanager
def opened_camera(role: str, settings: AnySettings, data_dir: Path) -> Iterator[Camera]:
    """A camera of a station that is not running, triggered by software."""
    _leave_busy_flir_alone(settings)
    with closing(open_camera(role, with_held_controls(settings, data_dir), Health(), wired=False)) as camera:
        if isinstance(camera, LiveCamera):
            camera.wait_ready(OPEN_S)
        yield camera


def _leave_busy_flir_alone(settings: AnySettings) -> None:
    if isinstance(settings, SpinnakerSettings) and (program := devices.flir_user()):
        raise CameraError(f"{program} has a FLIR camera open, so it was left alone. Stop that program.")


def _new_frame(role: str, setup: Setup, held: ExitStack) -> tuple[Image, Finding]:
    """A wired camera is first opened as the station would, then triggered by software: no pulse is needed."""
    settings = getattr(setup.station.cameras, role)
    line_doubt = (
        _line_doubt(settings) if role == "speckle" and setup.station.trigger.type == "hardware" else ""
    )
    with ExitStack() as attempt:  # a camera that failed is closed at once, or it would keep trying
        camera = attempt.enter_context(opened_camera(role, settings, setup.station.data_dir))
        started_s = time.monotonic()
        image = camera.grab()
        took_ms = 1000 * (time.monotonic() - started_s)
        held.enter_context(attempt.pop_all())
    if isinstance(camera, LiveCamera) and camera.opened:
        text = f"{camera.opened.description}. A capture took {took_ms:.0f} ms."
        doubt = line_doubt or camera.opened.doubt
        return image, Finding("WARN" if doubt else "ok", role, f"{text} {doubt}")
    return image, Finding("ok", role, f"A {settings.type} camera, not a real one, gave {size_text(image)}.")


def _line_doubt(settings: SpinnakerSettings) -> str:
    """Raises CameraError if the camera refuses the settings of its trigger line."""
    _leave_busy_flir_alone(settings)
    health = Health()
    with closing(LiveCamera("speckle", settings, health, wired=True)) as camera:
        camera.wait_ready(OPEN_S)
        if not camera.opened:
            raise CameraError(
                health.alarms().get(camera_alarm("speckle"), "The camera hangs as it opens. Replug it.")
            )
        return camera.opened.doubt


def _save(role: str, image: Image, path: Path) -> Finding:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_image(path, image)
    except OSError as error:
        return Finding("WARN", f"{role} frame", f"Cannot save {path}: {error.strerror}. Give another --out.")
    return Finding("ok", f"{role} frame", f"Saved as {path}.")
