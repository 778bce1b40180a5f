"""The metrics of a station: their names, types and units, and their values for a result or a status."""

import json
import math
from collections.abc import Sequence
from typing import Any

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

REBIRTH = "Node Control/Rebirth"
FIELD = "Displacement/Field"
FIGURES = "Figures/"  # and then a figure's name, a slash and one of FIGURE_KEYS
FIGURE_KEYS = {"Value": "value", "Unit": "unit", "Limit": "limit", "Min Limit": "min_limit", "Sigma": "sigma"}
GOOD, BAD = 192, 0

TYPES = {
    "bdSeq": DataType.INT64,
    REBIRTH: DataType.BOOLEAN,
    "Command/Inspect": DataType.BOOLEAN,
    "Command/Inspect Part": DataType.STRING,
    "Command/Reference": DataType.BOOLEAN,
    "Command/Reference Part": DataType.STRING,
    "Command/Replace Reference": DataType.BOOLEAN,
    "Command/New Area": DataType.BOOLEAN,
    "Command/Recipe": DataType.STRING,
    "Command/Tags": DataType.STRING,
    "Command/Reset Baseline": DataType.BOOLEAN,
    "Command/Check Specimen": DataType.BOOLEAN,
    "Command/Resend": DataType.STRING,
    "Reply/Count": DataType.INT64,
    "Reply/Ok": DataType.BOOLEAN,
    "Reply/Error": DataType.STRING,
    "Reply/Result Id": DataType.INT64,
    "Reply/Queued": DataType.INT64,
    "Reply/Missing": DataType.STRING,
    "Event/Id": DataType.INT64,
    "Event/Time": DataType.DATETIME,
    "Event/Kind": DataType.STRING,
    "Event/Interface": DataType.STRING,
    "Event/User": DataType.STRING,
    "Event/Message": DataType.STRING,
    "Event/Details": DataType.STRING,
    "Status/Ready": DataType.BOOLEAN,
    "Status/Recipe": DataType.STRING,
    "Status/Tags": DataType.STRING,
    "Status/Alarm Count": DataType.INT64,
    "Status/Alarms": DataType.STRING,
    "Status/Pass Count": DataType.INT64,
    "Status/Fail Count": DataType.INT64,
    "Status/Invalid Count": DataType.INT64,
    "Properties/Version": DataType.STRING,
    "Result/Id": DataType.INT64,
    "Result/Time": DataType.DATETIME,
    "Result/Part Id": DataType.STRING,
    "Result/Source": DataType.STRING,
    "Result/Recipe": DataType.STRING,
    "Result/Verdict": DataType.STRING,
    "Result/Passed": DataType.BOOLEAN,
    "Result/Reasons": DataType.STRING,
    "Result/Tags": DataType.STRING,
    "Displacement/Max": DataType.DOUBLE,
    "Displacement/Max Strain": DataType.DOUBLE,
    "Displacement/Valid Share": DataType.DOUBLE,
    FIELD: DataType.DATASET,
    "Roughness/Ra": DataType.DOUBLE,
    "Roughness/Class": DataType.INT64,
}
UNITS = {
    "Displacement/Max": "px",
    "Displacement/Max Strain": "px/px",
    "Displacement/Valid Share": "1",
    FIELD: "px",
    "Roughness/Ra": "µm",
}
AT_REST: Values = {
    name: False if kind == DataType.BOOLEAN else ""
    for name, kind in TYPES.items()
    if name == REBIRTH or name.startswith("Command/")
}

_COLUMNS = ("x", "y", "dx", "dy", "sigma")
NO_FIELD: bytes = DataSet(
    num_of_columns=len(_COLUMNS), columns=_COLUMNS, types=[DataType.FLOAT] * len(_COLUMNS)
).SerializeToString()
_ROW = np.dtype([("head", "S2"), ("elements", [("head", "S3"), ("value", "<f4")], len(_COLUMNS))])


def metric(name: str, value: Any, time_ms: int, *, birth: bool = False, unit: str | None = None) -> Any:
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


def birth(values: Values, time_ms: int) -> list[Any]:
    def unit(name: str) -> str | None:
        return None if is_unit(name) else UNITS.get(name) or values.get(f"{name.rpartition('/')[0]}/Unit")

    return [metric(name, value, time_ms, birth=True, unit=unit(name)) for name, value in values.items()]


def is_unit(name: str) -> bool:
    return name.endswith("/Unit")


def figure_values(figures: Sequence[Figure]) -> Values:
    return {
        f"{FIGURES}{figure.name}/{leaf}": getattr(figure, key)
        for figure in figures
        for leaf, key in FIGURE_KEYS.items()
    }


def history(values: Values, time_ms: int) -> list[Any]:
    """Metrics that a host stores, and that do not replace its live values."""
    metrics = [metric(name, value, time_ms) for name, value in values.items()]
    for each in metrics:
        each.is_historical = True
    return metrics


def result_values(result: Result, *, with_field: bool) -> Values:
    summary = summarise(result, {})
    return {
        "Result/Id": summary.id,
        "Result/Time": round(unix_s(summary.time) * 1000),
        "Result/Part Id": summary.part_id,
        "Result/Source": summary.source,
        "Result/Recipe": summary.recipe,
        "Result/Verdict": summary.verdict,
        "Result/Passed": summary.verdict == "PASS",
        "Result/Reasons": summary.reasons,
        "Result/Tags": json.dumps(summary.tags, ensure_ascii=False),
        "Displacement/Max": summary.max_px,
        "Displacement/Max Strain": summary.max_strain,
        "Displacement/Valid Share": summary.valid_share,
        FIELD: _data_set(result.displacement) if result.displacement and with_field else NO_FIELD,
        "Roughness/Ra": summary.ra_um,
        "Roughness/Class": summary.roughness_class,
    } | figure_values(result.figures)


def event_values(text: bytes) -> Values:
    event = Event.model_validate_json(text)
    return {
        "Event/Id": event.id,
        "Event/Time": round(unix_s(event.time) * 1000),
        "Event/Kind": event.kind,
        "Event/Interface": event.interface,
        "Event/User": event.user,
        "Event/Message": event.message,
        "Event/Details": json.dumps(event.details, ensure_ascii=False),
    }


def status_values(status: StationStatus) -> Values:
    return {
        "Status/Ready": status.ready,
        "Status/Recipe": status.recipe.name,
        "Status/Tags": json.dumps(status.tags, ensure_ascii=False),
        "Status/Alarm Count": len(status.alarms),
        "Status/Alarms": "\n".join(f"{alarm.code}: {alarm.message}" for alarm in status.alarms),
        "Status/Pass Count": status.counters.get("pass", 0),
        "Status/Fail Count": status.counters.get("fail", 0),
        "Status/Invalid Count": status.counters.get("invalid", 0),
        "Properties/Version": status.versions.get("speckleqc"),
    }


def reply_values(reply: Reply, count: int) -> Values:
    """With the command metrics at rest again, which tells a host that its write is over."""
    answer: Values = {"Reply/Count": count, "Reply/Ok": reply.ok, "Reply/Error": reply.error or ""}
    answer |= {"Reply/Result Id": reply.id, "Reply/Queued": None, "Reply/Missing": None}
    if isinstance(reply, ResendReply):
        missing = " ".join(f"{run.first_id}..{run.last_id}" for run in reply.missing)
        answer |= {"Reply/Queued": reply.queued, "Reply/Missing": missing}
    return AT_REST | answer


def _data_set(field: Displacement) -> bytes:
    """A row for each valid cell, as a DataSet has no null.

    Every row has the same layout on the wire, so they are filled as one array, not as thousands of objects.
    """
    x, y = np.tile(field.x, field.rows), np.repeat(field.y, field.columns)
    cells = np.array([x, y, field.dx, field.dy, field.sigma], np.float32).T
    cells = cells[np.isfinite(cells).all(axis=1)]
    rows = np.empty(len(cells), _ROW)
    rows["head"] = bytes([0x22, _ROW.itemsize - 2])  # DataSet.rows, and its length
    rows["elements"]["head"] = b"\x0a\x05\x1d"  # Row.elements, its length, DataSetValue.float_value
    rows["elements"]["value"] = cells
    return NO_FIELD + rows.tobytes()
