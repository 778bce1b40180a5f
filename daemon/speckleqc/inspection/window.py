"""Finding a dirty window from one pair of frames, before the station has learned its pattern.

The dirt cancels in the difference of the frames, so that difference shows the surface alone. A few squares
of it are enough to tell how the surface changed.
"""

import math
from dataclasses import replace
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.displacement.criteria import (
    BLUR_ERROR,
    DIRTY_SHARE,
    HELD_PX,
    LONE_PIXEL,
    MAX_HELD_FACTOR,
    MAX_ONE_LEVEL,
    MAX_SIGMA_PX,
    MAX_SKEW,
    MIMICKED_HOLD,
    MIN_CHANGE,
    MIN_DARK_CHANGE,
    MIN_EXCHANGE,
    NOISE_DARK_CHANGE,
    ONE_WAY,
    SPECKLE_DARK_CHANGE,
    SPECKLE_TAILS,
    TORN_PX,
)
from speckleqc.displacement.dirt import without_cells
from speckleqc.displacement.field import Field
from speckleqc.images import Image
from speckleqc.inspection.closeup import MARGIN_PX, Frames, contrast, smoothed
from speckleqc.inspection.trust import exactly_still

SIDE_PX = 88
SQUARES = 6
_SPECKLE_PX = 3.5  # coarser speckle is binned to about this size
_INNER = np.s_[:, MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
_UNEVEN_PX = 21  # the side of the square in which a surface's own uneven motion is taken out
_LIGHT_PX = 5  # likewise for fringes and shadows
_BAND = 0.3, 1.2  # radians to a pixel: above the lighting, and below the noise
_WEDGE = math.cos(math.radians(30)) ** 2
_LEVELS = 8  # of brightness


class _Square(NamedTuple):
    cell: tuple[int, int]
    before: Floats
    after: Floats
    one_level: float  # the largest share of either frame's pixels that have the same value


class _Shape(NamedTuple):
    """Of the change in pixels of one brightness. Noise, and speckle that decorrelates, make it normal."""

    skew: float
    tails: float  # their weight: 1 for a normal distribution
    dark_change: float  # its variance in dark pixels over that in bright ones

    @property
    def of_one_speckle(self) -> bool:
        return SPECKLE_TAILS[0] < self.tails < SPECKLE_TAILS[1] and self.dark_change > SPECKLE_DARK_CHANGE[0]

    @property
    def of_exchange(self) -> bool:
        """A layer that is exchanged for another brings its own distribution."""
        like_one_layer = NOISE_DARK_CHANGE < self.dark_change < SPECKLE_DARK_CHANGE[1]
        long_tails = self.tails > SPECKLE_TAILS[1] and not like_one_layer
        return long_tails or self.tails < SPECKLE_TAILS[0] or self.dark_change < MIN_DARK_CHANGE


def through_window(field: Field, frames: Frames) -> Field:
    """The field without the vectors that a still layer has made, and less sure of those that it shortened."""
    length_px = np.hypot(field.dx, field.dy)
    near_rest = length_px < HELD_PX
    binning = min(max(round(frames.speckle_px / _SPECKLE_PX), 1), min(frames.image.shape) // SIDE_PX)
    if not binning or not (squares := _squares(field, near_rest, frames, binning)):
        return field
    changed, one_way, held_px = np.transpose([_left_over(square) for square in squares])
    # A known share of dirt has already decided, and more exactly.
    if (field.window_share or 0) <= DIRTY_SHARE and _other_surface(field, squares, float(np.median(changed))):
        return replace(without_cells(field, near_rest), layered=True)
    short_px = np.zeros(near_rest.shape)
    if np.median(one_way) > _least_one_way(len(squares)):
        short_px[near_rest] = binning * held_px[one_way > ONE_WAY].max()
    for index in np.flatnonzero(one_way > _least_one_way(1)):
        cell = squares[index].cell
        around = np.hypot(field.x - field.x[cell], field.y - field.y[cell]) < binning * SIDE_PX
        short_px = np.maximum(short_px, binning * held_px[index] * (around & near_rest))
    if not short_px.any():
        return field
    # A surface that tilts also changes its speckle more in one direction.
    if _shape([each for each, way in zip(squares, one_way, strict=True) if way > ONE_WAY]).of_one_speckle:
        short_px = np.fmin(short_px, MIMICKED_HOLD * length_px)
    wrong = short_px / 3 > MAX_SIGMA_PX
    sigma = np.hypot(field.sigma, short_px / 3)
    return without_cells(replace(field, sigma=sigma, layered=bool(wrong.any())), wrong)


def _least_one_way(count: int) -> float:
    """Fewer squares are noisier."""
    return math.pow(ONE_WAY, math.sqrt(SQUARES / count))


def _squares(field: Field, cells: Flags, frames: Frames, binning: int) -> list[_Square]:
    """Around the worst of these cells, and then around those that lie furthest from the ones before."""
    if not cells.any():
        return []
    side, (height, width) = binning * SIDE_PX, frames.image.shape
    span = np.ones((2 * max(math.ceil((side - field.cell_px) / 2 / field.step_px), 0) + 1,) * 2, np.uint8)
    for each in (field.dx, field.dy):
        known = np.nan_to_num(each, nan=2 * TORN_PX)
        cells = cells & (cv2.morphologyEx(known, cv2.MORPH_GRADIENT, span) < TORN_PX / 2)
    lefts = (field.x[cells] - side / 2).clip(0, width - side).astype(int)
    tops = (field.y[cells] - side / 2).clip(0, height - side).astype(int)
    squares: list[_Square] = []
    indices, wanted, apart_px = np.argwhere(cells), 2 - field.quality[cells], np.full(tops.size, np.inf)
    for _ in range(3 * SQUARES):
        if len(squares) == SQUARES or not wanted.any():
            break
        index = wanted.argmax()
        box = np.s_[tops[index] : tops[index] + side, lefts[index] : lefts[index] + side]
        if frames.measured[box].all():
            squares.append(_square(tuple(indices[index]), frames.reference[box], frames.image[box]))
        apart_px = np.minimum(apart_px, np.hypot(tops - tops[index], lefts - lefts[index]))
        wanted = np.where(apart_px > 0.75 * side, apart_px, 0)
    return squares


def _square(cell: tuple[int, int], *pieces: Image) -> _Square:
    before, after = (
        contrast(cv2.resize(piece.astype(np.float32), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA))
        for piece in pieces
    )
    # A few pixels that flicker would decide the shape of the whole change.
    change = after - before
    lone = change - cv2.medianBlur(change, 3)
    after -= lone * (np.abs(lone) > LONE_PIXEL * _middle(np.abs(change).ravel()))
    one_level = max(np.bincount(piece.ravel()).max() / piece.size for piece in pieces)
    return _Square(cell, before, after, float(one_level))


def _left_over(square: _Square) -> tuple[float, float, float]:
    """What remains of the difference after one shift, a gain and a blur.

    Returns its share of the pattern, its power along the shift over that across, and by how many pixels the
    shift reads short. Two layers that move by 0 and by u read as v, and leave the slope of the pattern
    along u with v (u - v) times its power.
    """
    mean = (square.before + square.after) / 2
    orders = (1, 0), (0, 1), (0, 0), (2, 0), (1, 1), (0, 2)
    layers = np.array([smoothed(square.after - square.before), *(smoothed(mean, *each) for each in orders)])
    # A sensor's row noise also runs one way, so the mean of each column and row is taken out.
    layers = layers[_INNER].copy()
    even = np.full(layers.shape[1], 1 / layers.shape[1], np.float32)
    layers -= (even @ layers)[:, None]
    layers -= (layers @ even)[..., None]
    change, terms, flat = layers[0], layers[1:], layers[1:].reshape(len(orders), -1)
    weights = cv2.solve(flat @ flat.T, flat @ change.reshape(-1, 1), flags=cv2.DECOMP_SVD)[1].ravel()
    rest = change - (weights @ flat).reshape(change.shape)
    for slope in terms[:2]:
        product, energy = (cv2.blur(slope * each, (_UNEVEN_PX, _UNEVEN_PX)) for each in (rest, slope))
        rest -= slope * product / (energy + 1e-12)
    taper, band, waves = _spectrum(len(rest))
    left, whole = (
        np.abs(cv2.dft(each * taper, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64).take(band)) ** 2
        for each in (rest, terms[2])
    )
    shift = complex(*weights[:2])
    along = (waves * np.exp(-1j * np.angle(shift))).real ** 2
    wedges = along > _WEDGE * np.abs(waves) ** 2, along < (1 - _WEDGE) * np.abs(waves) ** 2
    # Medians, as fringes and the edges of shadows fill only a few frequencies.
    ratio = left / (whole + 1e-12)
    with_it, across = (_middle(ratio[wedge]) for wedge in wedges)
    excess_px2 = max(with_it - across, 0) / _middle(along[wedges[0]])
    rest_energy, pattern_energy, blur_energy = (
        cv2.norm(each, cv2.NORM_L2SQR) for each in (rest, terms[2], weights[3:] @ flat[3:])
    )
    changed = rest_energy / (2 * pattern_energy + 1e-9)
    if math.sqrt(excess_px2) >= MAX_HELD_FACTOR * abs(shift):
        return changed, 1, 0  # a layer that moves would have drawn the vector along
    if rest_energy < BLUR_ERROR * blur_energy:
        return changed, 1, 0  # the fit of a blur is not exact
    # Speckle that decorrelates is even against the pattern, and noise is even by itself.
    one_way = min(with_it / (across + 1e-12), _middle(left[wedges[0]]) / (_middle(left[wedges[1]]) + 1e-12))
    return changed, one_way, excess_px2 / abs(shift)


def _middle(values: NDArray[Any]) -> float:
    return float(np.partition(values, values.size // 2)[values.size // 2])


@cache
def _spectrum(side: int) -> tuple[Floats, NDArray[np.intp], NDArray[np.complex128]]:
    """A taper for a square, the places of the band in half of its spectrum, and their waves as kx + i ky."""
    edge = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 0.5
    steps = 2 * np.pi * np.fft.fftfreq(side)
    waves = (steps + 1j * steps[:, None]).ravel()
    band = np.flatnonzero((np.abs(waves) > _BAND[0]) & (np.abs(waves) < _BAND[1]) & (waves.imag >= 0))
    return np.outer(edge, edge).astype(np.float32), band, waves[band]


def _other_surface(field: Field, squares: list[_Square], change: float) -> bool:
    """Whether the pattern stands exactly still, while a layer of it was taken away or exchanged."""
    if change <= MIN_CHANGE or not exactly_still(field):
        return False
    if np.median([square.one_level for square in squares]) > MAX_ONE_LEVEL:
        return False
    finest = float(np.median([_unlit_change(square) for square in squares]))
    if finest <= MIN_CHANGE:
        return False
    shape = _shape(squares)
    exchanged = shape.of_exchange and min(change, finest) > MIN_EXCHANGE
    return exchanged or abs(shape.skew) > MAX_SKEW


def _unlit_change(square: _Square) -> float:
    """The share of the finest detail that changed, apart from what other light explains."""
    mean, change = (square.before + square.after) / 2, square.after - square.before
    near_mean, near_change = (cv2.blur(each, (_LIGHT_PX, _LIGHT_PX)) for each in (mean, change))
    rest = change - near_change * (1 + mean) / (1 + near_mean + 1e-3)
    return _middle(np.square(rest).ravel()) / (2 * _middle(np.square(mean - near_mean).ravel()) + 1e-12)


def _shape(squares: list[_Square]) -> _Shape:
    return _Shape(*np.median([_shape_in(square) for square in squares], axis=0).tolist())


def _shape_in(square: _Square) -> tuple[float, float, float]:
    before, after = _normal_scores(square.before), _normal_scores(square.after)
    change = (after - before)[np.argsort(before + after)].reshape(_LEVELS, -1)[1:-1]
    change -= change.mean(axis=1, keepdims=True)
    variance = change.var(axis=1) + 1e-12
    tails = variance / (np.pi / 2 * np.abs(change).mean(axis=1) ** 2 + 1e-12)
    skew = (change * change * change).mean(axis=1) / variance**1.5
    return skew.mean(), tails[:3].mean(), variance[:2].sum() / variance[-2:].sum()  # bright ones may saturate


def _normal_scores(piece: Floats) -> Doubles:
    """By rank, so that neither the exposure nor the camera's response matters."""
    scores = np.empty(piece.size)
    scores[piece.ravel().argsort()] = _quantiles(piece.size)
    return scores


@cache
def _quantiles(count: int) -> Doubles:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])
