"""Write a file that the user named, without harm to what is already there."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from speckleqc.errors import InputError
from speckleqc.store.folder import REFERENCES


@contextmanager
def writing(path: Path, suffix: str, data_dir: Path | None = None) -> Iterator[BinaryIO]:
    """The file appears whole or not at all. `-` is standard output."""
    try:
        if str(path) == "-":
            yield sys.stdout.buffer
        elif path.exists() and not path.is_file():  # a pipe or device is written to, never replaced
            with path.open("wb") as file:
                yield file
        else:
            target = path.resolve()
            _refuse_other_files(target, suffix, data_dir)
            with tempfile.TemporaryDirectory(prefix=".speckleqc-", dir=target.parent) as folder:
                partial = Path(folder) / "partial"
                with partial.open("wb") as file:
                    if target.exists():
                        shutil.copymode(target, partial)
                    yield file
                partial.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and the disk.") from None


def _refuse_other_files(target: Path, suffix: str, data_dir: Path | None) -> None:
    """A slip of the hand must not take a station file, a recipe, a key, an image or the database."""
    in_store = data_dir and target.is_relative_to(data_dir.resolve())
    if data_dir and target.is_relative_to(data_dir.resolve() / REFERENCES):
        raise InputError(f"{target} is among the station's references. Name another folder.")
    if target.suffix.lower() != suffix and (in_store or (target.exists() and target.stat().st_size)):
        why = "is in the station's data folder" if in_store else "holds something else"
        raise InputError(f"{target} {why}, so it was left alone. Give a name that ends in {suffix}.")
