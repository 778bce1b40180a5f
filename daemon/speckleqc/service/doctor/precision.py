"""The precision that a picture allows, before any reference is taken."""

import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.images import Image

SAMPLED_ROWS = 400
ROUNDING_VARIANCE = 1 / 12  # of a whole count


def expected_noise_px(first: Image, second: Image, cell_px: int) -> Doubles:
    """For each cell, the standard deviation of a vector, in its worse direction; inf with no pattern.

    The two frames must show a part at rest. The deviation is sqrt(2) times the camera's noise, over the root
    of the sum of the cell's squared gradients. The frames' difference gives the noise, and the product of
    their gradients gives that sum without the noise's own share.
    """
    rows, columns = (side // cell_px for side in first.shape)
    per_cell = int(np.clip(SAMPLED_ROWS // max(rows, 1), 2, cell_px - 2))
    lines = (np.arange(rows)[:, None] * cell_px + np.linspace(1, cell_px - 2, per_cell).astype(int)).ravel()
    pair = np.stack([[frame[lines + step] for step in (-1, 0, 1)] for frame in (first, second)])
    above, middle, below = pair[..., : columns * cell_px].astype(np.float32).swapaxes(0, 1)

    def means(values: Doubles) -> Doubles:
        return np.asarray(values.reshape(rows, per_cell, columns, cell_px).mean(axis=(1, 3)), float)

    if not rows or not columns:
        return np.empty((0, 0))
    variance = np.maximum(means((middle[0] - middle[1]) ** 2) / 2, ROUNDING_VARIANCE)
    across, down = (means(each[0] * each[1]) for each in (np.gradient(middle, axis=2), (below - above) / 2))
    pattern = np.minimum(across, down)
    with np.errstate(divide="ignore"):
        return np.asarray(np.sqrt(2 * variance / (np.where(pattern > variance / 4, pattern, 0) * cell_px**2)))
