"""A result's per-cell lists as arrays again, in the units that a picture shows."""

import numpy as np

from speckleqc.measure.field import Cells, Field
from speckleqc.measure.strain import Strain
from speckleqc.records.result import Displacement, PerCell


class ShownField:
    """The field as it was judged: less its rigid motion, where the recipe takes that out."""

    def __init__(self, section: Displacement) -> None:
        def cells(values: PerCell) -> Cells:
            return np.array(values, np.float64).reshape(section.rows, section.columns)

        x, y = np.meshgrid(section.x, section.y)
        status = np.array(section.status, np.uint8).reshape(x.shape)
        field = Field(
            *(section.cell_px, x, y, cells(section.dx), cells(section.dy)),
            *(cells(section.sigma), cells(section.quality), status, cells(section.overlap)),
        )
        self.rigid_removed = section.rigid_removed and field.rigid is not None
        self.field = field.without_rigid() if self.rigid_removed else field
        self.length_px = np.hypot(self.field.dx, self.field.dy)
        self.strain = Strain(**{name: cells(values) for name, values in section.strain}).principal
        self.unit, self.per_px = ("mm", section.mm_per_px) if section.mm_per_px else ("px", 1.0)

    def extent(self, height_px: int, width_px: int) -> tuple[float, float, float, float]:
        """The left, right, bottom and top edges of an area that starts at the image's corner."""
        left, right, bottom = ((edge_px - 0.5) * self.per_px for edge_px in (0, width_px, height_px))
        return left, right, bottom, left

    @property
    def grid_extent(self) -> tuple[float, float, float, float]:
        rows, columns = self.field.status.shape
        return self.extent(rows * self.field.cell_px, columns * self.field.cell_px)
