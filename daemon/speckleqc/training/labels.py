"""A labels file: which image shows which specimen, and its Ra or its class."""

import bisect
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath

from speckleqc.errors import InputError
from speckleqc.roughness.typed_ra import MAX_SPREAD, RA_HEADING, parse_ra_um
from speckleqc.table import read_table

HEADINGS = {
    "file": "(image|photo|picture)?(file|filename|path)|image|imagename|photo|파일|파일명|이미지",
    "specimen": "(specimen|sample|part)(id|name|no|number)?|시편|시편명|시료|시료명",
    "ra_um": RA_HEADING,
    "class": "(roughness)?(class|grade)|등급",
}
HINT = "Name the columns file, specimen, and ra_um (in µm) or class. CSV is best saved in UTF-8."
DEFAULT_BOUNDARIES_UM = (1.6, 6.3)
MAX_CLASSES = 12
MIN_SPECIMENS = 10
MIN_SPECIMENS_IN_CLASS = 3


@dataclass(frozen=True)
class Label:
    line: int
    path: Path
    specimen: str | None  # None without a specimen column
    ra_um: float | None
    roughness_class: int  # from 1


def class_of(ra_um: float, boundaries_um: Sequence[float]) -> int:
    return 1 + bisect.bisect_left(boundaries_um, ra_um)


def read_labels(path: Path, boundaries_um: Sequence[float]) -> tuple[list[Label], list[str]]:
    """The usable labels, one for each image, and everything that is wrong with the file."""
    rows = read_table(path, HEADINGS, HINT)
    has_ra = any(row.get("ra_um") for row in rows.values())
    if rows and not has_ra and not any(row.get("class") for row in rows.values()):
        raise InputError(f"{path} has neither Ra readings nor classes. {HINT}")
    labels: dict[Path, Label] = {}
    problems = []
    for line, row in rows.items():
        try:
            label = _label(line, row, path.parent, boundaries_um if has_ra else None)
        except InputError as error:
            if not row.summary or PureWindowsPath(row["file"]).suffix[1:].isalpha():  # it names an image
                problems.append(f"line {line}: {error}")
            continue
        first = labels.setdefault(label.path, label)
        if vars(first) | {"line": line} != vars(label):
            problems.append(
                f"line {line}: {row['file']} is labelled otherwise on line {first.line}. Keep one."
            )
    usable = list(labels.values())
    return usable, problems + _contradictions(usable) + _shortages(usable)


def _label(line: int, row: dict[str, str], folder: Path, boundaries_um: Sequence[float] | None) -> Label:
    for column in ("file", "specimen", "ra_um" if boundaries_um else "class"):
        if row.get(column) == "":
            raise InputError(f"{column} is empty. Fill it in, or delete the row.")
    specimen = " ".join(row["specimen"].casefold().split()) if "specimen" in row else None
    stated = _class(row["class"]) if row.get("class") else None
    ra_um = parse_ra_um(row["ra_um"]) if boundaries_um else None
    derived = class_of(ra_um, boundaries_um) if ra_um and boundaries_um else None
    if stated and derived and stated != derived:
        raise InputError(f"Ra {ra_um} µm is class {derived}, not {stated}. Correct it, or give --boundaries.")
    return Label(line, _find(folder, row["file"]), specimen, ra_um, derived or stated or 0)


def _class(text: str) -> int:
    number = re.fullmatch(r"(?:class\s*)?(\d{1,2})(?:[.,]0+)?", text, re.IGNORECASE)
    if not number or not 1 <= int(number[1]) <= MAX_CLASSES:
        raise InputError(
            f"the class is {text[:40]!r}. Number classes from 1, the smoothest, to {MAX_CLASSES}."
        )
    return int(number[1])


def _find(folder: Path, name: str) -> Path:
    """The image as Windows would find it: with either slash, and in any letter case."""
    path = folder / PureWindowsPath(name).as_posix()
    try:
        return (path if path.is_file() else _by_folded_name(path.parent)[path.name.casefold()]).resolve()
    except (KeyError, OSError, ValueError):
        garbled = "" if name.isascii() else " If its letters look wrong here, save the table in UTF-8."
        raise InputError(
            f"the image {path} is missing. Correct the name, or delete the row.{garbled}"
        ) from None


@cache
def _by_folded_name(folder: Path) -> dict[str, Path]:
    return {unicodedata.normalize("NFC", path.name).casefold(): path for path in folder.iterdir()}


def _contradictions(labels: list[Label]) -> list[str]:
    by_specimen = defaultdict(list)
    for label in labels:
        by_specimen[label.specimen or label.path].append(label)
    problems = []
    for shots in by_specimen.values():
        shots.sort(key=lambda label: label.ra_um or label.roughness_class)
        low, high = shots[0], shots[-1]
        where = f"lines {low.line} and {high.line}: specimen {low.specimen} has"
        cure = "Correct one, or name two specimens."
        if low.ra_um and high.ra_um:
            if high.ra_um > MAX_SPREAD * low.ra_um:
                problems.append(f"{where} Ra {low.ra_um:g} and {high.ra_um:g} µm. {cure}")
        elif low.roughness_class != high.roughness_class:
            problems.append(f"{where} classes {low.roughness_class} and {high.roughness_class}. {cure}")
    return problems


def _shortages(labels: list[Label]) -> list[str]:
    def specimens(chosen: list[Label]) -> int:
        return len({label.specimen or label.path for label in chosen})

    if specimens(labels) < MIN_SPECIMENS:
        return [
            f"{specimens(labels)} usable specimens are too few. Label at least {MIN_SPECIMENS}, better 40."
        ]
    if len({label.ra_um or label.roughness_class for label in labels}) < 2:
        return ["Every image has the same label. Add smoother or rougher specimens."]
    if labels[0].ra_um:
        return []
    counts = {
        number: specimens([label for label in labels if label.roughness_class == number])
        for number in range(1, max(label.roughness_class for label in labels) + 1)
    }
    return [
        f"Class {number} has {count} specimens, too few. Label at least {MIN_SPECIMENS_IN_CLASS}."
        for number, count in counts.items()
        if count < MIN_SPECIMENS_IN_CLASS
    ]
