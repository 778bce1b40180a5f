"""Reference images: one self-describing file each, so that they outlive a damaged database."""

import io
import json
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speckleqc.clock import Moment, cautious_now_s
from speckleqc.digest import digest_of
from speckleqc.errors import Refused, SpeckleError, StoreError
from speckleqc.images import Image, image_id
from speckleqc.records import time_text
from speckleqc.records.result import ReferenceName
from speckleqc.store.folder import REFERENCES, replacing, set_aside

VERSION = 1
STATES = ("waiting", "used")  # the folders of per-part references


class DamagedReference(SpeckleError):
    """The file cannot be used; the text says what became of it."""


class NoRoom(Refused):
    """References that wait for their parts fill the quota."""


@dataclass(frozen=True)
class StoredReference:
    name: ReferenceName
    taken: Moment
    geometry: str  # of the camera that took it
    image: Image

    @classmethod
    def of(cls, image: Image, geometry: str) -> "StoredReference":
        now = Moment.now()
        return cls(ReferenceName(id=image_id(image), time=time_text(now.unix_s)), now, geometry, image)


class References:
    """A standing reference has no part id. A per-part one that was used is the first to make room."""

    def __init__(self, data_dir: Path, max_bytes: float) -> None:
        self._data_dir = data_dir
        self._root = data_dir / REFERENCES
        self._max_bytes = max_bytes
        self._lock = threading.RLock()
        self._bytes = sum(path.stat().st_size for path in self._root.glob("*/**/*.npz*"))
        self._used = deque(sorted(self._root.glob("*/used/*.npz"), key=lambda path: path.stat().st_mtime))

    def load(self, recipe: str, part_id: str | None) -> StoredReference | None:
        with self._lock:
            path = self._find(recipe, part_id)
            if not path:
                return None
            try:
                return read_reference(path)
            except DamagedReference as error:
                size = path.stat().st_size
                folder = set_aside(self._data_dir, path)
                self._bytes -= size
                raise DamagedReference(f"The reference was damaged, and is now in {folder}.") from error

    def save(self, recipe: str, part_id: str | None, reference: StoredReference) -> None:
        about: dict[str, object] = {
            "version": VERSION,
            "recipe": recipe,
            "part_id": part_id,
            "geometry": reference.geometry,
        }
        about |= {"taken": reference.taken, **reference.name.model_dump()}
        with self._lock:
            with suppress(DamagedReference):
                self.load(recipe, part_id)  # sets a damaged one aside, and refuses a newer one
            old, new = self._find(recipe, part_id), self._places(recipe, part_id)[0]
            try:
                if part_id is not None and not old:
                    self._make_room(reference.image.nbytes)
                old_bytes = old.stat().st_size if old else 0
                with replacing(new) as file:
                    np.savez(file, about=json.dumps(about), image=reference.image)
                self._bytes += new.stat().st_size - old_bytes
                if old and old != new:
                    old.unlink()
            except OSError as error:
                raise StoreError(
                    f"Cannot save the reference: {error.strerror}. Free some disk space."
                ) from error

    def mark_used(self, recipe: str, part_id: str) -> None:
        waiting, used = self._places(recipe, part_id)
        with self._lock, suppress(OSError):  # used before, or a full disk: it will still expire
            used.parent.mkdir(exist_ok=True)
            waiting.rename(used)
            self._used.append(used)

    def expire(self, lifetimes_s: Mapping[str, float], otherwise_s: float) -> None:
        """Delete the per-part references that are too old to use. Lifetimes are by recipe name."""
        by_folder = {self._folder(recipe): lifetime_s for recipe, lifetime_s in lifetimes_s.items()}
        for path in self._root.glob("*/*/*.npz*"):  # with what a power cut left half written
            lifetime_s = by_folder.get(path.parents[1], otherwise_s)
            with self._lock, suppress(OSError):
                if path.stat().st_mtime < cautious_now_s() - lifetime_s:
                    self._delete(path)
        with self._lock:
            while self._used and not self._used[0].exists():
                self._used.popleft()

    def standing_path(self, recipe: str) -> Path:
        return self._folder(recipe) / "standing.npz"

    def _make_room(self, needed_bytes: int) -> None:
        while self._bytes + needed_bytes > self._max_bytes:
            if not self._used:
                raise NoRoom(
                    f"References that wait for their parts fill {self._max_bytes / 1e6:g} MB. "
                    "Raise storage.max_references_mb, or lower reference_expires_hours."
                )
            with suppress(FileNotFoundError):
                self._delete(self._used.popleft())

    def _delete(self, path: Path) -> None:
        size = path.stat().st_size
        path.unlink()
        self._bytes -= size

    def _find(self, recipe: str, part_id: str | None) -> Path | None:
        return next((path for path in self._places(recipe, part_id) if path.exists()), None)

    def _places(self, recipe: str, part_id: str | None) -> list[Path]:
        if part_id is None:
            return [self.standing_path(recipe)]
        return places_of(self._folder(recipe) / STATES[0] / f"{file_name(part_id)}.npz")

    def _folder(self, recipe: str) -> Path:
        return self._root / file_name(recipe)


def places_of(path: Path) -> list[Path]:
    """Every path at which the reference of this path can be."""
    return [path.parents[1] / state / path.name for state in STATES] if path.parent.name in STATES else [path]


def file_name(text: str) -> str:
    return digest_of(text.encode(), 32)


def read_reference(path: Path) -> StoredReference:
    content = io.BytesIO(path.read_bytes())
    try:
        with np.load(content) as file:
            about = json.loads(str(file["about"]))
            if about["version"] > VERSION:
                raise Refused(
                    f"{path} has the newer format {about['version']}. Upgrade speckleqc, or move it."
                )
            name, taken = ReferenceName.model_validate(about), Moment(*about["taken"])
            reference = StoredReference(name, taken, about["geometry"], file["image"])
    except Refused:
        raise
    except Exception as error:  # a garbled zip or array header can raise almost anything
        raise DamagedReference from error
    if image_id(reference.image) != name.id:
        raise DamagedReference
    return reference
