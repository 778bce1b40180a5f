"""A recipe file with every version that the page has saved.

A version is ordinary YAML in the data folder. It is also written over the recipe's own file where that is
allowed. Where it is not, as in the systemd sandbox, a note in the data folder says that the version stands
in for the file. Either step is one rename, so a crash leaves the old recipe or the new one.
"""

import codecs
import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from speckleqc.digest import digest_of
from speckleqc.errors import InputError, StoreError
from speckleqc.records import Record, time_text
from speckleqc.settings.yaml_file import MAX_FILE_BYTES
from speckleqc.store.folder import SETTINGS, replacing

_HEADING = re.compile(
    r"^# (Version ([0-9]{1,9}), (?:saved on the page|found in the file) .*)\n", re.MULTILINE
)


class StandIn(Record):
    format: Literal[1] = 1
    number: int  # of the version
    file_digest: str  # of the file that it stands in for


class Version(NamedTuple):
    number: int
    heading: str
    text: str  # without the heading


class RecipeVersions:
    def __init__(self, data_dir: Path, config: Path, path: Path) -> None:
        """`config` is the station file, which names the recipe's `path`."""
        self._path = path
        key = digest_of(os.fsencode(os.path.relpath(path, config.parent)))
        self._folder = data_dir / SETTINGS / f"recipe-{key}"
        self._note = self._folder / "stand-in.json"

    def in_force(self) -> Path:
        """The file that holds the recipe now. Raises InputError if both the file and the page changed it."""
        try:
            note = StandIn.model_validate_json(self._note.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return self._path
        except ValueError:
            raise InputError(
                f"{self._note} is damaged, or from a newer release. Copy the newest version in its folder "
                f"over {self._path}, and delete it."
            ) from None
        content, saved = _read(self._path), self._file(note.number)
        if digest_of(content) == note.file_digest:
            return saved
        if (heading := _HEADING.search(_decoded(content))) and int(heading[2]) >= note.number:
            return self._path  # the version has been copied over it
        raise InputError(
            f"{self._path} was edited, but it lacks what was saved on the page. Copy {saved} over it and "
            f"edit again. Or, to give up what the page saved, delete {self._note}."
        )

    def content(self) -> bytes:
        return _read(self.in_force())

    def text(self) -> str:
        """The recipe in force, without a version's heading."""
        return _HEADING.sub("", _decoded(self.content()))

    def versions(self) -> list[Version]:
        """Newest first."""
        found = []
        for path in self._folder.glob("*.yaml"):
            if path.stem.isdecimal():
                heading = _HEADING.match(text := _decoded(_read(path)))
                found.append(
                    Version(int(path.stem), heading[1] if heading else path.name, _HEADING.sub("", text))
                )
        return sorted(found, reverse=True)

    def save(self, text: str, user: str | None) -> int:
        """Put `text` in force, and return its version's number. Raises StoreError, and the old one stays."""
        versions, old_text = self.versions(), self.text()
        number = versions[0].number + 1 if versions else 1
        try:
            if all(version.text != old_text for version in versions):
                self._write_version(number, "found in the file", old_text)
                number += 1
            text = _HEADING.sub("", text.removeprefix("\ufeff"))  # no byte-order mark may follow a heading
            content = self._write_version(number, f"saved on the page by {user}", text)
            if not self._write_own_file(content):
                note = StandIn(number=number, file_digest=digest_of(_read(self._path)))
                with replacing(self._note) as file:
                    file.write(note.to_json().encode())
        except OSError as error:
            raise StoreError(
                f"Cannot save the recipe: {error.strerror}. The old one still runs. Free some disk space."
            ) from None
        return number

    def _write_version(self, number: int, how: str, text: str) -> bytes:
        content = f"# Version {number}, {how} at {time_text(time.time())}\n{text}".encode()
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"The recipe is over {MAX_FILE_BYTES // 1000} kB. Use fewer shapes or corners.")
        with replacing(self._file(number)) as file:
            file.write(content)
        return content

    def _write_own_file(self, content: bytes) -> bool:
        path = self._path.resolve()
        if not os.access(path, os.W_OK) or not os.access(path.parent, os.W_OK):
            return False
        with replacing(path) as file:
            os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            file.write(content)
        with suppress(OSError):  # the file's heading outranks it anyway
            self._note.unlink()
        return True

    def _file(self, number: int) -> Path:
        return self._folder / f"{number:04}.yaml"


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _decoded(content: bytes) -> str:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\r\n", "\n")
