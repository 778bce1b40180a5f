"""A displacement field against a recipe's limits, for the whole part and for each zone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.field import Cells, Field, Status
from speckleqc.inspection import guard
from speckleqc.inspection.areas import Flags, Layout, Region, largest_patch
from speckleqc.inspection.guard import Band
from speckleqc.inspection.trust import (
    MIN_VALID_SHARE,
    doubts,
    fixed_pattern_doubts,
    no_part,
    place_text,
    spot_doubts,
)
from speckleqc.recipe import DisplacementLimits, DisplacementRecipe
from speckleqc.records.reasons import Breach, Reason

STRAIN_WAYS = 8  # the principal strain is the largest of the strains in about so many directions


@dataclass(frozen=True)
class Figure:
    """One number that a limit can bound."""

    code: Breach
    what: str
    band: Band
    unit: str


class Assessment:
    def __init__(self, field: Field, recipe: DisplacementRecipe, layout: Layout) -> None:
        self.field = field
        self._recipe = recipe
        self._part = field.on_part
        self._lost = self._part & ~field.valid & (field.status != Status.OUT_OF_VIEW)
        self._areas = [(None, layout.whole, recipe.limits)] + [
            (zone.name, layout.zones[zone.name], zone.limits) for zone in recipe.zones
        ]
        self._unfitted = recipe.remove_rigid_motion and field.rigid is None
        judged = field.without_rigid() if recipe.remove_rigid_motion else field
        self._length_px = np.hypot(judged.dx, judged.dy) + (np.nan if self._unfitted else 0)
        self._edge_cells = [] if self._unfitted else judged.edge_cells
        self._strain = np.abs(field.strain.principal)

        self.max_px = _largest(self._length_px)
        self.max_strain = _largest(self._strain)
        self.valid_share = float(field.valid[self._part].mean()) if self._part.any() else None

    def reasons(self) -> Iterator[Reason]:
        field, trust = self.field, self._recipe.trust
        if not self._part.any():
            yield no_part(field.status)
            return
        if self._unfitted:
            yield Reason(code="no_rigid_motion", message="Too few cells move as one to fit the rigid motion.")
        for zone, region, limits in self._areas:
            for _, figure, limit in self._limited(region, limits):
                if figure.band.high > limit:
                    yield _over(figure, limit, zone)
            failed = self._lost
            if limits.max_strain is not None:
                failed = failed | (field.valid & np.isnan(self._strain))
            yield from doubts(field, failed, region.cells & self._part, trust, zone)
        yield from spot_doubts(field, self._recipe)
        yield from fixed_pattern_doubts(field)

    def figures(self) -> Iterator[tuple[str | None, str, Band, float]]:
        """The zone, key, reading and limit of each limit that is set and could be measured."""
        for zone, region, limits in self._areas:
            for key, figure, limit in self._limited(region, limits):
                yield zone, key, figure.band, limit

    def _limited(self, region: Region, limits: DisplacementLimits) -> Iterator[tuple[str, Figure, float]]:
        for key, figure in self._figures(region, limits).items():
            if (limit := getattr(limits, key)) is not None:
                yield key, figure, limit

    def _figures(self, region: Region, limits: DisplacementLimits) -> dict[str, Figure]:
        """By the key of the limit. A figure that could not be measured is left out."""
        mm_per_px, area = self._recipe.mm_per_px or np.nan, region.cells & self._part
        cell_mm2 = (self.field.cell_px * mm_per_px) ** 2
        figures = {}

        def add(code: Breach, what: str, band: Band | None, *units: tuple[str, str, float]) -> None:
            if band:
                figures.update({key: Figure(code, what, band.times(per), unit) for key, unit, per in units})

        lengths = ("max_px", "px", 1), ("max_mm", "mm", mm_per_px)
        add("displacement_limit", "Displacement", self._longest_px(region), *lengths)
        strain = guard.largest(self._strain[area], self.field.strain_sigma[area], STRAIN_WAYS)
        add("strain_limit", "Strain", strain, ("max_strain", "", 1))
        if moving_px := limits.moving_px or (limits.moving_mm and limits.moving_mm / mm_per_px):
            sizes = ("max_moving_cells", "cells", 1), ("max_moving_mm2", "mm²", cell_mm2)
            add("moving_patch_limit", "A moving patch", self._moving_cells(area, moving_px), *sizes)
        if (self.valid_share or 0) >= MIN_VALID_SHARE:
            lost = largest_patch(area & self._lost) * self.field.cell_share
            sizes = ("max_lost_cells", "cells", 1), ("max_lost_mm2", "mm²", cell_mm2)
            add("lost_patch_limit", "A lost patch", Band(lost, lost, lost), *sizes)
            sizes = ("max_spot_px", "px", 1), ("max_spot_mm", "mm", mm_per_px)
            add("spot_limit", "A spot", self._largest_spot_px(region), *sizes)
        return figures

    def _longest_px(self, region: Region) -> Band | None:
        edge = [cell for cell in self._edge_cells if region.holds_edge_cell(cell)]
        length_px = np.append(self._length_px[region.cells], [np.hypot(cell.dx, cell.dy) for cell in edge])
        sigma = np.append(self.field.sigma[region.cells], [cell.sigma for cell in edge])
        return guard.largest(length_px, sigma)

    def _moving_cells(self, area: Flags, moving_px: float) -> Band:
        margins = 0, guard.fail_sigmas(int(area.sum())), -guard.PASS_SIGMAS
        moving = (self._length_px - margin * self.field.sigma > moving_px for margin in margins)
        return Band(*(largest_patch(area & cells) for cells in moving)).times(self.field.cell_share)

    def _largest_spot_px(self, region: Region) -> Band:
        size_px = max((spot.size_px for spot in self.field.spots if region.touches(spot)), default=0.0)
        return Band(size_px, size_px - BLOCK_PX, size_px + BLOCK_PX) if size_px else Band(0, 0, 0)


def _largest(values: Cells) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.max()) if known.size else None


def _over(figure: Figure, limit: float, zone: str | None) -> Reason:
    """A breach if the reading is surely over the limit, and a doubt if it only may be."""
    unit, (value, low, high) = f" {figure.unit}".rstrip(), figure.band
    found = f"{figure.what} of {value:.4g}{unit} in {place_text(zone)}"
    message = f"{found} is over the limit of {limit:g}{unit}."
    if low <= limit:
        message = (
            f"{found} is too close to the limit of {limit:g}{unit} to tell: it may be {max(low, 0):.3g} to "
            f"{high:.3g}{unit}. Larger cells and more light make the measurement finer."
        )
    return Reason(
        code=figure.code if low > limit else "uncertain",
        message=message,
        zone=zone,
        value=round(value, 6),
        limit=limit,
        unit=figure.unit or None,
    )
