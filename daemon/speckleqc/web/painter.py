"""The studio's process: it draws what it is asked, and ends when the daemon does or nobody looks."""

import gc
from contextlib import suppress

from speckleqc.child import parent
from speckleqc.errors import SpeckleError

IDLE_S = 300


def main() -> None:
    daemon = parent()
    from speckleqc.web import drawings

    gc.freeze()  # so that the collections below are quick
    with daemon, suppress(EOFError, ConnectionError):
        while daemon.poll(IDLE_S):
            name, arguments = daemon.recv()
            try:
                daemon.send(getattr(drawings, name)(*arguments))
            except SpeckleError as error:
                daemon.send(error)
            gc.collect()  # a figure is a cycle, and Python would let dozens pile up


if __name__ == "__main__":
    main()
