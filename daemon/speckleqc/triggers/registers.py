"""The registers of the PLC handshake. docs/plc.md has the map."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class PlcRequest(NamedTuple):
    """What the PLC writes. The trigger is last, so that it lands last however a driver splits a write."""

    part_high: int = 0
    part_low: int = 0
    recipe: int = 0
    take_reference: int = 0  # 1 takes one, 2 may replace one
    trigger: int = 0


class Answer(NamedTuple):
    """What the PLC reads."""

    ready: int = 0
    busy: int = 0
    acknowledge: int = 0
    result_valid: int = 0
    verdict: int = 0
    cause: int = 0
    result_id_high: int = 0
    result_id_low: int = 0
    part_high: int = 0
    part_low: int = 0
    recipe: int = 0
    overruns: int = 0
    heartbeat: int = 0


def figure_registers(values: Sequence[float | None]) -> list[int]:
    """32-bit floats with their high word first. What was not measured is NaN."""
    packed = struct.pack(f">{len(values)}f", *(math.nan if value is None else value for value in values))
    return list(struct.unpack(f">{2 * len(values)}H", packed))


class Verdict(IntEnum):
    NONE = 0
    PASS = 1
    FAIL = 2
    INVALID = 3
    REFERENCE_TAKEN = 4


class Cause(IntEnum):
    """Of an INVALID that the PLC can do something about."""

    NONE = 0
    OVERRUN = 1
    OUT_OF_STEP = 2
    REFUSED = 3
