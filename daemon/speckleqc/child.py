"""A Python module in a process of its own, which answers requests and can be killed.

multiprocessing.Process would import the parent's main script again and start a tracking process beside it,
so only its Connection is used.
"""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

KILLED_WAIT_S = 5  # a process that is stuck in the kernel outlasts even a kill


class NoAnswer(Exception):
    """The process is gone. The text says what it did, such as "stopped"."""


class Child:
    """Raises OSError if it cannot start. The module calls `parent()` to get its end of the connection."""

    def __init__(
        self,
        module: str,
        *arguments: int,
        pass_fds: Sequence[int] = (),
        environment: Mapping[str, str] | None = None,
        own_session: bool = False,
    ) -> None:
        path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", module, *map(str, (theirs.fileno(), *arguments))],
                pass_fds=(theirs.fileno(), *pass_fds),
                stdin=subprocess.DEVNULL,
                stdout=2,  # a camera's SDK prints
                cwd="/",
                env={**os.environ, "PYTHONPATH": path, **(environment or {})},
                start_new_session=own_session,
            )
            self._socket = ours.dup()
            self.connection = Connection(ours.detach())

    def ask(self, request: object, timeout_s: float) -> Any:
        """Raises NoAnswer if the process ends or hangs."""
        try:
            self.connection.send(request)
            if self.connection.poll(timeout_s):
                return self.connection.recv()
        except (EOFError, OSError):
            status = self._wait(0.2) or 0
            raise NoAnswer(f"crashed ({signal.strsignal(-status)})" if status < 0 else "stopped") from None
        self.process.kill()
        raise NoAnswer(f"hung for {timeout_s:.0f} s and was killed")

    def hang_up(self) -> None:
        """End a request in progress, from any thread. The process sees the end of its connection."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self, grace_s: float = 0) -> None:
        """Kill the process unless it ends by itself within `grace_s`."""
        self.hang_up()
        if self._wait(grace_s) is None:
            self.process.kill()
            self._wait(KILLED_WAIT_S)
        self.connection.close()
        self._socket.close()

    def _wait(self, timeout_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(timeout_s)
        return None


def parent() -> Connection:
    """Call this first in the child. From then on signals are ignored, as the parent decides when it ends."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    return Connection(int(sys.argv[1]))
