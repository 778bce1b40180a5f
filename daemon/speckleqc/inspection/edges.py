"""What edge cells add to the figures of an area. They lie off the grid, on narrow arms and in strips."""

import math
from collections.abc import Sequence

import numpy as np

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.field import EdgeCell, Field
from speckleqc.displacement.rigid import Points
from speckleqc.inspection import guard

_NEIGHBOUR_CELLS = 0.5, 1.5  # a nearer cell shares most of its pixels, and a further one is no neighbour


def with_edge_cells(field: Field, cells: Flags, edge: Sequence[EdgeCell]) -> Flags:
    """These cells and these edge cells, in a grid with a margin for the strips."""
    if not edge:
        return cells
    side, margin = field.cell_px, 2 * math.ceil(field.cell_px / field.step_px)
    grid = np.pad(cells, margin)
    for cell in edge:
        # Each takes the place of the cell, in a grid without overlap, that holds its centre.
        (top, bottom), (left, right) = (
            (margin + math.ceil((place // side + end) * side / field.step_px) for end in (-0.5, 0.5))
            for place in (cell.y, cell.x)
        )
        grid[top:bottom, left:right] = True
    return grid


def highest_strain(field: Field, edge: Sequence[EdgeCell]) -> float:
    """The top of the guard band for the stretch between these edge cells and their neighbours.

    An arm's vectors are noisy, so a stretch counts only if noise does not explain it.
    """
    if not edge:
        return 0
    valid, own = field.valid, np.array(edge)
    of_grid = np.transpose([each[valid] for each in (field.x, field.y, field.dx, field.dy, field.sigma)])
    others = np.vstack([of_grid, field.edge_cells])
    nearest_px, furthest_px = np.multiply(_NEIGHBOUR_CELLS, field.cell_px)
    pairs = []
    for cell in own:
        around = others[np.abs(others[:, 0] - cell[0]) < furthest_px]
        apart_px = np.hypot(*(around - cell)[:, :2].T)
        pairs += [(cell, other) for other in around[(apart_px > nearest_px) & (apart_px < furthest_px)]]
    if not pairs:
        return 0
    first, second = np.array(pairs).swapaxes(0, 1)
    span = field.true_places(_complex(second[:, :2])) - field.true_places(_complex(first[:, :2]))
    strain = np.abs(np.abs(1 + _complex(second[:, 2:4] - first[:, 2:4]) / span) - 1)
    sigma = np.hypot(first[:, 4], second[:, 4]) / np.abs(span)
    clear = strain > guard.fail_sigmas(strain.size) * sigma
    return float((strain + guard.PASS_SIGMAS * sigma).max(where=clear, initial=0))


def _complex(pairs: Doubles) -> Points:
    return np.asarray(pairs[:, 0] + 1j * pairs[:, 1], np.complex128)
