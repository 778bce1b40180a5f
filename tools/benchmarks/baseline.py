"""What one would write with OpenCV alone: template matching for each cell, then ECC for the fraction."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.compute.pool import THREADS
from speckleqc.images import Image

CELL_PX = 50
REACH_PX = 160
LEAST_CORRELATION = 0.4
SLACK_PX = 3  # around the whole-pixel match, for ECC to move in
STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 15, 1e-4)


def opencv_field(reference: Image, image: Image) -> tuple[Doubles, Doubles]:
    """dx and dy of 50 px cells, NaN where there is no match. It gets as many threads as the tracker."""
    border = REACH_PX + SLACK_PX
    before = reference.astype(np.float32)
    after = np.pad(image.astype(np.float32), border, constant_values=image.mean())

    def around(left: int, top: int, margin: int) -> Image:
        return after[top + border - margin :, left + border - margin :][
            : CELL_PX + 2 * margin, : CELL_PX + 2 * margin
        ]

    def track(cell: tuple[int, ...]) -> tuple[float, float]:
        top, left = cell[0] * CELL_PX, cell[1] * CELL_PX
        template = before[top : top + CELL_PX, left : left + CELL_PX]
        plane = cv2.matchTemplate(around(left, top, REACH_PX), template, cv2.TM_CCOEFF_NORMED)
        _, peak, _, (x, y) = cv2.minMaxLoc(plane)
        if peak < LEAST_CORRELATION:
            return np.nan, np.nan
        dx, dy = x - REACH_PX, y - REACH_PX
        warp = np.array([[1, 0, SLACK_PX], [0, 1, SLACK_PX]], np.float32)
        try:
            near = around(left + dx, top + dy, SLACK_PX)
            _, fitted = cv2.findTransformECC(template, near, warp, cv2.MOTION_TRANSLATION, STOP)
        except cv2.error:  # it did not converge
            return np.nan, np.nan
        return dx + float(fitted[0, 2]) - SLACK_PX, dy + float(fitted[1, 2]) - SLACK_PX

    shape = reference.shape[0] // CELL_PX, reference.shape[1] // CELL_PX
    with ThreadPoolExecutor(THREADS) as pool:
        vectors = np.reshape(list(pool.map(track, np.ndindex(shape))), (*shape, 2))
    return vectors[..., 0], vectors[..., 1]
