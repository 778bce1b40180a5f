"""What a station has learned from its references: how much part each recipe shows, and their patterns."""

import io
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.errors import Refused, StoreError
from speckleqc.store.folder import LEARNED, replacing
from speckleqc.store.references import file_name

VERSION = 1
KEPT_PATTERNS = 4


@dataclass(frozen=True)
class UsualPart:
    view: str  # the camera and frame size that showed it
    areas_px: list[list[int]]  # the largest few, each [measured, with the ignored areas]
    seat: NDArray[np.bool_]  # the part's blocks in the first reference


class Learned:
    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir / LEARNED
        self._patterns: dict[Path, tuple[dict[str, Any], NDArray[np.int8]]] = {}  # oldest first
        for path in sorted(self._root.glob("pattern-*.npz"), key=lambda path: path.stat().st_mtime):
            with suppress(Refused):  # the next references teach it again
                self._patterns[path] = _read(path)

    def usual_part(self, recipe: str, view: str) -> UsualPart | None:
        """Raises Refused if the file cannot be read."""
        if not (path := self._part_path(recipe, file_name(view))).exists():
            return None
        about, seat = _read(path)
        return UsualPart(view, about["areas_px"], seat)

    def keep_usual_part(self, recipe: str, part: UsualPart) -> None:
        path = self._part_path(recipe, file_name(part.view))
        _write(path, {"view": part.view, "areas_px": part.areas_px}, part.seat)

    def knows(self, recipe: str) -> bool:
        """Whether the recipe has a usual part in any view."""
        return bool(self._part_paths(recipe))

    def copy_usual_parts(self, old_recipe: str, new_recipe: str) -> None:
        """A damaged file is copied too, so that the new name does not learn that view again by itself."""
        for path in self._part_paths(old_recipe):
            if not (copy := self._part_path(new_recipe, path.stem.rpartition("-")[2])).exists():
                with suppress(OSError), replacing(copy) as file:
                    file.write(path.read_bytes())

    def patterns(self, view: str, *, but: str) -> list[NDArray[np.int8]]:
        """Those of the latest references, newest first, without the reference of this id."""
        kept = reversed(self._patterns.values())
        return [pattern for about, pattern in kept if about["view"] == view and about["reference"] != but]

    def keep_pattern(self, view: str, reference_id: str, pattern: NDArray[np.int8]) -> None:
        about = {"view": view, "reference": reference_id}
        if any(about.items() <= kept.items() for kept, _ in self._patterns.values()):
            return
        slots = [self._root / f"pattern-{slot}.npz" for slot in range(KEPT_PATTERNS)]
        path = next((slot for slot in slots if slot not in self._patterns), None) or next(
            iter(self._patterns)
        )
        self._patterns.pop(path, None)
        self._patterns[path] = about, pattern
        _write(path, about, pattern)

    def _part_path(self, recipe: str, view_name: str) -> Path:
        return self._root / f"part-{file_name(recipe)}-{view_name}.npz"

    def _part_paths(self, recipe: str) -> list[Path]:
        return list(self._root.glob(self._part_path(recipe, "*").name))


def _write(path: Path, about: dict[str, Any], values: NDArray[Any]) -> None:
    try:
        with replacing(path) as file:
            np.savez(file, about=json.dumps({"version": VERSION} | about), values=values)
    except OSError as error:
        raise StoreError(f"Cannot save {path}: {error.strerror}. Free some disk space.") from error


def _read(path: Path) -> tuple[dict[str, Any], NDArray[Any]]:
    try:
        with np.load(io.BytesIO(path.read_bytes())) as file:
            about, values = json.loads(str(file["about"])), file["values"]
    except Exception as error:  # a garbled zip or array header can raise almost anything
        raise Refused(f"{path} is damaged.") from error
    if about["version"] > VERSION:
        raise Refused(f"{path} has the newer format {about['version']}.")
    return about, values
