"""A small file with the highest result id so far. It stops ids from repeating if the database is lost."""

import os
import struct
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from speckleqc.errors import InputError, StoreError
from speckleqc.store.folder import replacing

FILE_NAME = "ids"
MARKER_NAME = "original"  # an empty file with a date that only a copy changes
MARKER_UNIX_S = 1_000_000_000
VERSION = 1
_LAYOUT = struct.Struct("<5Q")


@dataclass(frozen=True)
class IdMarks:
    issued: int = 0
    delivered: int = 0  # every format has sent the results up to this one
    unsaved_trigger: int = 0  # the newest that was given an id while the database could not hold it
    unsaved_result: int = 0  # the newest that was let out likewise


class IdFile:
    """Rewritten in place, which still works on a full disk."""

    def __init__(self, data_dir: Path) -> None:
        self._path, self._marker = data_dir / FILE_NAME, data_dir / MARKER_NAME
        self.existed = self._path.exists()
        self.copied = self._is_copy()
        try:
            self._handle = self._open()
            found = self._parse(os.pread(self._handle, _LAYOUT.size + 4, 0))
        except OSError as error:
            raise self._failure(error) from error
        self.intact = found is not None
        self.marks = found or IdMarks()

    def update(self, *, durable: bool = False, **marks: int) -> None:
        changed = replace(self.marks, **marks)
        body = _LAYOUT.pack(VERSION, *vars(changed).values())
        try:
            if not self._path.exists():  # deleted under the running station
                deleted, self._handle = self._handle, self._open()
                os.close(deleted)
            os.pwrite(self._handle, body + _checksum(body), 0)
            if durable:
                os.fdatasync(self._handle)
        except OSError as error:
            raise self._failure(error) from error
        self.marks = changed

    def mark_as_original(self) -> None:
        """From now on a copy is noticed."""
        if self.copied or not self._marker.exists():
            with suppress(OSError), replacing(self._marker) as file:  # the next start tries again
                os.utime(file.fileno(), (MARKER_UNIX_S, MARKER_UNIX_S))

    def close(self) -> None:
        os.close(self._handle)

    def _is_copy(self) -> bool:
        """A write sets a file's mtime and ctime alike, and a power cut keeps them so.

        A copy that keeps the mtime has a later ctime. Any other copy gives the marker a new date.
        """
        with suppress(OSError):  # the first release left no marker
            marker, ids = self._marker.stat(), self._path.stat()
            return marker.st_mtime != MARKER_UNIX_S or ids.st_mtime_ns != ids.st_ctime_ns
        return False

    def _open(self) -> int:
        return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)

    def _parse(self, content: bytes) -> IdMarks | None:
        body, checksum = content[: _LAYOUT.size], content[_LAYOUT.size :]
        if checksum != _checksum(body):
            return None
        version, *marks = _LAYOUT.unpack(body)
        if version > VERSION:
            raise InputError(f"{self._path} has format {version}, which is newer. Upgrade speckleqc.")
        return IdMarks(*marks)

    def _failure(self, error: OSError) -> StoreError:
        return StoreError(f"Cannot write {self._path}: {error.strerror}. Make the data folder writable.")


def beyond_any_count(known_id: int = 0) -> int:
    """An id for when the record is lost: no station counts as fast as the milliseconds since 1970.

    If the clock is behind an id that is known, it has gone back, and proves nothing by itself.
    """
    now_ms = int(time.time() * 1000)
    return now_ms if now_ms > known_id else known_id + now_ms


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
