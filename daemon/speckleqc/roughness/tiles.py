"""The frame part by part, so that a region which is blank, covered, repeated or different stands out."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[Any]

TILES = (6, 8)  # rows and columns
BLOCK_TILES = 3  # along each side of a block, which shows a smaller change than one tile can
TEXTURE_MAPS = slice(2, 4)  # of `tile_maps`: the two octaves that tell most of Ra
MIN_REPEAT_PX = 20  # nearer than this, any surface resembles itself


def tile_maps(octaves: Sequence[Floats]) -> Floats:
    """(5, *TILES) from a pyramid of the image's logarithm. Each map is a logarithm, less its mean.

    They are the finest curvature along x and along y, the curvature at the next two octaves, and brightness.
    """
    bands = [cv2.Sobel(octaves[0], -1, *order) for order in ((2, 0), (0, 2))]
    bands += [cv2.Laplacian(octave, -1, ksize=3) for octave in octaves[1:3]]
    maps = np.array([*(np.log(_by_tile(np.abs(band)) + 1e-3) for band in bands), _by_tile(octaves[2])])
    return np.asarray(maps - maps.mean(axis=(1, 2), keepdims=True))


def deficits(changes: Floats) -> Floats:
    """(2, 5): how far the lowest tile, and the lowest block, lie under zero in each of the maps."""
    return -np.array([each.min(axis=(1, 2)) for each in (changes, _blocks(changes))])


def roughest_block(changes: Floats) -> float:
    """How much more texture one block has than the whole frame, in the logarithm."""
    return float(_blocks(changes[TEXTURE_MAPS]).mean(axis=0).max())


def repeated_share(image: Floats) -> float:
    """The highest autocorrelation of the finest detail: about the share of the frame that is a copy."""
    detail = np.sign(cv2.Laplacian(image, -1, ksize=3))
    padding = [(0, cv2.getOptimalDFTSize(side) - side) for side in image.shape]
    spectrum = cv2.dft(np.pad(detail - detail.mean(), padding))
    sums = cv2.idft(cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    whole, near = float(sums[0, 0]), np.arange(-MIN_REPEAT_PX, MIN_REPEAT_PX + 1)
    sums[np.ix_(near, near)] = 0
    return float(sums.max()) / whole if whole else 0.0


def _by_tile(values: Floats) -> Floats:
    return cv2.resize(values, TILES[::-1], interpolation=cv2.INTER_AREA)


def _blocks(maps: Floats) -> Floats:
    return np.asarray(sliding_window_view(maps, (BLOCK_TILES, BLOCK_TILES), (1, 2)).mean(axis=(3, 4)))
