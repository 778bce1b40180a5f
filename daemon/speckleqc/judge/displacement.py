"""A displacement field against a recipe's limits, for the whole part and for each zone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from speckleqc.judge.areas import Flags, Layout, largest_patch
from speckleqc.judge.trust import doubts, place_text
from speckleqc.measure.field import Cells, Field, Status
from speckleqc.recipe import DisplacementLimits, DisplacementRecipe
from speckleqc.records.reasons import Breach, Reason

MIN_VALID_SHARE = 0.5  # with less, lost cells say more about the laser or the reference than about the part


@dataclass(frozen=True)
class Figure:
    """One number that a limit can bound."""

    code: Breach
    what: str
    value: float
    unit: str


class Assessment:
    def __init__(self, field: Field, recipe: DisplacementRecipe, layout: Layout) -> None:
        self._field = field
        self._recipe = recipe
        self._unmasked = field.status != Status.MASKED
        self._lost = self._unmasked & ~field.valid & (field.status != Status.OUT_OF_VIEW)
        self._areas = [(None, self._unmasked, recipe.limits)] + [
            (zone.name, layout.zones[zone.name] & self._unmasked, zone.limits) for zone in recipe.zones
        ]
        self._unfitted = recipe.remove_rigid_motion and field.rigid is None
        if self._unfitted:
            self._length_px = np.full(field.dx.shape, np.nan)
        else:
            judged = field.without_rigid() if recipe.remove_rigid_motion else field
            self._length_px = np.hypot(judged.dx, judged.dy)
        self._strain = np.abs(field.strain.principal)

        self.max_px = _largest(self._length_px)
        self.max_strain = _largest(self._strain)
        self.valid_share = float(field.valid[self._unmasked].mean()) if self._unmasked.any() else None

    def reasons(self) -> Iterator[Reason]:
        if self._unfitted:
            yield Reason(code="no_rigid_motion", message="Too few cells move as one to fit the rigid motion.")
        for zone, area, limits in self._areas:
            for _, figure, limit in self._limited(area, limits):
                if figure.value > limit:
                    yield _breach(figure, limit, zone)
            failed = self._lost
            if limits.max_strain is not None:
                failed = failed | (self._field.valid & np.isnan(self._strain))
            yield from doubts(self._field.status, failed, area, self._recipe.trust, zone)

    def figures(self) -> Iterator[tuple[str | None, str, float, float]]:
        """The zone, key, measured value and limit of each limit that is set and could be measured."""
        for zone, area, limits in self._areas:
            for key, figure, limit in self._limited(area, limits):
                yield zone, key, figure.value, limit

    def _limited(self, area: Flags, limits: DisplacementLimits) -> Iterator[tuple[str, Figure, float]]:
        for key, figure in self._figures(area, limits).items():
            if (limit := getattr(limits, key)) is not None:
                yield key, figure, limit

    def _figures(self, area: Flags, limits: DisplacementLimits) -> dict[str, Figure]:
        """By the key of the limit. A figure that could not be measured is left out."""
        mm_per_px = self._recipe.mm_per_px or np.nan
        cell_mm2 = (self._field.cell_px * mm_per_px) ** 2
        figures = {}
        if (length_px := _largest(self._length_px[area])) is not None:
            figures["max_px"] = Figure("displacement_limit", "Displacement", length_px, "px")
            figures["max_mm"] = Figure("displacement_limit", "Displacement", length_px * mm_per_px, "mm")
        if (strain := _largest(self._strain[area])) is not None:
            figures["max_strain"] = Figure("strain_limit", "Strain", strain, "")
        if limits.moving_px or limits.moving_mm:
            moving_px = limits.moving_px or (limits.moving_mm or 0) / mm_per_px
            cells = largest_patch(area & (self._length_px > moving_px))
            figures["max_moving_cells"] = Figure("moving_patch_limit", "A moving patch", cells, "cells")
            figures["max_moving_mm2"] = Figure(
                "moving_patch_limit", "A moving patch", cells * cell_mm2, "mm²"
            )
        if (self.valid_share or 0) >= MIN_VALID_SHARE:
            cells = largest_patch(area & self._lost)
            figures["max_lost_cells"] = Figure("lost_patch_limit", "A lost patch", cells, "cells")
            figures["max_lost_mm2"] = Figure("lost_patch_limit", "A lost patch", cells * cell_mm2, "mm²")
        return figures


def _largest(values: Cells) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.max()) if known.size else None


def _breach(figure: Figure, limit: float, zone: str | None) -> Reason:
    unit = f" {figure.unit}".rstrip()
    found = f"{figure.what} of {figure.value:.4g}{unit} in {place_text(zone)}"
    return Reason(
        code=figure.code,
        message=f"{found} is over the limit of {limit:g}{unit}.",
        zone=zone,
        value=round(figure.value, 6),
        limit=limit,
        unit=figure.unit or None,
    )
