"""Alarms and counters that any part of a station may set, for status, the page and systemd."""

import logging
import threading
from collections import Counter
from collections.abc import Callable

log = logging.getLogger(__name__)


class Health:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alarms: dict[str, str] = {}
        self._counters: Counter[str] = Counter()
        self.on_alarm_change: list[Callable[[], None]] = []  # each must return at once

    def alarm(self, code: str, message: str) -> None:
        """Raise an alarm, or reword one that stands."""
        with self._lock:
            if self._alarms.get(code) == message:
                return
            self._alarms[code] = message
        log.warning("Alarm %s: %s", code, message, extra={"ALARM": code})
        self._changed()

    def clear(self, code: str) -> None:
        with self._lock:
            if self._alarms.pop(code, None) is None:
                return
        log.info("Alarm %s is over", code, extra={"ALARM": code})
        self._changed()

    def count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counters[name] += amount

    def alarms(self) -> dict[str, str]:
        with self._lock:
            return dict(self._alarms)

    def counters(self) -> dict[str, int]:
        """Counts since the daemon started."""
        with self._lock:
            return dict(self._counters)

    def _changed(self) -> None:
        for listener in self.on_alarm_change:
            listener()
