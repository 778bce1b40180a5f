"""A stored result as the measurements that it was made from."""

from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.images import Image, read_image
from speckleqc.records.result import Roughness
from speckleqc.roughness.grade import Grade, RoughnessManifest

# Rounding for storage moves a figure by less than this.
ROUNDING_PX = 0.001
ROUNDING_STRAIN = 0.00004
ROUNDING_UM = 0.0006


def stored_grade(section: Roughness, manifest: RoughnessManifest) -> Grade:
    """Without Ra, nothing here tells whether the model was at an end of its range."""
    saturated = False
    if section.ra_um is not None and manifest.ra_range_um:
        low_um, high_um = manifest.ra_range_um
        saturated = not low_um + ROUNDING_UM < section.ra_um < high_um - ROUNDING_UM
    return Grade(**dict(section), saturated=saturated)


def kept_image(path: Path | None) -> Image | None:
    """None also for a file that is damaged, half written, or pruned just now."""
    try:
        return read_image(path) if path else None
    except InputError:
        return None
