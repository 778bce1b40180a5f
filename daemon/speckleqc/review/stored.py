"""A stored result as the measurements that it was made from."""

from pathlib import Path

import numpy as np

from speckleqc.errors import InputError
from speckleqc.images import Image, read_image
from speckleqc.inference.grade import Grade, RoughnessManifest
from speckleqc.measure.field import Cells, Field
from speckleqc.measure.rigid import Rigid
from speckleqc.measure.strain import Strain
from speckleqc.records.result import Displacement, PerCell, Roughness

# Rounding for storage moves a figure by less than this.
ROUNDING_PX = 0.0005
ROUNDING_STRAIN = 0.00002
ROUNDING_UM = 0.0006


def stored_field(section: Displacement) -> Field:
    def cells(values: PerCell) -> Cells:
        return np.array(values, np.float64).reshape(section.rows, section.columns)

    x, y = np.meshgrid(section.x, section.y)
    field = Field(
        cell_px=section.cell_px,
        x=x,
        y=y,
        dx=cells(section.dx),
        dy=cells(section.dy),
        sigma=cells(section.sigma),
        quality=cells(section.quality),
        status=np.array(section.status, np.uint8).reshape(x.shape),
        overlap=cells(section.overlap),
    )
    # Fill the cached properties: from rounded vectors, a tear or the fit could come out otherwise.
    vars(field).update(
        strain=Strain(**{name: cells(values) for name, values in section.strain}),
        rigid=section.rigid and Rigid(**dict(section.rigid)),
    )
    return field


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
