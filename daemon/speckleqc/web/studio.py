"""Pictures, drawn one at a time in a process of low priority, as Matplotlib would hold the daemon's GIL."""

import os
import subprocess
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from speckleqc.errors import Refused, SpeckleError

MAX_WAITING = 32
MAX_CACHE_BYTES = 8_000_000
NICENESS = 10
DRAW_S = 120  # at that priority, beside an inspection that takes every core


class Studio:
    """Safe to use from any thread. The process starts at the first picture."""

    def __init__(self) -> None:
        self._cache: dict[Hashable, bytes] = {}
        self._seats = threading.Semaphore(MAX_WAITING)
        self._drawing = threading.Lock()
        self._painter: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._closed = False

    def draw(self, key: Hashable, name: str, *arguments: object) -> bytes:
        """Call a function of `drawings`, unless the picture of this key is at hand. Raises SpeckleError."""
        if picture := self._cache.get(key):
            return picture
        if not self._seats.acquire(blocking=False):
            raise Refused("Too many pictures are being drawn. Try again in a moment.")
        try:
            with self._drawing:
                picture = self._cache[key] = self._cache.get(key) or self._ask(name, arguments)
                while sum(map(len, self._cache.values())) > MAX_CACHE_BYTES:
                    del self._cache[next(iter(self._cache))]
                return picture
        finally:
            self._seats.release()

    def close(self) -> None:
        self._closed = True
        if painter := self._painter:
            painter[0].kill()
        with self._drawing:
            self._dismiss()

    def _ask(self, name: str, arguments: tuple[object, ...]) -> bytes:
        if self._painter and self._painter[0].poll() is not None:
            self._dismiss()
        if self._closed:
            raise Refused("The station is stopping.")
        with suppress(EOFError, OSError):
            connection = self._painter[1] if self._painter else self._hire()
            connection.send((name, arguments))
            if connection.poll(DRAW_S):
                answer: bytes | SpeckleError = connection.recv()
                if isinstance(answer, SpeckleError):
                    raise answer
                return answer
        self._dismiss()
        raise Refused("The picture could not be drawn. Try again; if this repeats, see the station's log.")

    def _hire(self) -> Connection:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-m", "speckleqc.web.painter", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                cwd="/",
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)}
                | {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},
            )
        self._painter = process, ours
        os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + NICENESS)
        threading.Thread(target=process.wait, name="painter", daemon=True).start()  # reaps it once idle
        return ours

    def _dismiss(self) -> None:
        if self._painter:
            (process, connection), self._painter = self._painter, None
            process.kill()
            process.wait()
            connection.close()
