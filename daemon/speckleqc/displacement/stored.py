"""A result's displacement as the field that it was made from."""

import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.field import EdgeCell, Field, Spot
from speckleqc.displacement.lens import Lens
from speckleqc.displacement.part import PartArea
from speckleqc.displacement.rigid import Rigid
from speckleqc.displacement.strain import StrainField
from speckleqc.records.result import Displacement, PerCell


def stored_field(section: Displacement) -> Field:
    def cells(values: PerCell) -> Doubles:
        return np.array(values, np.float64).reshape(section.rows, section.columns)

    x, y = np.meshgrid(section.x, section.y)
    part, peak_px = section.part, np.zeros(x.shape)
    for cell, further_px in section.peaks:
        peak_px.flat[cell] = further_px
    field = Field(
        cell_px=section.cell_px,
        step_px=section.step_px or section.cell_px,
        x=x,
        y=y,
        dx=cells(section.dx),
        dy=cells(section.dy),
        sigma=cells(section.sigma),
        quality=cells(section.quality),
        status=np.array(section.status, np.uint8).reshape(x.shape),
        overlap=cells(section.overlap),
        background=np.isin(np.arange(x.size), part.background_cells if part else []).reshape(x.shape),
        part=PartArea(part.frame_px, part.area_px, part.outline) if part else None,
        peak_px=peak_px,
        window_share=section.window_share,
        edge_cells=[EdgeCell(**dict(cell)) for cell in section.edge_cells],
        spots=[Spot(**dict(spot)) for spot in section.spots or ()],
        smallest_spot_px=section.smallest_spot_px,
        lens=Lens(**dict(section.lens)) if section.lens else None,
        scaling=bool(section.rigid and section.rigid.scale_change is not None),
    )
    # Fill the cached properties: from rounded vectors, a tear or the fit could come out otherwise.
    vars(field).update(
        strain=StrainField(**{name: cells(getattr(section.strain, name)) for name in ("xx", "yy", "xy")}),
        rigid=section.rigid and Rigid(**dict(section.rigid)),
    )
    return field
