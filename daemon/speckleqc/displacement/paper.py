"""Registration on overlapping grids, as its paper gives it: one window a cell, and a whole-pixel peak.

It is for reproducing and comparing. It answers for every cell and cannot tell a false vector, so no
verdict may rest on it. docs/overlap.md cites the paper.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyfftw
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.field import Field, Status
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.search.correlation import cross_power

ROUNDING_SIGMA_PX = 12**-0.5
WINDOWS_PER_TASK = 64


class _PaperWindow(NamedTuple):
    cell: tuple[int, int]
    area: tuple[slice, slice]


def measure_paper(reference: NDArray[Any], image: NDArray[Any], cell_px: int, overlaps: Doubles) -> Field:
    """The field from `reference` to `image`, with each cell's overlap in cell sides; NaN masks a cell.

    `sigma` is the rounding to whole pixels alone, and `quality` the height of the peak.
    """
    grid = Grid(reference.shape, cell_px)
    by_shape: dict[tuple[int, int], list[_PaperWindow]] = defaultdict(list)
    for row, column in np.argwhere(np.isfinite(overlaps)).tolist():
        margin = int(cell_px * overlaps[row, column])
        rows, columns = (
            slice(max(k * cell_px - margin, 0), (k + 1) * cell_px + margin) for k in (row, column)
        )
        by_shape[reference[rows, columns].shape].append(_PaperWindow((row, column), (rows, columns)))
    found = np.full((3, *overlaps.shape), np.nan)

    def register(windows: list[_PaperWindow]) -> None:
        height, width = reference[windows[0].area].shape
        pair = pyfftw.empty_aligned((2, height, width), np.float32)
        # The spectra are transposed in memory, which makes the pass along their columns faster.
        spectra = pyfftw.empty_aligned((2, width // 2 + 1, height), np.complex64)
        forward = pyfftw.FFTW(pair, spectra.swapaxes(1, 2), (1, 2), flags=["FFTW_ESTIMATE"])
        back = pyfftw.FFTW(spectra[0].T, pair[0], (0, 1), "FFTW_BACKWARD", ["FFTW_ESTIMATE"])
        # Scaled down, so that the cross-power of 16-bit frames stays inside float32.
        taper = np.outer(np.blackman(height), np.blackman(width)).astype(np.float32) / (height * width)
        for (row, column), area in windows:
            np.multiply(image[area], taper, out=pair[0])
            np.multiply(reference[area], taper, out=pair[1])
            forward.execute()
            # The paper's high-pass emphasis is a positive gain on both spectra, which normalising cancels.
            cross_power(spectra[0].ravel(), spectra[1].ravel(), 0.0)
            plane = back()
            y, x = divmod(int(plane.argmax()), width)
            found[:, row, column] = _signed(x, width), _signed(y, height), plane[y, x]

    step = WINDOWS_PER_TASK
    parallel_map(
        register, [alike[i : i + step] for alike in by_shape.values() for i in range(0, len(alike), step)]
    )
    dx, dy, quality = found
    masked = np.isnan(dx)
    status = np.where(masked, Status.MASKED, Status.VALID).astype(np.uint8)
    sigma = np.where(masked, np.nan, ROUNDING_SIGMA_PX)
    return Field(
        cell_px, grid.x[grid.published], grid.y[grid.published], dx, dy, sigma, quality, status, overlaps
    )


def _signed(index: int, side: int) -> int:
    return (index + side // 2) % side - side // 2
