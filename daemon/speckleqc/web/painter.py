"""The studio's process: it draws what it is asked, and ends when the daemon does or nobody looks."""

import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from speckleqc.errors import SpeckleError

IDLE_S = 300


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the daemon
    from speckleqc.web import drawings

    with Connection(int(sys.argv[1])) as daemon, suppress(EOFError, ConnectionError):
        while daemon.poll(IDLE_S):
            name, arguments = daemon.recv()
            try:
                daemon.send(getattr(drawings, name)(*arguments))
            except SpeckleError as error:
                daemon.send(error)


if __name__ == "__main__":
    main()
