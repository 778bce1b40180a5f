"""The displacement at a point between the cells, and the change of length between two points."""

import cmath
import math
from itertools import product
from typing import NamedTuple

import numpy as np

from speckleqc.displacement.field import Field, Status
from speckleqc.displacement.series.sampling import sample
from speckleqc.inspection import guard
from speckleqc.inspection.figures import Reading
from speckleqc.inspection.guard import Band


class _Vector(NamedTuple):
    moved: complex  # dx + i dy
    sigma: float


class Interpolator:
    """Bilinear between the four nearest cells, and extrapolated at the rim or from an edge cell."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._origin = complex(field.x[0, 0], field.y[0, 0])
        self._step_px = field.step_px

    def point(self, at: complex) -> dict[str, Reading]:
        """By quantity. Nothing if the cells around the point have no vectors."""
        if not (vector := self._vector(at)):
            return {}
        values = {"displacement": abs(vector.moved), "dx": vector.moved.real, "dy": vector.moved.imag}
        return {name: _reading(value, vector.sigma, at) for name, value in values.items()}

    def extensometer(self, start: complex, end: complex) -> dict[str, Reading]:
        """The strain is the engineering strain: the change over the length in the reference."""
        first, second = self._vector(start), self._vector(end)
        if not first or not second:
            return {}
        span = complex(self._field.true_places(end) - self._field.true_places(start))
        length_px, middle = abs(span), (start + end) / 2
        change_px = abs(span + second.moved - first.moved) - length_px
        sigma = math.hypot(first.sigma, second.sigma)
        return {
            "change": _reading(change_px, sigma, middle),
            "strain": _reading(change_px / length_px, sigma / length_px, middle),
        }

    def _vector(self, at: complex) -> _Vector | None:
        field = self._field
        edge_px = min((abs(at - complex(cell.x, cell.y)) for cell in field.edge_cells), default=math.inf)
        if edge_px < field.cell_px and not np.any(
            np.abs(field.x + 1j * field.y - at)[field.valid] <= edge_px
        ):
            found = sample(field, np.array([at]))
            return _Vector(found.vectors.item(), found.sigma.item()) if found.status == Status.VALID else None
        return self._between_cells(at)

    def _between_cells(self, at: complex) -> _Vector | None:
        place, (rows, columns) = (at - self._origin) / self._step_px, self._field.x.shape
        row, column = min(max(round(place.imag), 0), rows - 1), min(max(round(place.real), 0), columns - 1)
        down, across = place.imag - row, place.real - column
        if max(abs(down), abs(across)) * self._step_px > self._field.cell_px:
            return None
        # The block of four cells that holds the point comes first, then the others around the nearest cell.
        for to_row, to_column in product(_ways(down), _ways(across)):
            shares = product(((0, 1 - down * to_row), (to_row, down * to_row)),
                             ((0, 1 - across * to_column), (to_column, across * to_column)))  # fmt: skip
            cells = [(row + i, column + j, a * b) for (i, a), (j, b) in shares if a * b]
            moved = sum((weight * self._cell(i, j) for i, j, weight in cells), 0j)
            if cmath.isfinite(moved):
                # Neighbouring cells may share pixels, so their errors are taken to add up in full.
                noise = sum(abs(weight) * self._field.sigma.item(i, j) for i, j, weight in cells)
                # A bend or a tear between the cells makes any interpolation uncertain.
                bend = abs(down) * self._bend(row, column, to_row, 0)
                bend += abs(across) * self._bend(row, column, 0, to_column)
                return _Vector(moved, math.hypot(noise, bend / 2))
        return None

    def _bend(self, row: int, column: int, down: int, across: int) -> float:
        """The second difference of the vectors at this cell, or else at the next one."""
        line = [self._cell(row + n * down, column + n * across) for n in (-1, 0, 1, 2)]
        bends = (abs(line[n] - 2 * line[n + 1] + line[n + 2]) for n in (0, 1))
        return next(filter(math.isfinite, bends), 0.0)

    def _cell(self, row: int, column: int) -> complex:
        dx, dy = self._field.dx, self._field.dy
        if 0 <= row < dx.shape[0] and 0 <= column < dx.shape[1]:
            return complex(dx.item(row, column), dy.item(row, column))
        return cmath.nan


def _ways(offset: float) -> tuple[int, int]:
    return (1, -1) if offset >= 0 else (-1, 1)


def _reading(value: float, sigma: float, at: complex) -> Reading:
    """The band's ends bound the size of the value, whatever its sign."""
    low, high = abs(value) - guard.fail_sigmas(1) * sigma, abs(value) + guard.PASS_SIGMAS * sigma
    return Reading(Band(value, low, high), sigma, (at.real, at.imag))
