"""Simulated microscope images of a matte surface under slanting light."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

HEIGHT_PX, WIDTH_PX = 480, 640
PIXEL_UM = 20.0


def rough_surface(seed: int, ra_um: float) -> NDArray[np.uint8]:
    """A fresh surface whose mean absolute height is `ra_um`. Grain, light and exposure vary a little."""
    rng = np.random.default_rng(seed)
    height_um = sum(
        _bumps(rng, size_px) * size_px**0.5 * rng.uniform(0.85, 1.15) for size_px in (3, 6, 12, 24)
    )
    height_um *= ra_um / np.abs(height_um).mean()
    slope = cv2.Sobel(np.asarray(height_um), -1, 0, 1, scale=1 / (8 * PIXEL_UM))
    shading = 1 + rng.uniform(0.45, 0.55) * slope / np.sqrt(1 + slope * slope)
    y, x = np.ogrid[-1 : 1 : HEIGHT_PX * 1j, -1 : 1 : WIDTH_PX * 1j]
    light = rng.uniform(135, 160) * (1 - 0.08 * x * x) * (1 - 0.1 * y)
    grey = light * shading + rng.standard_normal(shading.shape, np.float32)
    pixels: NDArray[np.uint8] = np.rint(grey).clip(0, 255).astype(np.uint8)
    return pixels


def _bumps(rng: np.random.Generator, size_px: int) -> NDArray[Any]:
    knots = rng.standard_normal((HEIGHT_PX // size_px, WIDTH_PX // size_px), np.float32)
    knots -= knots.mean()
    return cv2.resize(knots, (WIDTH_PX, HEIGHT_PX), interpolation=cv2.INTER_CUBIC)
