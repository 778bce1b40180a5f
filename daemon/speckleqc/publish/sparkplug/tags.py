"""The metrics of a station: their names, types and units, and their values for a result or a status."""

import json
import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from speckleqc.publish.sparkplug.wire import VALUE_FIELD, DataSet, DataType, Metric
from speckleqc.records import unix_s
from speckleqc.records.commands import Reply, ResendReply
from speckleqc.records.event import Event
from speckleqc.records.figure import Figure
from speckleqc.records.result import Displacement, Result
from speckleqc.records.status import StationStatus
from speckleqc.records.summary import summarise

Values = dict[str, Any]  # by metric name; None is null

BD_SEQ, REBIRTH = "bdSeq", "Node Control/Rebirth"
REPLY_COUNT, EVENT_TIME, READY = "Reply/Count", "Event/Time", "Status/Ready"
RESULT_ID, RESULT_TIME, VERDICT, PASSED = "Result/Id", "Result/Time", "Result/Verdict", "Result/Passed"
SET_TAGS, RESEND = "Command/Tags", "Command/Resend"
FIELD = "Displacement/Field"
FIGURES = "Figures/"  # and then a figure's name, a slash and one of FIGURE_KEYS
FIGURE_KEYS = {"Value": "value", "Unit": "unit", "Limit": "limit", "Min Limit": "min_limit", "Sigma": "sigma"}
GOOD, BAD = 192, 0


class Tag(NamedTuple):
    kind: DataType
    read: Callable[[Any], Any] | None  # takes its value from a record; None if that is not in the record
    unit: str | None = None


def _copied(kind: DataType, attribute: str, unit: str | None = None) -> Tag:
    return Tag(kind, attrgetter(attribute), unit)


def _as_json(attribute: str) -> Tag:
    return Tag(DataType.STRING, lambda record: json.dumps(getattr(record, attribute), ensure_ascii=False))


def _missing(reply: Reply) -> str | None:
    if not isinstance(reply, ResendReply):
        return None
    return " ".join(f"{run.first_id}..{run.last_id}" for run in reply.missing)


# The JSON command that each metric stands for, and the key that takes its text. A button has no text.
COMMANDS: dict[str, tuple[dict[str, Any], str | None]] = {
    "Command/Inspect": ({"command": "inspect"}, None),
    "Command/Inspect Part": ({"command": "inspect"}, "part_id"),
    "Command/Reference": ({"command": "reference"}, None),
    "Command/Reference Part": ({"command": "reference"}, "part_id"),
    "Command/Replace Reference": ({"command": "reference", "replace": True}, None),
    "Command/New Area": ({"command": "reference", "replace": True, "new_area": True}, None),
    "Command/Recipe": ({"command": "recipe"}, "name"),
    SET_TAGS: ({"command": "tags"}, "tags"),
    "Command/Reset Baseline": ({"command": "baseline"}, None),
    "Command/Check Specimen": ({"command": "check"}, None),
    RESEND: ({"command": "resend", "format": "sparkplug"}, "first_id"),
}
AT_REST: Values = {REBIRTH: False} | {name: "" if key else False for name, (_, key) in COMMANDS.items()}

_TIME = Tag(DataType.DATETIME, lambda record: round(unix_s(record.time) * 1000))
_REPLY = {
    REPLY_COUNT: Tag(DataType.INT64, None),
    "Reply/Ok": _copied(DataType.BOOLEAN, "ok"),
    "Reply/Error": Tag(DataType.STRING, lambda reply: reply.error or ""),
    "Reply/Result Id": _copied(DataType.INT64, "id"),
    "Reply/Queued": Tag(DataType.INT64, lambda reply: getattr(reply, "queued", None)),
    "Reply/Missing": Tag(DataType.STRING, _missing),
}
_EVENT = {
    "Event/Id": _copied(DataType.INT64, "id"),
    EVENT_TIME: _TIME,
    "Event/Kind": _copied(DataType.STRING, "kind"),
    "Event/Interface": _copied(DataType.STRING, "interface"),
    "Event/User": _copied(DataType.STRING, "user"),
    "Event/Message": _copied(DataType.STRING, "message"),
    "Event/Details": _as_json("details"),
}
_STATUS = {
    READY: _copied(DataType.BOOLEAN, "ready"),
    "Status/Recipe": _copied(DataType.STRING, "recipe.name"),
    "Status/Tags": _as_json("tags"),
    "Status/Alarm Count": Tag(DataType.INT64, lambda status: len(status.alarms)),
    "Status/Alarms": Tag(
        DataType.STRING, lambda status: "\n".join(f"{alarm.code}: {alarm.message}" for alarm in status.alarms)
    ),
    "Status/Pass Count": Tag(DataType.INT64, lambda status: status.counters.get("pass", 0)),
    "Status/Fail Count": Tag(DataType.INT64, lambda status: status.counters.get("fail", 0)),
    "Status/Invalid Count": Tag(DataType.INT64, lambda status: status.counters.get("invalid", 0)),
    "Properties/Version": Tag(DataType.STRING, lambda status: status.versions.get("speckleqc")),
}
_SUMMARY = {
    RESULT_ID: _copied(DataType.INT64, "id"),
    RESULT_TIME: _TIME,
    "Result/Part Id": _copied(DataType.STRING, "part_id"),
    "Result/Source": _copied(DataType.STRING, "source"),
    "Result/Recipe": _copied(DataType.STRING, "recipe"),
    VERDICT: _copied(DataType.STRING, "verdict"),
    PASSED: Tag(DataType.BOOLEAN, lambda summary: summary.verdict == "PASS"),
    "Result/Reasons": _copied(DataType.STRING, "reasons"),
    "Result/Tags": _as_json("tags"),
    "Displacement/Max": _copied(DataType.DOUBLE, "max_px", "px"),
    "Displacement/Max Strain": _copied(DataType.DOUBLE, "max_strain", "px/px"),
    "Displacement/Valid Share": _copied(DataType.DOUBLE, "valid_share", "1"),
    FIELD: Tag(DataType.DATASET, None, "px"),
    "Roughness/Ra": _copied(DataType.DOUBLE, "ra_um", "µm"),
    "Roughness/Class": _copied(DataType.INT64, "roughness_class"),
}
_TAGS = _REPLY | _EVENT | _STATUS | _SUMMARY
TYPES = (
    {BD_SEQ: DataType.INT64}
    | {name: DataType.STRING if value == "" else DataType.BOOLEAN for name, value in AT_REST.items()}
    | {name: tag.kind for name, tag in _TAGS.items()}
)
UNITS = {name: tag.unit for name, tag in _TAGS.items() if tag.unit}

_COLUMNS = ("x", "y", "dx", "dy", "sigma")
NO_FIELD: bytes = DataSet(
    num_of_columns=len(_COLUMNS), columns=_COLUMNS, types=[DataType.FLOAT] * len(_COLUMNS)
).SerializeToString()
# Text cannot match, as its quotes are escaped. Nor can a zone of such a name, whose outline is a nested list.
_UNUSED = re.compile(rb'"(?:(quality|status|overlap)":\[(?!\[)[^]]*]|strain":\{[^}]*})')
_NO_STRAIN = b'"strain":{"xx":[],"yy":[],"xy":[]}'
_ROW = np.dtype([("head", "S2"), ("elements", [("head", "S3"), ("value", "<f4")], len(_COLUMNS))])


def metric(
    name: str, value: Any, time_ms: int | None, *, birth: bool = False, unit: str | None = None
) -> Any:
    """It states its type even in data, as Eclipse Tahu's JavaScript decoder reads no value without it."""
    kind = TYPES.get(name) or (DataType.STRING if is_unit(name) else DataType.DOUBLE)
    made = Metric(name=name, timestamp=time_ms, datatype=kind)
    if isinstance(value, float) and not math.isfinite(value):
        value = None
    if value is None:
        made.is_null = True
    else:
        setattr(made, VALUE_FIELD[kind], value)
    measured = name.startswith(("Displacement/", "Roughness/")) or name.endswith("/Value")
    if birth or measured:
        made.properties.keys.append("Quality")
        quality = BAD if measured and value in (None, NO_FIELD) else GOOD
        made.properties.values.add(type=DataType.INT32, int_value=quality)
    if unit:
        made.properties.keys.append("engUnit")
        made.properties.values.add(type=DataType.STRING, string_value=unit)
    return made


def birth(values: Values, time_ms: int) -> list[bytes]:
    def unit(name: str) -> str | None:
        return None if is_unit(name) else UNITS.get(name) or values.get(f"{name.rpartition('/')[0]}/Unit")

    return [
        metric(name, value, time_ms, birth=True, unit=unit(name)).SerializeToString()
        for name, value in values.items()
    ]


def is_unit(name: str) -> bool:
    return name.endswith("/Unit")


def figure_values(figures: Sequence[Figure]) -> Values:
    return {
        f"{FIGURES}{figure.name}/{leaf}": getattr(figure, key)
        for figure in figures
        for leaf, key in FIGURE_KEYS.items()
    }


def data(values: Values, time_ms: int, *, historical: bool = False) -> list[bytes]:
    """Encoded metrics. A host stores historical ones, and they do not replace its live values."""
    stamp = Metric(timestamp=time_ms).SerializeToString()
    return [
        stamp.join((_timeless if name == FIELD else _recurring)(name, value, historical))
        for name, value in values.items()
    ]


def _timeless(name: str, value: Any, historical: bool) -> tuple[bytes, bytes]:
    """What comes before a metric's time on the wire, and what comes after."""
    made = metric(name, value, None)
    made.ClearField("name")
    if historical:
        made.is_historical = True
    return Metric(name=name).SerializeToString(), made.SerializeToString()


_recurring = lru_cache(5000)(_timeless)  # three in four metrics, such as limits, are the same for each part


def lean_result(text: bytes) -> Result:
    """A stored result without the per-cell lists that no metric holds. They are most of the time to parse."""
    lean = _UNUSED.sub(lambda found: b'"%s":[]' % found[1] if found[1] else _NO_STRAIN, text)
    return Result.model_validate_json(lean)


def result_values(result: Result, *, with_field: bool) -> Values:
    field = _data_set(result.displacement) if result.displacement and with_field else NO_FIELD
    return _read(_SUMMARY, summarise(result, {})) | {FIELD: field} | figure_values(result.figures)


def event_values(text: bytes) -> Values:
    return _read(_EVENT, Event.model_validate_json(text))


def status_values(status: StationStatus) -> Values:
    return _read(_STATUS, status)


def reply_values(reply: Reply, count: int) -> Values:
    """With the command metrics at rest again, which tells a host that its write is over."""
    return AT_REST | _read(_REPLY, reply) | {REPLY_COUNT: count}


def _read(tags: dict[str, Tag], record: object) -> Values:
    return {name: tag.read(record) if tag.read else None for name, tag in tags.items()}


def _data_set(field: Displacement) -> bytes:
    """A row for each valid cell, as a DataSet has no null.

    Every row has the same layout on the wire, so they are filled as one array, not as thousands of objects.
    """
    rows = np.frombuffer(bytearray(_grid_rows(tuple(field.x), tuple(field.y))), _ROW)
    vectors = np.array([field.dx, field.dy, field.sigma], np.float32)
    rows["elements"]["value"][:, 2:] = vectors.T
    return NO_FIELD + rows.compress(np.isfinite(vectors).all(axis=0)).tobytes()


@lru_cache(1)
def _grid_rows(x: tuple[float, ...], y: tuple[float, ...]) -> bytes:
    """With all but the vectors filled in."""
    rows = np.zeros(len(x) * len(y), _ROW)
    rows["head"] = bytes([0x22, _ROW.itemsize - 2])  # DataSet.rows, and its length
    rows["elements"]["head"] = b"\x0a\x05\x1d"  # Row.elements, its length, DataSetValue.float_value
    rows["elements"]["value"][:, :2] = np.reshape(np.meshgrid(x, y), (2, -1)).T
    return rows.tobytes()
