"""Stylus readings with their images. The page and the command line write them, and no limit deletes them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from speckleqc.errors import StoreError
from speckleqc.records import Record, Verdict
from speckleqc.records.event import Origin
from speckleqc.records.result import Roughness
from speckleqc.store.evidence import frame_path
from speckleqc.store.folder import STYLUS, editing, replacing


class StylusReading(Record):
    """It repeats what it needs of its result, which the history may delete first."""

    result_id: int
    part_id: str | None
    recipe: str
    verdict: Verdict
    model: str | None
    grade: Roughness | None  # what the model said
    limits_um: tuple[float | None, float | None]  # the lower and the upper one
    ra_um: float  # what the stylus said
    held_back: bool  # from training, for comparing models
    time: str
    origin: Origin
    revision: int  # rises with each change to any reading
    withdrawn: bool = False

    @property
    def specimen(self) -> str:
        return self.part_id or f"result {self.result_id}"

    @property
    def refused(self) -> bool:
        return self.grade is not None and self.grade.roughness_class is None


class ReadingList(Record):
    version: Literal[1] = 1
    readings: list[StylusReading] = Field(default_factory=list)


class Readings:
    """Raises StoreError."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._path = data_dir / STYLUS / "readings.json"

    def read(self, *, withdrawn: bool = False) -> list[StylusReading]:
        """In the order of their results."""
        try:
            found = ReadingList.model_validate_json(self._path.read_bytes()).readings
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StoreError(f"Cannot read {self._path}: {error.strerror}. Check its owner.") from None
        except ValueError:
            raise StoreError(
                f"{self._path} is damaged, or from a newer release. Copy it back from a backup, or delete it "
                "and enter the readings again."
            ) from None
        return [each for each in found if withdrawn or not each.withdrawn]

    def stamp(self) -> tuple[int, int] | None:
        """Changes whenever the readings do."""
        with suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def image(self, result_id: int) -> Path:
        return self._path.with_name(f"{result_id}.tif")

    @contextmanager
    def changing(self) -> Iterator[dict[int, StylusReading]]:
        """By result id, with the withdrawn ones. After an exception nothing has changed."""
        try:
            with editing(self._data_dir, self._path.parent):
                readings = {each.result_id: each for each in self.read(withdrawn=True)}
                before = dict(readings)
                yield readings
                for result_id, reading in readings.items():
                    if reading != before.get(result_id):
                        self._keep_image(result_id)
                with replacing(self._path) as file:
                    listed = ReadingList(readings=[readings[key] for key in sorted(readings)])
                    file.write(listed.to_json().encode())
        except OSError as error:
            raise StoreError(
                f"Cannot save readings in {self._path.parent}: {error.strerror}. "
                "Free some disk space, or run this as the station's user or with sudo."
            ) from None

    def _keep_image(self, result_id: int) -> None:
        with (
            suppress(FileNotFoundError),  # a reading without an image still tests the model
            frame_path(self._data_dir, result_id, "microscope").open("rb") as source,
            replacing(self.image(result_id)) as copy,
        ):
            shutil.copyfileobj(source, copy)
