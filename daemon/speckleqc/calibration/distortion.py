"""A lens's distortion from images of flat chessboards.

The lens is the one under which every board becomes a plain perspective view. OpenCV's calibrateCamera also
needs the focal length, which boards that lie in the plane of the part cannot give.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speckleqc.calibration.chessboard import BoardView
from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.lens import Lens
from speckleqc.displacement.rigid import Points

CENTRE_SPREAD = 0.03  # of the frame's diagonal: how far a lens's centre usually lies from the frame's
K2_SIGMAS = 3  # the second term is used only where the boards show it this clearly
STRAY_SIGMAS = 4  # a corner that misses by more is left out
LEAST_SCATTER_PX = 0.02
STEP = 1e-3  # for derivatives


class LensFit(NamedTuple):
    lens: Lens
    scatter_px: float  # of the corners about the fit, along each axis
    uncertainty: float  # standard, as a share of a shift, in the worst place of the frame


def fit_lens(boards: Sequence[BoardView], frame_px: tuple[int, int]) -> LensFit:
    terms, covariance, scatter_px = _fit(boards, frame_px, 4)
    if abs(terms[3]) < K2_SIGMAS * math.sqrt(covariance[3, 3]):
        terms, covariance, scatter_px = _fit(boards, frame_px, 3)
    x, y = np.meshgrid(*(np.linspace(0, side, 5) for side in frame_px))

    def steps(terms: Doubles) -> Points:
        return np.ravel(_lens(terms, frame_px).steps(x + 1j * y))

    slopes = np.array([steps(terms + STEP * way) - steps(terms) for way in np.eye(terms.size)]) / STEP
    variance = np.einsum("ip,ij,jp->p", slopes, covariance, slopes.conj()).real
    return LensFit(_lens(terms, frame_px), scatter_px, math.sqrt(variance.max()))


def _lens(terms: Doubles, frame_px: tuple[int, int]) -> Lens:
    """The terms are the centre's offset in units of its usual spread, k1, and perhaps k2."""
    x, y = (np.subtract(frame_px, 1) / 2 + terms[:2] * CENTRE_SPREAD * math.hypot(*frame_px)).tolist()
    return Lens(frame_px, (x, y), *terms[2:].tolist())


def _fit(
    boards: Sequence[BoardView], frame_px: tuple[int, int], count: int
) -> tuple[Doubles, Doubles, float]:
    """Gauss-Newton, with each board's perspective fitted anew for every lens that is tried."""

    def misses(terms: Doubles) -> Points:
        return np.concatenate([board.through(_lens(terms, frame_px)).misses for board in boards])

    terms = np.zeros(count)
    held = np.diag([1, 1, 1e-6, 1e-6][:count])  # without distortion, nothing else would fix the centre
    for _ in range(12):
        found = misses(terms)
        spare = max(1 - (4 * len(boards) + count / 2) / found.size, 0.1)  # the share that no fit absorbs
        scatter_px = max(
            float(np.median(np.abs(found))) / math.sqrt(2 * math.log(2) * spare), LEAST_SCATTER_PX
        )
        weights = (np.abs(found) < STRAY_SIGMAS * scatter_px) / scatter_px
        slopes = np.array([misses(terms + STEP * way) - misses(terms - STEP * way) for way in np.eye(count)])
        slopes *= weights / (2 * STEP)
        covariance = np.linalg.inv((slopes @ slopes.conj().T).real + held)
        terms = terms - covariance @ ((slopes.conj() @ (found * weights)).real + held @ terms)
    return terms, covariance, scatter_px
