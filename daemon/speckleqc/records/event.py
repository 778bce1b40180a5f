"""What happened at a station, other than a result, and who caused it."""

import getpass
import os
from contextlib import suppress
from typing import Literal

from pydantic import Field, JsonValue

from speckleqc.records import Record, Time

Interface = Literal["mqtt", "sparkplug", "modbus", "page", "signal", "command_line", "station"]
EventKind = Literal[
    "start",
    "stop",
    "reload",
    "reload_refused",
    "recipe",
    "reference",
    "tags",
    "baseline",
    "trigger",
    "decision",
    "stylus",
    "check",
    "setup",
    "camera",
    "login",
    "login_refused",
    "user",
    "resend",
    "restore",
    "alarm",
    "alarm_cleared",
    "gap",
]
# A fault raises these from any thread, and may raise them again and again.
FAULT_KINDS: tuple[EventKind, ...] = ("alarm", "alarm_cleared", "gap", "login_refused")


class Origin(Record):
    interface: Interface
    """Where the cause came from. 'station' means that the station acted by itself."""
    user: str | None = None
    """A user's name or a client's address, where the interface gives one."""


STATION = Origin(interface="station")


def command_line() -> Origin:
    """The person who ran this program, also through sudo."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return Origin(interface="command_line", user=os.environ.get("SUDO_USER") or getpass.getuser())
    return Origin(interface="command_line")


class Event(Origin):
    id: int = 0
    """Rises, but not by one. Drop an event whose id you have had."""
    time: Time
    kind: EventKind
    message: str
    details: dict[str, JsonValue] = Field(default_factory=dict)
