"""A small file beside the database that says which result ids are spent, should the database not know."""

import os
import struct
import zlib
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from speckleqc.errors import InputError, StoreError

VERSION = 1
_LAYOUT = struct.Struct("<5Q")


@dataclass(frozen=True)
class Marks:
    issued: int = 0
    delivered: int = 0  # every format has sent the results up to this one
    unsaved_trigger: int = 0  # the newest that was given an id while the database could not hold it
    unsaved_result: int = 0  # the newest that was let out likewise


class IdFile:
    """Rewritten in place, which still works on a full disk."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "ids"
        try:
            self._handle = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)
            found = self._parse(os.pread(self._handle, _LAYOUT.size + 4, 0))
        except OSError as error:
            raise self._failure(error) from error
        self.intact = found is not None
        self.marks = found or Marks()

    def update(self, *, durable: bool = False, **marks: int) -> None:
        changed = replace(self.marks, **marks)
        body = _LAYOUT.pack(VERSION, *astuple(changed))
        try:
            os.pwrite(self._handle, body + _checksum(body), 0)
            if durable:
                os.fdatasync(self._handle)
        except OSError as error:
            raise self._failure(error) from error
        self.marks = changed

    def close(self) -> None:
        os.close(self._handle)

    def _parse(self, content: bytes) -> Marks | None:
        body, checksum = content[: _LAYOUT.size], content[_LAYOUT.size :]
        if checksum != _checksum(body):
            return None
        version, *marks = _LAYOUT.unpack(body)
        if version > VERSION:
            raise InputError(f"{self._path} has format {version}, which is newer. Upgrade speckleqc.")
        return Marks(*marks)

    def _failure(self, error: OSError) -> StoreError:
        return StoreError(f"Cannot write {self._path}: {error.strerror}. Make the data folder writable.")


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
