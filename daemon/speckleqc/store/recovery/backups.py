"""Copy a data folder while its station runs, and put such a copy back."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from speckleqc.errors import InputError
from speckleqc.records.event import Origin
from speckleqc.store import schema
from speckleqc.store.database import DAMAGED, NEW, RESTORED, is_lock, locked
from speckleqc.store.folder import (
    FOLDERS,
    IMAGES,
    LEARNED,
    PARTIAL,
    REFERENCES,
    SETTINGS,
    STYLUS,
    give_to_owner,
    owning,
    set_aside,
    sync,
)
from speckleqc.store.ids import IdFile, beyond_any_count
from speckleqc.store.recovery.later_files import drop_replaced_zeros, keep_later_files
from speckleqc.store.recovery.salvage import carry_over


class Restored(NamedTuple):
    results: int  # that the station now has
    replaced: Path  # the folder with the earlier files
    without_zero: list[str]  # recipes whose reference in the backup had been replaced by one that is lost


def back_up(data_dir: Path, target: Path) -> int:
    """Returns how many results the backup holds. It appears whole or not at all."""
    target = target.resolve()
    if not (data_dir / schema.FILE_NAME).exists():
        raise InputError(f"There is no history in {data_dir} yet. Run the station first, or check data_dir.")
    if target.is_relative_to(data_dir.resolve()):
        raise InputError(f"{target} is in the data folder. Name a folder outside it, best on another disk.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} holds something already, so it was left alone. Name a new folder.")
    target.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # a FAT disk has no permissions
        target.chmod(0o700)
    with _copy_of(data_dir, target) as (copy, database):
        count = _count(database)
        database.close()
        _move_in(copy, target)
    return count


def restore(source: Path, data_dir: Path, origin: Origin) -> Restored:
    if not (source / schema.FILE_NAME).is_file():
        raise InputError(f"{source} holds no {schema.FILE_NAME}. Name the folder that 'backup' made.")
    if source.resolve() == data_dir.resolve():
        raise InputError(f"{source} is the station's data folder. Name the folder that 'backup' made.")
    with owning(data_dir), _copy_of(source, data_dir) as (copy, database):
        schema.migrate(database, schema.version_of(database, source / schema.FILE_NAME))
        with closing(IdFile(data_dir)) as ids, database:
            database.execute("DELETE FROM triggers")  # they may have got their results since
            continued = carry_over(data_dir, database, ids.marks.issued if ids.intact else None)
            _copy_files(data_dir, copy, (name for name in _images(database) if not (copy / name).exists()))
            keep_later_files(data_dir, copy, continued=continued)
            without_zero = drop_replaced_zeros(data_dir, copy, database) if continued else []
            if not continued:  # a reference may have been taken since, which must not be retaken by itself
                database.execute(schema.SET_STATE, (DAMAGED, "restored"))
            database.execute(schema.DELETE_STATE, (NEW,))
            database.execute(schema.SET_STATE, (RESTORED, origin.to_json()))
            # Another copy of this station may have run since the backup, so no count here can be trusted.
            known_id = max(ids.marks.issued, schema.last_accepted_id(database))
            last_id = max(known_id, beyond_any_count(0 if continued and ids.intact else known_id))
            schema.spend_ids(database, last_id)
            forgotten = {} if continued else {"delivered": 0, "unsaved_trigger": 0, "unsaved_result": 0}
            ids.update(issued=last_id, durable=True, **forgotten)
        count = _count(database)
        database.close()
        old = data_dir / schema.FILE_NAME
        names = (old, *schema.sidecars(old), *(data_dir / name for name in FOLDERS))
        replaced = set_aside(data_dir, *names, under="replaced")
        _move_in(copy, data_dir)
        give_to_owner(data_dir, data_dir)
    return Restored(count, replaced, without_zero)


@contextmanager
def _copy_of(source: Path, parent: Path) -> Iterator[tuple[Path, sqlite3.Connection]]:
    """A checked copy of a data folder without its id file, in a temporary folder, and the copy's database."""
    path = source / schema.FILE_NAME
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as name:
        copy = Path(name)
        try:
            with closing(schema.open_read_only(path)) as original:
                if not schema.version_of(original, path):
                    raise sqlite3.DatabaseError("it holds no tables")
                original.execute("VACUUM INTO ?", (str(copy / schema.FILE_NAME),))
            with closing(sqlite3.connect(copy / schema.FILE_NAME)) as database:
                if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    raise sqlite3.DatabaseError("its pages do not fit together")
                for folder in FOLDERS:
                    (copy / folder).mkdir()
                _copy_files(source, copy, _files(source, REFERENCES, LEARNED, SETTINGS, STYLUS))
                _copy_files(source, copy, _images(database))
                yield copy, database
        except sqlite3.Error as error:
            if is_lock(error):
                raise locked(path) from error
            cure = "It is damaged. Use an earlier backup, and check the disk."
            if isinstance(error, sqlite3.OperationalError):
                cure = f"Check that you may read it, and that there is room in {parent}."
            raise InputError(f"Cannot copy {path}: {error}. {cure}") from error


def _files(data_dir: Path, *folders: str) -> Iterator[str]:
    """A reference that the station moves from waiting/ to used/ meanwhile is found in one of them."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder in folders:
        for parent, children, names in os.walk(data_dir / folder, onerror=fail):
            children.sort(reverse=True)
            whole = (name for name in names if not name.endswith(PARTIAL))
            yield from (str(Path(parent, name).relative_to(data_dir)) for name in whole)


def _images(database: sqlite3.Connection) -> list[str]:
    """Only those that the database lists, as no limit would ever delete another."""
    names = [Path(name) for (name,) in database.execute("SELECT name FROM images")]
    return [str(name) for name in names if name.parts[:1] == (IMAGES,) and ".." not in name.parts]


def _copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # the station has just deleted it
            shutil.copy2(source / name, target / name)


def _move_in(copy: Path, target: Path) -> None:
    """The database goes last, so that a folder which has it is complete."""
    for path in copy.rglob("*"):
        sync(path)
    for name in (*FOLDERS, schema.FILE_NAME):
        (copy / name).rename(target / name)
    sync(target)


def _count(database: sqlite3.Connection) -> int:
    return int(database.execute(schema.RESULT_COUNT).fetchone()[0])
