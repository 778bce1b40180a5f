"""The file that `calibrate --lens` writes, and that a recipe names."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from speckleqc.displacement.lens import Lens
from speckleqc.settings.section import Number, Section
from speckleqc.settings.yaml_file import YamlFile

VERSION = 1

Side = Annotated[int, Field(ge=1, le=100_000)]
Term = Annotated[Number, Field(ge=-0.5, le=0.5)]


class LensFile(Section):
    format: Annotated[int, Field(ge=1)]
    frame_px: tuple[Side, Side]
    centre_px: tuple[Number, Number]
    k1: Term
    k2: Term


def read_lens(path: Path) -> Lens:
    file = YamlFile(path)
    found = file.parse(LensFile)
    if found.format > VERSION:
        raise file.error(("format",), "is newer than this speckleqc. Upgrade it, or calibrate again")
    if not all(0 <= place <= side for place, side in zip(found.centre_px, found.frame_px, strict=True)):
        raise file.error(("centre_px",), "lies outside the frame. Calibrate again")
    if min(1 + 3 * found.k1 * r2 + 5 * found.k2 * r2**2 for r2 in (0.5, 1, 1.5)) < 0.3:
        raise file.error(("k1",), "folds the image over, together with k2. Calibrate again")
    return Lens(found.frame_px, found.centre_px, found.k1, found.k2)


def lens_text(lens: Lens) -> str:
    (width, height), (x, y) = lens.frame_px, lens.centre_px
    return (
        "# Run 'speckleqc calibrate' again after a change of lens, focus or camera region.\n"
        f"format: {VERSION}\nframe_px: [{width}, {height}]\ncentre_px: [{x:.2f}, {y:.2f}]\n"
        f"k1: {lens.k1:.7f}\nk2: {lens.k2:.7f}\n"
    )
