"""A restore brings back what was lost, but never turns a zero, or what was learned, back in time."""

import shutil
import sqlite3
import zipfile
from contextlib import suppress
from pathlib import Path

from speckleqc.errors import Refused, StoreError
from speckleqc.store import schema
from speckleqc.store.edits import held_controls
from speckleqc.store.edits.readings import Readings
from speckleqc.store.folder import LEARNED, REFERENCES, SETTINGS
from speckleqc.store.references import (
    DamagedReference,
    References,
    StoredReference,
    places_of,
    read_reference,
)


def keep_later_files(data_dir: Path, backup: Path, *, continued: bool) -> None:
    """Put the station's sound files into this copy of a backup, unless the backup's are newer.

    `continued` means that the station's database is known to be a later state of the backup's.
    """
    controls = data_dir / held_controls.FILE  # a trial run on a new PC writes these too
    if set((data_dir / SETTINGS).glob("*")) - {controls}:  # rules, like the station file, stay as they are
        shutil.rmtree(backup / SETTINGS)
        shutil.copytree(data_dir / SETTINGS, backup / SETTINGS)
    elif continued and controls.exists():
        shutil.copy2(controls, backup / held_controls.FILE)
    _keep_later_readings(data_dir, backup)
    for folder in (REFERENCES, LEARNED):
        for path in sorted((data_dir / folder).rglob("*.*")):
            if not _is_sound(path):
                continue
            target = backup / path.relative_to(data_dir)
            is_reference = folder == REFERENCES and path.suffix == ".npz"
            rivals = [each for each in (places_of(target) if is_reference else [target]) if each.exists()]
            if is_reference:
                outdated = any(_taken_later(rival, path) for rival in rivals)
            else:
                outdated = not continued and any(_written_later(rival, path) for rival in rivals)
            if not outdated:
                for rival in rivals:
                    rival.unlink()
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, target)


def drop_replaced_zeros(data_dir: Path, backup: Path, database: sqlite3.Connection) -> list[str]:
    """Where a zero's successor is lost, the recipe is left without one. Returns those recipes."""
    references, dropped = References(backup, 0), []
    query = "SELECT substr(key, ?), value FROM state WHERE key GLOB ? AND value != ?"
    values = (len(schema.REFERENCED) + 1, f"{schema.REFERENCED}*", schema.UNKNOWN_REFERENCE)
    for recipe, known_id in database.execute(query, values).fetchall():
        path = references.standing_path(recipe)
        found, present = _reference(path), _reference(data_dir / path.relative_to(backup))
        if found and found.name.id != known_id and not present:
            path.unlink()
            dropped.append(recipe)
    return dropped


def _keep_later_readings(data_dir: Path, backup: Path) -> None:
    ours, theirs, later = Readings(data_dir), Readings(backup), []
    with suppress(StoreError):  # the backup's stand in for damaged ones
        later = ours.read(withdrawn=True)
    if later:
        with theirs.changing() as readings:
            for each in later:
                readings[each.result_id] = max(
                    each, readings.get(each.result_id, each), key=lambda r: r.revision
                )
                if ours.image(each.result_id).exists() and not theirs.image(each.result_id).exists():
                    shutil.copy2(ours.image(each.result_id), theirs.image(each.result_id))


def _is_sound(path: Path) -> bool:
    """Every one of these files is a zip file, with checksums."""
    with suppress(Exception), zipfile.ZipFile(path) as file:  # a garbled one can raise almost anything
        return file.testzip() is None
    return False


def _reference(path: Path) -> StoredReference | None:
    with suppress(DamagedReference, Refused, OSError):
        return read_reference(path)
    return None


def _taken_later(path: Path, than: Path) -> bool:
    one, other = _reference(path), _reference(than)
    return bool(one and other and one.name != other.name and one.taken.age_s < other.taken.age_s)


def _written_later(path: Path, than: Path) -> bool:
    return _is_sound(path) and path.stat().st_mtime > than.stat().st_mtime
