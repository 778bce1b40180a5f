"""The frame part by part, so that a region which is blank, covered, repeated or different stands out."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, product
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[Any]

TILES = (6, 8)  # rows and columns
BLOCK_TILES = 3  # along each side of a block, which shows a smaller change than one tile can
TEXTURE_MAPS = slice(2, 4)  # of `tile_maps`: the two octaves that tell most of Ra
RECTANGLE_SHARES = (0.15, 0.75)  # of the frame, for `step_share`
MIN_REPEAT_PX = 20  # nearer than this, any surface resembles itself


def tile_maps(curvatures: Sequence[Floats], brightness: Floats) -> Floats:
    """(5, *TILES). Each map is a logarithm, less its mean.

    They are the finest curvature along x and along y, the curvature at the next two octaves, and brightness.
    """
    maps = np.array([*(np.log(_by_tile(np.abs(each)) + 1e-3) for each in curvatures), _by_tile(brightness)])
    return np.asarray(maps - maps.mean(axis=(1, 2), keepdims=True))


def deficits(changes: Floats) -> Floats:
    """(2, 5): how far the lowest tile, and the lowest block, lie under zero in each of the maps."""
    return -np.array([each.min(axis=(1, 2)) for each in (changes, _blocks(changes))])


def roughest_block(changes: Floats) -> float:
    """How much more texture one block has than the whole frame, in the logarithm."""
    return float(_blocks(changes[TEXTURE_MAPS]).mean(axis=0).max())


def step_share(changes: Floats, unmixing: Floats) -> float:
    """The share of the maps' variance that the best rectangle explains, after `unmixing` decorrelates them.

    A surface varies here and there, each map in its own way. A second surface changes all at one edge.
    """
    maps = unmixing @ changes.reshape(len(changes), -1)
    return float(((maps @ _rectangles()) ** 2).sum(axis=0).max() / ((maps**2).sum() + 1e-9))


def repeated_share(curvature: Floats) -> float:
    """The highest autocorrelation of the finest detail: about the share of the frame that is a copy."""
    sums = np.zeros([cv2.getOptimalDFTSize(side) for side in curvature.shape], np.float32)
    detail = np.sign(curvature, out=sums[: curvature.shape[0], : curvature.shape[1]])
    detail -= detail.mean()
    cv2.dft(sums, sums)  # in place, because new memory takes as long as the transform
    cv2.idft(cv2.mulSpectrums(sums, sums, 0, sums, conjB=True), sums, cv2.DFT_REAL_OUTPUT)
    whole, near = float(sums[0, 0]), np.arange(-MIN_REPEAT_PX, MIN_REPEAT_PX + 1)
    sums[np.ix_(near, near)] = 0
    return float(sums.max()) / whole if whole else 0.0


@cache
def _rectangles() -> Floats:
    """(tiles, rectangles): each rectangle of tiles against the rest, with a mean of 0 and a length of 1."""
    spans = [[np.isin(range(n), range(*ends)) for ends in combinations(range(n + 1), 2)] for n in TILES]
    masks = np.array([np.outer(rows, columns).ravel() for rows, columns in product(*spans)])
    shares = masks.mean(axis=1, keepdims=True)
    steps = (masks - shares)[(RECTANGLE_SHARES[0] < shares[:, 0]) & (shares[:, 0] <= RECTANGLE_SHARES[1])]
    return np.asarray(steps.T / np.linalg.norm(steps, axis=1))


def _by_tile(values: Floats) -> Floats:
    return cv2.resize(values, TILES[::-1], interpolation=cv2.INTER_AREA)


def _blocks(maps: Floats) -> Floats:
    return np.asarray(sliding_window_view(maps, (BLOCK_TILES, BLOCK_TILES), (1, 2)).mean(axis=(3, 4)))
