"""A station's data folder, and safe ways to write in it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from speckleqc.errors import InputError

REFERENCES, IMAGES, LEARNED, SETTINGS, STYLUS = "references", "images", "learned", "settings", "stylus"
FOLDERS = (REFERENCES, IMAGES, LEARNED, SETTINGS, STYLUS)  # with the database, these make a backup
PARTIAL = ".partial"  # ends the name of a file that is being written


@contextmanager
def owning(data_dir: Path) -> Iterator[None]:
    """Make the folder and hold it for one daemon. The lock ends with the process."""
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        handle = os.open(data_dir, os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"Cannot use {data_dir}: {error.strerror}. Set data_dir to a writable folder."
        ) from None
    try:
        if not _locked(handle):
            raise InputError(f"Another speckleqc is using {data_dir}. Stop it, or set another data_dir.")
        for name in FOLDERS:  # so that a script that copies them works before the first part too
            with suppress(OSError):
                (data_dir / name).mkdir(exist_ok=True)
        yield
    finally:
        os.close(handle)


def in_use(data_dir: Path) -> bool:
    """Whether a daemon is running on this folder."""
    if not data_dir.is_dir():
        return False
    with _opened(data_dir) as handle:
        return not _locked(handle)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a power cut leaves either the old one or the whole new one."""
    new_entries = [path, *(folder for folder in path.parents if not folder.exists())]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    for entry in new_entries:
        sync(entry.parent)


@contextmanager
def editing(data_dir: Path, folder: Path, mode: int = 0o777) -> Iterator[None]:
    """One program at a time changes this folder, which both the daemon and the command line write in."""
    folder.mkdir(mode=mode, parents=True, exist_ok=True)
    try:
        with _opened(folder) as handle:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield
    finally:
        give_to_owner(data_dir, folder)


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, safely on the disk."""
    with _opened(path) as handle:
        os.fsync(handle)


def give_to_owner(data_dir: Path, folder: Path) -> None:
    """The service must be able to use what root wrote in this folder."""
    owner = data_dir.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def set_aside(data_dir: Path, *paths: Path, under: str = "damaged") -> Path:
    """Move files into a new folder, which nothing deletes, and return that folder."""
    folder = data_dir / under / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(8).hex()}"
    folder.mkdir(parents=True)
    for path in paths:
        if path.exists():
            path.rename(folder / path.name)
    return folder


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)


def _locked(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
