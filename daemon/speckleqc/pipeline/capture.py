"""The first stage: a job gets its frames, or the reason why not."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from speckleqc.cameras.base import Camera
from speckleqc.errors import CameraError
from speckleqc.pipeline.job import Job
from speckleqc.records.reasons import Reason
from speckleqc.settings.cameras import CameraSettings
from speckleqc.settings.station import Station


class Capture:
    def __init__(self, station: Station, cameras: Mapping[str, Camera]) -> None:
        self._station = station
        self._cameras = cameras
        self._second_camera = ThreadPoolExecutor(1, "microscope")

    def fill(self, job: Job) -> None:
        """Both cameras at once; a reference or a check needs only one."""
        roles = ["speckle" if job.reference_command else "microscope"] if job.order else list(self._cameras)
        roles = [role for role in roles if role not in job.frames and role not in job.faults]
        others = [self._second_camera.submit(self._grab, job, role) for role in roles[1:]]
        for role in roles[:1]:
            self._grab(job, role)
        for other in others:
            other.result()

    def close(self) -> None:
        self._second_camera.shutdown(wait=False)

    def _grab(self, job: Job, role: str) -> None:
        camera = self._cameras[role]
        settings: CameraSettings = getattr(self._station.cameras, role)
        due_s = job.triggered_s + settings.delay_s
        if (early_s := due_s - time.monotonic()) > 0:
            time.sleep(early_s)
        camera.present(job.reference_key, for_reference=job.reference_command is not None)
        try:
            if settings.source == "live":
                self._grab_in_time(job, role, camera, due_s)
            else:
                job.frames[role] = camera.grab()
        except CameraError as error:
            job.faults[role] = Reason(code="camera_fault", message=str(error))

    def _grab_in_time(self, job: Job, role: str, camera: Camera, due_s: float) -> None:
        """A late frame may show the next part, whether the wait was in the queue or in the driver."""
        allowed_s = self._station.trigger.max_wait_s
        if (late_s := time.monotonic() - due_s) <= allowed_s:
            image = camera.grab()
            if (late_s := camera.began_s - due_s) <= allowed_s:
                job.frames[role] = image
                return
        message = (
            f"The {role} camera could start only {late_s:.2f} s after its trigger, over the {allowed_s:g} s "
            "allowed. Slow the line, or raise trigger.max_wait_s if parts stay at rest for longer."
        )
        job.faults[role] = Reason(
            code="overrun", message=message, value=round(late_s, 3), limit=allowed_s, unit="s"
        )
