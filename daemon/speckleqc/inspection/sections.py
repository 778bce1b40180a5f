"""Measurements as the sections of a result, rounded to well below their uncertainty."""

from typing import cast

import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.field import Field, Spot
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.recipe import DisplacementRecipe
from speckleqc.records.result import (
    Displacement,
    EdgeCellRecord,
    LensRecord,
    PartRecord,
    PerCell,
    RigidMotion,
    Roughness,
    SpotRecord,
    Strain,
)
from speckleqc.roughness.grade import Grade


def displacement_section(
    field: Field, assessment: Assessment, recipe: DisplacementRecipe, seat_px: tuple[int, int] = (0, 0)
) -> Displacement:
    checked = field.smallest_spot_px is not None
    strain, rigid, peak_px = field.strain, field.rigid, np.ravel(field.peak_px)
    return Displacement(
        rows=field.x.shape[0],
        columns=field.x.shape[1],
        cell_px=field.cell_px,
        step_px=field.step_px,
        mm_per_px=recipe.mm_per_px,
        x=field.x[0].tolist(),
        y=field.y[:, 0].tolist(),
        dx=_listed(field.dx, 4),
        dy=_listed(field.dy, 4),
        sigma=_listed(np.maximum(field.sigma, 1e-4), 4),  # rounding must not claim a perfect vector
        quality=_listed(field.quality, 2),
        status=field.status.ravel().tolist(),
        overlap=_listed(field.overlap, 2),
        strain=Strain(
            xx=_listed(strain.xx, 5),
            yy=_listed(strain.yy, 5),
            xy=_listed(strain.xy, 5),
            sigma=_listed(np.maximum(field.strain_sigma, 1e-5) + 0 * strain.xx, 5),
            gauge_px=field.gauge_px,
        ),
        rigid=RigidMotion(
            dx_px=round(rigid.dx_px, 4),
            dy_px=round(rigid.dy_px, 4),
            degrees=round(rigid.degrees, 5),
            scale_change=_rounded(rigid.scale_change, 7),
        )
        if rigid
        else None,
        rigid_removed=recipe.remove_rigid_motion,
        max_px=_rounded(assessment.max_px, 4),
        max_strain=_rounded(assessment.max_strain, 6),
        valid_share=_rounded(assessment.valid_share, 4),
        part=_part(field, recipe, seat_px),
        outlines=assessment.layout.outlines,
        edge_cells=[
            EdgeCellRecord(
                x=round(x, 2),
                y=round(y, 2),
                dx=round(dx, 4),
                dy=round(dy, 4),
                sigma=round(max(sigma, 1e-4), 4),
            )
            for x, y, dx, dy, sigma in field.edge_cells
        ],
        spots=[_spot(spot) for spot in field.spots] if checked else None,
        peaks=[(cell, round(float(peak_px[cell]), 4)) for cell in np.flatnonzero(peak_px).tolist()],
        smallest_spot_px=_rounded(field.smallest_spot_px, 1),
        lens=LensRecord(**vars(field.lens)) if field.lens else None,
        window_share=_rounded(field.window_share, 3),
    )


def _spot(spot: Spot) -> SpotRecord:
    return SpotRecord(**{name: round(value, 1) for name, value in spot._asdict().items()})


def _part(field: Field, recipe: DisplacementRecipe, seat_px: tuple[int, int]) -> PartRecord | None:
    if not (part := field.part):
        return None
    return PartRecord(
        frame_px=part.frame_px,
        area_px=part.area_px,
        area_mm2=recipe.mm_per_px and round(part.area_px * recipe.mm_per_px**2, 4),
        outline=part.outline,
        background_cells=np.flatnonzero(field.background).tolist(),
        seat_px=seat_px,
    )


def roughness_section(grade: Grade) -> Roughness:
    interval_um, probabilities = grade.interval_um, grade.probabilities
    return Roughness(
        roughness_class=grade.roughness_class,
        ra_um=_rounded(grade.ra_um, 3),
        interval_um=interval_um and (round(interval_um[0], 3), round(interval_um[1], 3)),
        probabilities=probabilities and tuple(round(each, 4) for each in probabilities),
    )


def _listed(cells: Doubles, decimals: int) -> PerCell:
    values = np.round(cells.astype(np.float64), decimals).ravel() + 0.0  # adding 0.0 turns -0.0 into 0.0
    listed = values.astype(object)
    listed[~np.isfinite(values)] = None
    return cast(PerCell, listed.tolist())


def _rounded(value: float | None, decimals: int) -> float | None:
    return None if value is None else round(value, decimals)
