"""A result's per-cell lists as arrays again, in the units that a picture shows."""

import numpy as np

from speckleqc.displacement.stored import stored_field
from speckleqc.records.result import Displacement


class ShownField:
    """The field as it was judged: less its rigid motion, where the recipe takes that out."""

    def __init__(self, section: Displacement) -> None:
        field = stored_field(section)
        self.rigid_note = ",\nless rigid motion" if section.rigid_removed and field.rigid is not None else ""
        self.field = field.without_rigid() if self.rigid_note else field
        self.length_px = np.hypot(self.field.dx, self.field.dy)
        self.strain_field, self.strain = field.strain, field.strain.principal
        self.unit, self.per_px = ("mm", section.mm_per_px) if section.mm_per_px else ("px", 1.0)

    def extent(self, height_px: int, width_px: int) -> tuple[float, float, float, float]:
        """The left, right, bottom and top edges of an area that starts at the image's corner."""
        left, right, bottom = ((edge_px - 0.5) * self.per_px for edge_px in (0, width_px, height_px))
        return left, right, bottom, left

    @property
    def frame_extent(self) -> tuple[float, float, float, float]:
        return self.extent(*self.field.part.frame_px[::-1]) if self.field.part else self.grid_extent

    @property
    def grid_extent(self) -> tuple[float, float, float, float]:
        """Each cell is drawn one step wide, around its centre."""
        x, y, half_px = self.field.x[0], self.field.y[:, 0], self.field.step_px / 2
        edges_px = x[0] - half_px, x[-1] + half_px, y[-1] + half_px, y[0] - half_px
        left, right, bottom, top = (float(edge_px * self.per_px) for edge_px in edges_px)
        return left, right, bottom, top
