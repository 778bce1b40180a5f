"""What one check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "WARN", "FAIL"]  # FAIL: the station cannot work like this
    subject: str
    text: str  # with the cure, unless it is ok
