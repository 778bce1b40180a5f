"""The program that a camera's process runs: it answers the daemon's requests with one driver."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from speckleqc.cameras.base import Edge
from speckleqc.cameras.driver import BadFrame, Driver
from speckleqc.cameras.flir.spinnaker import SpinnakerDriver
from speckleqc.cameras.microscope.uvc import UvcDriver
from speckleqc.cameras.process import DriverReply, SharedFrame
from speckleqc.cameras.video_file import VideoFileDriver
from speckleqc.child import parent
from speckleqc.errors import CameraError
from speckleqc.settings.cameras import LiveSettings, SpinnakerSettings

PR_SET_PDEATHSIG = 1


def driver_for(settings: LiveSettings, *, wired: bool) -> Driver:
    if isinstance(settings, SpinnakerSettings):
        return SpinnakerDriver(settings, wired=wired)
    is_file = os.access(settings.path, os.F_OK) and settings.path.is_file()
    return VideoFileDriver(settings) if is_file else UvcDriver(settings)


def serve(daemon: Connection, frame: SharedFrame) -> None:
    """Answer requests until the daemon hangs up, then release the device."""
    settings, wired = daemon.recv()
    driver = driver_for(settings, wired=wired)
    # The errors end here: a traceback that lived on would hold the camera, and the SDK could not be released.
    with suppress(EOFError, OSError):
        while True:
            daemon.send(answer(driver, frame, *daemon.recv()))
    driver.close()


def answer(driver: Driver, frame: SharedFrame, method: str, arguments: tuple[Any, ...]) -> DriverReply:
    reply = DriverReply()
    try:
        result = getattr(driver, method)(*arguments)
        if method == "grab":
            reply.layout, reply.began_s = frame.write(result), driver.began_s
        elif method == "edges":  # only the last one can have a frame
            reply.value = [Edge(edge.time_s, None) for edge in result]
            if result and result[-1].image is not None:
                reply.layout = frame.write(result[-1].image)
        else:
            reply.value = result
    except CameraError as error:
        reply.error, reply.fatal = str(error), not isinstance(error, BadFrame)
    except Exception as error:
        reply.error, reply.fatal = f"The camera's driver failed: {error!r}. Run speckleqc doctor.", True
    reply.counts, reply.alarms = dict(driver.counts), driver.alarms
    driver.counts.clear()
    return reply


def main() -> None:
    daemon = parent()
    daemon_pid, frame_fd = map(int, sys.argv[2:])
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # works even while the SDK hangs
    if os.getppid() == daemon_pid:
        serve(daemon, SharedFrame(frame_fd))


if __name__ == "__main__":
    main()
