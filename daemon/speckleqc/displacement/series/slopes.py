"""How a field's vectors change from place to place. Vectors are complex numbers, dx + i dy."""

from typing import NamedTuple

import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.criteria import TEAR_SLOPE
from speckleqc.displacement.rigid import Points


class Slopes(NamedTuple):
    along_x: Points  # for each cell, per pixel
    along_y: Points
    bend: Doubles  # the size of the second derivative, per square pixel


def slopes_of(vectors: Points, cell_px: int, step_px: int) -> Slopes:
    """Known in every cell. One without neighbours gets the typical slope, and no slope crosses a tear."""
    stride = max(round(cell_px / 2 / step_px), 1)  # nearer cells share too many pixels to give a slope
    along_x, bend_x = _down_columns(vectors.T, stride, step_px)
    along_y, bend_y = _down_columns(vectors, stride, step_px)
    return Slopes(along_x.T, along_y, np.fmax(bend_x.T, bend_y))


def typical(values: Points) -> complex:
    """The median of the known values; 0 if there is none."""
    known = values[np.isfinite(values)]
    return complex(np.median(known.real), np.median(known.imag)) if known.size else 0j


def _down_columns(vectors: Points, stride: int, step_px: int) -> tuple[Points, Doubles]:
    span_px = stride * step_px
    padded = np.pad(vectors, ((2 * stride, 2 * stride), (0, 0)), constant_values=np.nan)
    steps = (padded[stride:] - padded[:-stride]) / span_px
    before, up, down, after = (steps[n * stride :][: len(vectors)] for n in range(4))
    usual = typical(up)
    calmer = np.where(np.isnan(up) | (np.abs(down - usual) < np.abs(up - usual)), down, up)
    change = np.abs(down - up)
    slope = np.where(change < TEAR_SLOPE, (up + down) / 2, calmer)
    change = np.where(change < TEAR_SLOPE, change, np.fmin(np.abs(up - before), np.abs(after - down)))
    return np.where(np.isnan(slope), usual, slope), np.minimum(np.nan_to_num(change), TEAR_SLOPE) / span_px
