"""Images of good parts, and the limits that `gauge` proposes from them."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from speckleqc.digest import digest_of
from speckleqc.errors import InputError, Refused, StoreError
from speckleqc.images import Image, write_image
from speckleqc.recipe import Recipe
from speckleqc.review.gauge_report import Folders, report
from speckleqc.review.repeatability import UNSET
from speckleqc.store.evidence import MIN_FREE_BYTES

MAX_PARTS = 100
MIN_PARTS = 2


class GoodParts:
    """They outlast a restart. A capture for another `subject`, such as another recipe, discards them."""

    def __init__(self, data_dir: Path, subject: str) -> None:
        self._all = data_dir / "good-parts"
        self._folder = self._all / digest_of(subject.encode(errors="replace"))

    def count(self, kind: str) -> int:
        """`kind` is reference, speckle or microscope."""
        return len(self._files(kind))

    @property
    def parts(self) -> int:
        return max(self.count("speckle"), self.count("microscope"))

    def add(self, images: Mapping[str, Image]) -> None:
        """By kind. A good part is measured from the last reference before it."""
        if max(self.parts, self.count("reference")) >= MAX_PARTS:
            raise Refused(f"{MAX_PARTS} captures are kept, which is enough. Propose limits, or discard them.")
        if "speckle" in images and not self.count("reference"):
            raise Refused("Capture a reference first: the part before it has moved.")
        if not self._folder.exists():
            shutil.rmtree(self._all, ignore_errors=True)
        number = 1 + max((int(path.name[:4]) for path in self._files("*")), default=0)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free < MIN_FREE_BYTES:
                raise StoreError("The disk is nearly full. Free some space, or discard the captures.")
            for kind, image in images.items():
                write_image(self._folder / f"{number:04}-{kind}.tif", image)
        except OSError as error:
            raise StoreError(f"Cannot keep the image: {error.strerror}. Free some disk space.") from None

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def study(self, recipe: Recipe) -> tuple[list[str], dict[str, Any]]:
        """The lines of `gauge`'s report, and the settings that it proposes."""
        if self.parts < MIN_PARTS:
            raise Refused(f"Capture at least {MIN_PARTS} good parts first.")
        with tempfile.TemporaryDirectory() as name:
            try:
                # Planting defects takes many minutes in large frames, and the line stands still meanwhile.
                lines, proposed = report(recipe, self._laid_out(Path(name)), plant_defects=False)
            except InputError as error:
                raise Refused(str(error).replace(f"{name}/", "")) from None
        return [line.replace(f"{name}/", "") for line in lines], yaml.safe_load(proposed) or {}

    def _laid_out(self, root: Path) -> Folders:
        """As links, in the folders that `gauge` takes."""
        references, links = self._files("reference"), {}
        for path in self._files("speckle"):
            links[f"good/{path.name}"] = path
            own = max(each for each in references if each < path)
            links[f"before/{path.name}" if len(references) > 1 else f"good/{own.name}"] = own
        links |= {f"surfaces/{path.name}": path for path in self._files("microscope")}
        for name, path in links.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).symlink_to(path)
        found = {path.name: path for path in root.iterdir()}
        return Folders(None, found.get("good"), found.get("before"), None, found.get("surfaces"))

    def _files(self, kind: str) -> list[Path]:
        return sorted(self._folder.glob(f"[0-9][0-9][0-9][0-9]-{kind}.tif"))


def ask_for_limits(section: dict[str, Any]) -> None:
    """Mark the whole part and each zone that has no limit, so that `gauge` proposes the usual one."""
    for place in (section, *(section.get("zones") or ())):
        if not place.get("limits"):
            place["limits"] = {"max_mm" if section.get("mm_per_px") else "max_px": UNSET}


def take_limits(settings: dict[str, Any], proposed: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Put the proposed limits into `settings`, and yield a row for each."""
    for name in ("displacement", "roughness"):
        if name not in proposed:
            continue
        section = settings[name] = settings.get(name) or {}
        places = [("whole part" if name == "displacement" else "surface", section, proposed[name])]
        for kind in ("zones", "points", "extensometers"):
            pairs = zip(section.get(kind) or (), proposed[name].get(kind, ()), strict=True)
            places += [(own["name"], own, theirs) for own, theirs in pairs]
        for place, own, theirs in places:
            for key, value in theirs.get("limits", {}).items():
                if value != UNSET:
                    limits = own["limits"] = own.get("limits") or {}
                    yield {"place": place, "key": key, "now": limits.get(key), "proposed": value}
                    limits[key] = value
        if "judge" not in proposed[name]:
            section.pop("judge", None)
