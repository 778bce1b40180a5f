"""The paper's four overlaps, and the inputs from which a network picks one for a cell.

An overlap is the number of cell sides added on each side of a cell to make its window. Training and
inference both call the functions here. `cells` is a (rows, columns) mask with at least one cell set,
and results follow its cells row by row.
"""

from collections.abc import Callable
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Flags, Floats
from speckleqc.displacement.overlap.rings import ring_matches

Network = Literal["context", "paper"]

OVERLAPS = np.array([0, 0.5, 2.5, 5.5])
SHIFT_LIMITS = np.array([0.2, 0.7, 2.0])  # in cell sides: the largest shift of each class but the last
PAIR_PX = 50

_SELF_AND_NEIGHBOURS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_BORDER_CELLS = 5  # a neighbour, and the reach of its search


def overlap_class(dx: NDArray[Any], dy: NDArray[Any], cell_px: int) -> NDArray[np.intp]:
    """The index into OVERLAPS that a true shift calls for."""
    larger = np.maximum(np.abs(dx), np.abs(dy))
    return np.asarray(np.searchsorted(SHIFT_LIMITS, larger / cell_px))


def cell_pairs(reference: NDArray[Any], image: NDArray[Any], cell_px: int, cells: Flags) -> Floats:
    """The paper's input, (cells, 50, 50, 2): a cell in both frames, in its own standard deviations."""
    pairs = []
    for top, left in np.argwhere(cells) * cell_px:
        pair = np.dstack([frame[top : top + cell_px, left : left + cell_px] for frame in (reference, image)])
        small = cv2.resize(pair.astype(np.float32), (PAIR_PX, PAIR_PX), interpolation=cv2.INTER_AREA)
        mean, deviation = (each.ravel() for each in cv2.meanStdDev(small))
        pairs.append((small - mean) / (deviation + 1e-3))
    return np.array(pairs, np.float32).clip(-4, 4)


def match_profiles(reference: NDArray[Any], image: NDArray[Any], cell_px: int, cells: Flags) -> Floats:
    """The input with context, (cells, rings, 1, 5): `ring_matches` of a cell and of its four neighbours.

    Two cells that moved over one side apart share no material, so a pair alone cannot tell how far.
    A neighbour outside the grid gives zeros.
    """
    chosen = np.argwhere(cells)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    needed = np.argwhere(cv2.dilate(cells.astype(np.uint8), cross))
    first, last = np.maximum(chosen.min(axis=0) - _BORDER_CELLS, 0), chosen.max(axis=0) + _BORDER_CELLS
    area = tuple(
        slice(start * cell_px, (stop + 1) * cell_px) for start, stop in zip(first, last, strict=True)
    )
    profiles = np.pad(ring_matches(reference[area], image[area], cell_px, needed - first), ((0, 1), (0, 0)))

    slot = np.full(np.add(cells.shape, 2), len(needed))
    slot[tuple(needed.T + 1)] = np.arange(len(needed))
    around = chosen[:, None] + _SELF_AND_NEIGHBOURS + 1
    return np.ascontiguousarray(profiles[slot[around[..., 0], around[..., 1]]].transpose(0, 2, 1)[:, :, None])


INPUTS: dict[Network, Callable[[NDArray[Any], NDArray[Any], int, Flags], Floats]] = {
    "context": match_profiles,
    "paper": cell_pairs,
}
