"""A field's vectors between its cells. Places and vectors are complex numbers, x + iy."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.criteria import REACH_CELLS, STRAY_PX
from speckleqc.displacement.field import Field, Status
from speckleqc.displacement.rigid import Points
from speckleqc.displacement.series.slopes import slopes_of


class SampledField(NamedTuple):
    vectors: Points  # a guess from the nearest valid cell, where the status is not VALID
    sigma: Doubles
    quality: Doubles
    stretch: Doubles  # the factor by which lengths grew there, as the rms over all directions
    status: NDArray[np.uint8]


def sample(field: Field, places: Points) -> SampledField:
    """Bilinear interpolation with half of each cell's slope, which is exact for quadratic motion.

    A place whose nearest cell was lost is lost too, so that interpolation never fills in a defect.
    """
    step_px, centres, vectors = field.step_px, field.x + 1j * field.y, field.dx + 1j * field.dy
    last_row, last_column = np.subtract(vectors.shape, 1)
    on_grid = (places - centres[0, 0]) / step_px
    rows, columns = on_grid.imag.clip(0, last_row), on_grid.real.clip(0, last_column)
    nearest = np.rint(rows).astype(int), np.rint(columns).astype(int)
    if not field.valid.any():
        unknown = np.full(places.shape, np.nan)
        return SampledField(np.zeros_like(places), unknown, unknown, unknown, _causes(field)[nearest])
    anchor = tuple(each[nearest] for each in nearest_of(field.valid))
    slopes = slopes_of(vectors, field.cell_px, step_px)

    def change(cells: Any, way: Points) -> Points:
        return np.asarray(slopes.along_x[cells] * way.real + slopes.along_y[cells] * way.imag)

    used = [(anchor, np.full(places.shape, 1e-9))]
    for down, across in np.ndindex(2, 2):
        row, column = rows.astype(int) + down, columns.astype(int) + across
        weight = (1 - np.abs(rows - row)) * (1 - np.abs(columns - column))
        cells = row.clip(max=last_row), column.clip(max=last_column)
        stray_px = np.abs(vectors[cells] - vectors[anchor] - change(anchor, centres[cells] - centres[anchor]))
        untorn = stray_px < STRAY_PX + 6 * field.sigma[anchor] + slopes.bend[anchor] * step_px**2
        kept = tuple(np.where(untorn, each, other) for each, other in zip(cells, anchor, strict=True))
        used.append((kept, weight * untorn))
    total = sum(weight for _, weight in used)

    def mean(values: NDArray[Any]) -> Any:
        return sum(weight * values[cells] for cells, weight in used) / total

    middle, sigma, quality = mean(centres), mean(field.sigma), mean(field.quality)
    # Between cells that share no pixels, some of their noise averages out.
    own_share = (step_px / field.cell_px) ** 2
    sigma *= np.sqrt(1 - own_share + own_share * np.sqrt(sum((weight / total) ** 2 for _, weight in used)))
    found = mean(vectors) + sum(w * change(cells, middle - centres[cells]) for cells, w in used) / total / 2
    for cell in field.edge_cells:
        centre = complex(cell.x, cell.y)
        if (closer := np.abs(places - centre) < np.minimum(np.abs(places - middle), field.cell_px)).any():
            middle[closer], found[closer], sigma[closer] = centre, complex(cell.dx, cell.dy), cell.sigma
    beyond_px = np.abs(places - middle)
    found += change(anchor, places - middle)
    bent_px = slopes.bend[anchor] * beyond_px * (beyond_px + field.cell_px / 2) / 2
    sigma = np.hypot(sigma * (1 + beyond_px / field.cell_px), bent_px)
    stretch = np.hypot(np.abs(1 + slopes.along_x), np.abs(1j + slopes.along_y))[anchor] / np.sqrt(2)
    at_an_edge = ~field.on_part | (field.status == Status.OUT_OF_VIEW)
    reached = field.valid[nearest] | (at_an_edge[nearest] & (beyond_px < REACH_CELLS * field.cell_px))
    return SampledField(
        found, sigma, quality, stretch, np.where(reached, np.uint8(Status.VALID), _causes(field)[nearest])
    )


def nearest_of(cells: Flags) -> tuple[NDArray[np.intp], ...]:
    """For every cell, the row and the column of the nearest of these."""
    labels = cv2.distanceTransformWithLabels(
        (~cells).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    return tuple(each[labels.astype(np.intp) - 1] for each in np.nonzero(cells))


def _causes(field: Field) -> NDArray[np.uint8]:
    """Material that lies under a mask is out of view."""
    return np.where(field.status == Status.MASKED, np.uint8(Status.OUT_OF_VIEW), field.status)
