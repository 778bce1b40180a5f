"""Results and status in the words that the page shows. The templates escape all of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from speckleqc.cameras.base import camera_alarm
from speckleqc.inspection.figures import ROUGHNESS_WORDS, figure_words
from speckleqc.pictures import KINDS, Settings
from speckleqc.records import local_time as local_time
from speckleqc.records import percent as percent
from speckleqc.records.figure import Figure
from speckleqc.records.result import Result
from speckleqc.records.status import StationStatus
from speckleqc.settings.station import Station
from speckleqc.store.history import Entry, Measured
from speckleqc.web.parts import ShownPart

PHOTOS = {"speckle": "Speckle frame", "reference": "Reference frame", "microscope": "Microscope"}
CAPTIONS = KINDS | PHOTOS
MAX_WHOLE_ID = 16  # a longer one may lose its middle
ID_END = 8
MAIN_FIGURES = ("max", "strain", "spots", "ra", "roughness_class")  # shown large even without a limit
PROCESS_ALARMS = {"rejects_in_a_row": "rejects in a row", "drift": "drift"}


class FigureLine(NamedTuple):
    figure: Figure
    words: str
    note: str
    state: str  # FAIL or INVALID if a reason names it, and otherwise empty


class Lamp(NamedTuple):
    name: str
    state: str
    fault: str  # to be read from afar; empty while all is well


class Card(NamedTuple):
    entry: Entry
    picture: str | None
    gist: str


def readings(part: ShownPart) -> list[FigureLine]:
    """The figures that the part was rejected for lead, and then come the judged ones."""
    result, field, unjudged = part.listed, part.result.displacement, _unjudged(part.recipe)
    faulty, broken = (
        result.faulty_figures,
        {each.figure for each in result.reasons if each.code.endswith("_limit")},
    )
    others = [each for each in result.figures if each not in faulty]
    others.sort(key=lambda each: (not each.judged, each.name not in MAIN_FIGURES))
    found = []
    for figure in (*faulty, *others) if field or result.roughness else ():
        section = "roughness" if figure.name in ROUGHNESS_WORDS else "displacement"
        notes = [f"±{figure.sigma:.2g}\xa0{figure.unit}".strip() if figure.sigma else ""]
        notes.append(figure.limits_text or ("Not judged" if section in unjudged else ""))
        if figure.name == "spot" and field and field.smallest_spot_px:
            notes.append(f"seen from {field.smallest_spot_px * (field.mm_per_px or 1):.2g} {figure.unit}")
        state = "FAIL" if figure.name in broken else "INVALID" if figure in faulty else ""
        found.append(FigureLine(figure, figure_words(figure.name), " · ".join(filter(None, notes)), state))
    return found


def lead(result: Result) -> str:
    """In a few words, why a part did not pass."""
    for figure in result.faulty_figures[:1]:
        if result.verdict == "FAIL":
            return _against_limits(figure)
    return reason_words(" ".join(dict.fromkeys(reason.code for reason in result.ranked_reasons)))


def gist(part: Measured, recipe: Settings = None) -> str:
    """As `lead`, from what a list knows of a part."""
    if part.entry.verdict == "PASS":
        return (
            "".join(f"{section.capitalize()} not judged" for section in _unjudged(recipe))
            or "Within its limits"
        )
    beyond = [each for each in part.figures if each.beyond] if part.entry.verdict == "FAIL" else []
    if beyond:
        return _against_limits(max(beyond, key=lambda each: abs(each.value or 0) / (each.limit or math.inf)))
    return reason_words(part.entry.reason_codes)


def pictures(part: ShownPart) -> list[str]:
    """The names of the pictures that a part has."""
    field = part.result.displacement
    kinds = [kind for kind in KINDS if field and (kind != "overlap" or any(field.overlap))]
    return [*kinds, *(role for role in PHOTOS if role in part.images)]


def telling_picture(entry: Entry, kept: Sequence[str]) -> str | None:
    """The picture that is likeliest to show why a part did not pass, of those that it has."""
    if entry.reason_codes.startswith("roughness") and "microscope" in kept:
        return "microscope"
    return "thumbnail" if entry.valid_share is not None else next(iter(kept), None)


def id_halves(part_id: str) -> tuple[str, str]:
    """Ids often differ only at their end, so a long one is cut before that."""
    return (part_id[:-ID_END], part_id[-ID_END:]) if len(part_id) > MAX_WHOLE_ID else (part_id, "")


def lamps(station: Station, status: StationStatus) -> list[Lamp]:
    alarms = {alarm.code for alarm in status.alarms}
    found = []
    for role, name in (("speckle", "Speckle camera"), ("microscope", "Microscope")):
        if camera := getattr(station.cameras, role):
            down = camera_alarm(role) in alarms
            found.append(Lamp(name, "down", f"{name} down") if down else Lamp(name, camera.source, ""))
    for channel, waiting in status.backlog.items():
        name, code = ("Sparkplug", "sparkplug") if channel == "sparkplug" else ("Broker", "broker")
        lost = Lamp(name, f"down, {waiting:,} waiting", f"{name} down")
        found.append(lost if code in alarms else Lamp(name, "OK", ""))
    full = bool(alarms & {"disk", "images", "database_damaged"})
    found.append(Lamp("Storage", "fault", "Storage fault") if full else Lamp("Storage", "OK", ""))
    warnings = [words for code, words in PROCESS_ALARMS.items() if code in alarms]
    return [*found, Lamp("Process", ", ".join(warnings) or "OK", " · ".join(warnings))]


def duration(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{int(seconds // length_s)} {unit}"
    return f"{int(seconds)} s"


def reason_words(codes: str) -> str:
    return ", ".join(code.replace("_", " ") for code in codes.split()).capitalize()


def _against_limits(figure: Figure) -> str:
    return f"{figure.name} {figure.text}, {figure.nearer_limit_text}"


def _unjudged(recipe: Settings) -> list[str]:
    return [
        name for name in ("displacement", "roughness") if not (recipe or {}).get(name, {}).get("judge", True)
    ]
