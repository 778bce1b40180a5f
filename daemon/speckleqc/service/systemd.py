"""Telling systemd how the daemon is doing, and logging to its journal."""

import logging
import os
import sys
import time

from speckleqc.errors import InputError

RELOAD_S = 300  # nothing feeds the watchdog in a reload, which may wait for hung cameras


class Supervisor:
    """Does nothing unless systemd started the daemon."""

    def __init__(self) -> None:
        self.watchdog_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._notify = None
        self._status = ""
        if "NOTIFY_SOCKET" in os.environ:
            try:
                from systemd.daemon import notify
            except ImportError:
                raise InputError(
                    "systemd started speckleqc, but systemd-python is missing. Run 'apt install gcc "
                    "pkg-config libsystemd-dev', then install speckleqc with its extra: speckleqc[systemd]."
                ) from None
            self._notify = notify

    def log_handler(self) -> logging.Handler:
        """Structured fields if standard error is the journal; plain lines otherwise."""
        stream = os.fstat(sys.stderr.fileno())
        if self._notify and os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
            from systemd.journal import JournalHandler

            handler: logging.Handler = JournalHandler(SYSLOG_IDENTIFIER="speckleqc")
        else:
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        return handler

    def ready(self) -> None:
        self._send("READY=1")
        self._allow(self.watchdog_s)

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        self._allow(RELOAD_S)

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def feed_watchdog(self) -> None:
        self._send("WATCHDOG=1")

    def status(self, line: str) -> None:
        if line != self._status:
            self._status = line
            self._send(f"STATUS={' '.join(line.split())}")  # a line break would start another field

    def _allow(self, silence_s: float) -> None:
        if self.watchdog_s:
            self._send(f"WATCHDOG_USEC={round(silence_s * 1e6)}")

    def _send(self, message: str) -> None:
        if self._notify:
            self._notify(message)
