"""Results and status in the words that the page shows. The templates escape all of it."""

import time
from typing import NamedTuple

from speckleqc.cameras.base import camera_alarm
from speckleqc.pictures import KINDS
from speckleqc.pictures.marks import Marks
from speckleqc.records.status import StationStatus
from speckleqc.settings.station import Station
from speckleqc.store.history import Entry
from speckleqc.web.parts import ShownPart

PHOTOS = {"speckle": "Speckle frame", "reference": "Reference frame", "microscope": "Microscope"}
CAPTIONS = KINDS | PHOTOS


class Reading(NamedTuple):
    name: str
    value: str | None  # None if it was not measured
    note: str


class Lamp(NamedTuple):
    name: str
    ok: bool
    state: str


def readings(part: ShownPart) -> list[Reading]:
    field, grade, marks = part.result.displacement, part.result.roughness, Marks.of(part.recipe)
    found = []
    if field:
        unit, per_px = (" mm", field.mm_per_px) if field.mm_per_px else (" px", 1.0)
        name = "Displacement, less rigid motion" if field.rigid_removed else "Displacement"
        found += [
            Reading(name, _amount(field.max_px, unit, per_px), _limits(None, marks.max_px, unit, per_px)),
            Reading("Strain", _amount(field.max_strain, "%", 100), _limits(None, marks.max_strain, "%", 100)),
            Reading(
                "Cells with a vector",
                None if field.valid_share is None else percent(field.valid_share),
                f"{field.columns} × {field.rows} cells of {field.cell_px} px",
            ),
        ]
        if field.spots is not None and field.smallest_spot_px:
            seen = f"seen from {_amount(field.smallest_spot_px, unit, per_px)}"
            found.append(Reading("Spots", str(len(field.spots)), seen))
    if grade and grade.roughness_class and grade.ra_um is None:
        found.append(Reading("Roughness", f"class {grade.roughness_class}", ""))
    elif grade:
        name = f"Roughness Ra (class {grade.roughness_class})" if grade.roughness_class else "Roughness Ra"
        limits = _limits(marks.min_ra_um, marks.max_ra_um, " µm")
        found.append(Reading(name, _amount(grade.ra_um, " µm"), limits))
    return found


def pictures(part: ShownPart) -> list[str]:
    """The names of the pictures that a part has."""
    return [*(KINDS if part.result.displacement else ()), *(role for role in PHOTOS if role in part.images)]


def telling_picture(entry: Entry) -> str:
    """The picture that is likeliest to show why a part did not pass."""
    if entry.reason_codes.startswith("roughness") or (entry.valid_share is None and entry.roughness_class):
        return "microscope"
    return "speckle" if entry.valid_share is None else "thumbnail"


def lamps(station: Station, status: StationStatus) -> list[Lamp]:
    alarms = {alarm.code for alarm in status.alarms}
    found = []
    for role, name in (("speckle", "Speckle camera"), ("microscope", "Microscope")):
        if camera := getattr(station.cameras, role):
            down = camera_alarm(role) in alarms
            found.append(Lamp(name, not down, "down" if down else camera.source))
    for channel, waiting in status.backlog.items():
        name, code = ("Sparkplug", "sparkplug") if channel == "sparkplug" else ("Broker", "broker")
        down = code in alarms
        found.append(Lamp(name, not down, f"down, {waiting:,} waiting" if down else "OK"))
    full = bool(alarms & {"disk", "images", "database_damaged"})
    return [*found, Lamp("Storage", not full, "fault" if full else "OK")]


def local_time(unix_s: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(pattern, time.localtime(unix_s))


def duration(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{int(seconds // length_s)} {unit}"
    return f"{int(seconds)} s"


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(1000 * share + 1e-9) / 10:g}%"


def reason_words(codes: str) -> str:
    return ", ".join(code.replace("_", " ") for code in codes.split()).capitalize()


def _amount(value: float | None, unit: str, factor: float = 1) -> str | None:
    return None if value is None else f"{float(f'{value * factor:.3g}'):f}".rstrip("0").rstrip(".") + unit


def _limits(low: float | None, high: float | None, unit: str, factor: float = 1) -> str:
    bounds = (("min", low), ("max", high))
    return ", ".join(f"{word} {_amount(limit, unit, factor)}" for word, limit in bounds if limit is not None)
