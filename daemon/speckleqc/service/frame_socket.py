"""Frames of a running station's cameras, for `speckleqc capture`, through a socket in the data folder."""

import io
import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speckleqc.cameras.base import Camera
from speckleqc.errors import CameraError
from speckleqc.images import Image
from speckleqc.settings.station import Station
from speckleqc.worker import Worker

if TYPE_CHECKING:  # `capture` starts sooner without the measuring code
    from speckleqc.pipeline.conveyor import Conveyor

NAME = "frames.socket"
IDLE_AFTER_S = 5  # with no trigger; only then is a camera asked for a frame that no part needs
POLL_S = 0.02

log = logging.getLogger(__name__)


class FrameServer(Worker):
    """The socket's permissions are those of the daemon's files, so only its user and root can connect."""

    def __init__(self, station: Station, cameras: Mapping[str, Camera], conveyor: "Conveyor") -> None:
        super().__init__("frames")
        self._station, self._cameras, self._conveyor = station, cameras, conveyor
        self._listener = socket.socket(socket.AF_UNIX)

    def run(self) -> None:
        try:
            with _address(self._station.data_dir) as address:
                address.unlink(missing_ok=True)
                self._listener.bind(str(address))
            self._listener.listen()
            while not self.stopping.is_set():
                client = Connection(self._listener.accept()[0].detach())
                threading.Thread(target=self._serve, args=(client,), name="capture", daemon=True).start()
        except OSError as error:  # a full disk must not stop the station
            if not self.stopping.is_set():
                log.warning("speckleqc capture cannot reach this station until it restarts: %s", error)
        self.stopping.wait()

    def stop(self) -> None:
        self.stopping.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.join()
        self._listener.close()
        with suppress(OSError):
            (self._station.data_dir / NAME).unlink()

    def _serve(self, client: Connection) -> None:
        with client, suppress(EOFError, OSError):
            while True:
                role, only_parts = json.loads(client.recv_bytes(1000))
                try:
                    image = self._next_frame(role, only_parts, client)
                except CameraError as error:
                    client.send_bytes(str(error).encode())
                    return
                np.save(content := io.BytesIO(), image)
                client.send_bytes(content.getbuffer())

    def _next_frame(self, role: str, only_parts: bool, client: Connection) -> Image:
        if role not in self._cameras:
            raise CameraError(f"The running station has no {role} camera. Reload it first.")
        only_parts |= role == "speckle" and self._station.trigger.type == "hardware"
        seen = self._conveyor.latest
        while not self.stopping.is_set():
            if (latest := self._conveyor.latest) and latest is not seen and role in latest.images:
                return latest.images[role]
            if not only_parts and time.monotonic() > self._conveyor.intake.last_trigger_s + IDLE_AFTER_S:
                return self._cameras[role].grab()
            if client.poll(POLL_S):  # it has hung up
                break
        raise EOFError


def station_frames(data_dir: Path, role: str, *, only_parts: bool) -> Iterator[Image]:
    """Frames without end. Raises CameraError."""
    try:
        with _address(data_dir) as address, Client(str(address)) as station:
            while True:
                station.send_bytes(json.dumps([role, only_parts]).encode())
                if not (answer := station.recv_bytes()).startswith(np.lib.format.MAGIC_PREFIX):
                    raise CameraError(answer.decode())
                yield np.load(io.BytesIO(answer))
    except PermissionError:
        raise CameraError("Only the station's user may take its frames. Run this with sudo.") from None
    except (EOFError, OSError):
        raise CameraError("The station is starting, reloading or stopping. Try again in a moment.") from None


@contextmanager
def _address(data_dir: Path) -> Iterator[Path]:
    """A socket's path may have only 107 bytes, so the folder is named by a handle."""
    with ExitStack() as exits:
        handle = os.open(data_dir, os.O_PATH)
        exits.callback(os.close, handle)
        yield Path(f"/proc/self/fd/{handle}/{NAME}")
