"""A field against the simulator's truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles
from speckleqc.synth.scenes import Scene

TOLERANCE_PX = 0.5


@dataclass(frozen=True)
class Score:
    owed: NDArray[np.bool_]  # cells of which three quarters are in view and move as one
    right: NDArray[np.bool_]  # owed cells, answered with that motion
    wrong: int  # vectors, in any cell, that fit none of its material
    whole: NDArray[np.bool_]  # right cells that are wholly in view and move as one
    errors: Doubles  # (2, whole cells): of dx and dy

    def right_of_owed(self) -> str:
        return f"{self.right.sum()}/{self.owed.sum()}"

    def rms_px(self) -> str:
        return f"{np.sqrt(np.square(self.errors).sum(axis=0).mean()):.4f}" if self.whole.any() else ""

    def within_two(self, sigma: Doubles) -> str:
        return f"{(np.abs(self.errors) <= 2 * sigma[self.whole]).mean():.1%}" if self.whole.any() else ""


def score(scene: Scene, dx: Doubles, dy: Doubles) -> Score:
    """Score the vectors of 50 px cells; NaN is no vector."""
    pieces, truth = scene.pieces(), scene.truth()
    fits = (np.hypot(dx - pieces.dx, dy - pieces.dy) <= TOLERANCE_PX) & (pieces.share > 0)
    errors = np.array([dx - truth.dx, dy - truth.dy])
    right = truth.measurable & (np.hypot(*errors) <= TOLERANCE_PX)
    whole = right & (truth.share == 1)
    return Score(
        truth.measurable, right, int((np.isfinite(dx) & ~fits.any(axis=0)).sum()), whole, errors[:, whole]
    )
