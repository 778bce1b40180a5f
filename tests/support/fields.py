"""Scoring a measured field against a simulated scene, and making fields by formula."""

from typing import NamedTuple

import numpy as np

from speckleqc import Tracker
from speckleqc.displacement.field import Field, Status
from speckleqc.synth.motions import cell_centres


class Outcome(NamedTuple):
    field: Field
    missed: int  # measurable cells without their true vector
    wrong: int  # vectors over half a pixel from all of their cell's material
    errors: np.ndarray  # (2, cells) of the valid cells that are wholly in view and move as one
    sigma: np.ndarray

    @property
    def rms(self):
        return np.sqrt(np.mean(np.hypot(*self.errors) ** 2))


def track(scene, cell_px=50, **options):
    field = Tracker(scene.reference, cell_px, **options).measure(scene.image)
    pieces, truth = scene.pieces(cell_px), scene.truth(cell_px)
    near = (np.hypot(pieces.dx - field.dx, pieces.dy - field.dy) <= 0.5) & (pieces.share > 0)
    errors = np.array([field.dx - truth.dx, field.dy - truth.dy])
    missed = truth.measurable & ~(np.hypot(*errors) <= 0.5)
    whole = field.valid & (truth.share == 1)
    return Outcome(
        field, missed.sum(), (field.valid & ~near.any(axis=0)).sum(), errors[:, whole], field.sigma[whole]
    )


def as_uint8(levels):
    return np.rint(levels).clip(0, 255).astype(np.uint8)


def field_of(motion, shape=(1000, 1000), noise_px=0.0):
    """What a tracker would report for `motion`; cells where it gives NaN have failed."""
    x, y = cell_centres(shape, 50)
    dx, dy = np.array(motion(x, y)) + np.random.default_rng(0).normal(0, noise_px, (2, *x.shape))
    lost = np.isnan(dx)
    status = np.where(lost, Status.DECORRELATED, Status.VALID).astype(np.uint8)
    sigma, quality = np.where(lost, np.nan, noise_px), np.where(lost, np.nan, 1)
    return Field(50, x, y, dx, dy, sigma, quality, status, np.full(x.shape, np.nan))
