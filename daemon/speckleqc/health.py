"""Alarms, counters and events that any part of a station may set, for status, the page and systemd."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from pydantic import JsonValue

from speckleqc.records import time_text
from speckleqc.records.event import STATION, Event, EventKind, Origin

MAX_WAITING_EVENTS = 10_000
LOSS_ALARM_S = 3600

log = logging.getLogger(__name__)


class Health:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alarms: dict[str, str] = {}
        self._ends_s: dict[str, float] = {}  # of the alarms that end by themselves
        self._counters: Counter[str] = Counter()
        self.on_alarm_change: list[Callable[[], None]] = []  # each must return at once
        self.new_events: deque[Event] = deque(maxlen=MAX_WAITING_EVENTS)  # the event log takes them from here
        self.on_event: list[Callable[[Event], None]] = []

    def record(self, kind: EventKind, message: str, origin: Origin = STATION, **details: JsonValue) -> None:
        """Log an event, and have it stored and published. Never raises.

        Any kind but an alarm or a gap is written to disk before this returns, so call it outside a
        database transaction.
        """
        cause = ", ".join(filter(None, (origin.interface, origin.user and repr(origin.user))))
        level = logging.WARNING if kind in ("gap", "reload_refused") else logging.INFO
        log.log(level, "%s (%s)", message, cause, extra={"EVENT": kind})
        with self._lock:
            event = self._queue(kind, message, origin, details)
        self._announce(event)

    def alarm(self, code: str, message: str) -> None:
        """Raise an alarm, or reword an active one."""
        with self._lock:
            if self._alarms.get(code) == message:
                return
            new = code not in self._alarms
            self._alarms[code] = message
            event = self._queue("alarm", message, STATION, {"code": code}) if new else None
        log.warning("Alarm %s: %s", code, message, extra={"ALARM": code})
        if event:
            self._announce(event)
        self._changed()

    def alarm_of_loss(self, code: str, message: str) -> None:
        """Raise an alarm that no cure can end, as the harm is done. It clears after an hour."""
        self._ends_s[code] = time.monotonic() + LOSS_ALARM_S
        self.alarm(code, message)

    def end_old_alarms(self) -> None:
        for code, end_s in list(self._ends_s.items()):
            if time.monotonic() > end_s:
                self.clear(code)

    def clear(self, code: str) -> None:
        with self._lock:
            if self._alarms.pop(code, None) is None:
                return
            event = self._queue("alarm_cleared", f"Alarm {code} is over", STATION, {"code": code})
        log.info(event.message, extra={"ALARM": code})
        self._announce(event)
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

    def _queue(self, kind: EventKind, message: str, origin: Origin, details: dict[str, JsonValue]) -> Event:
        event = Event(
            time=time_text(time.time()), kind=kind, message=message, details=details, **dict(origin)
        )
        self.new_events.append(event)
        return event

    def _announce(self, event: Event) -> None:
        for listener in self.on_event:
            listener(event)

    def _changed(self) -> None:
        for listener in self.on_alarm_change:
            listener()
