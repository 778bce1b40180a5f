"""What can go wrong with a microscope image, done to it by computation."""

import cv2
import numpy as np

from speckleqc.training.task import Array

GLOW_SHARE = 1 / 16  # of the frame's width: how far a film on the lens spreads the light
HAZES = ("veil", "noisy veil", "glow")
THIN_HAZE, THICK_HAZE = (0.05, 0.3), (0.3, 0.55)  # shares of the light
THIN_COPIES = slice(len(HAZES))  # of `hazy_copies`
SLIGHT_DEFOCUS_PX = (1, 3)


def blurred(grey: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(grey, (0, 0), sigma_px)


def zoomed(grey: Array, factor: float) -> Array:
    """The same frame at another magnification; zooming out mirrors the surface to fill it."""
    height, width = grey.shape
    scaled = cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else 1)
    missing = ((0, max(0, height - scaled.shape[0])), (0, max(0, width - scaled.shape[1])))
    return np.pad(scaled, missing, "symmetric")[:height, :width]


def rounded(grey: Array) -> Array:
    return np.asarray(np.rint(grey).clip(0, 255), np.float32)


def hazy(grey: Array, kind: str, share: float, sensor_noise: Array) -> Array:
    """With this share of its light scattered: over the whole frame as a veil, or nearby as a glow.

    A noisy veil keeps the sensor's noise, as real haze does.
    """
    scattered = _glow(grey) if kind == "glow" else grey.mean()
    noise = sensor_noise * (1 - (1 - share) ** 2) ** 0.5 if kind == "noisy veil" else 0
    return rounded(grey + share * (scattered - grey) + noise)


def hazy_copies(grey: Array, sensor_noise: Array, rng: np.random.Generator) -> list[Array]:
    """To learn from: thin hazes, thick ones, and a slight defocus, which takes texture as haze does."""
    copies = [
        hazy(grey, kind, rng.uniform(*shares), sensor_noise)
        for shares in (THIN_HAZE, THICK_HAZE)
        for kind in HAZES
    ]
    return [*copies, rounded(blurred(grey, rng.uniform(*SLIGHT_DEFOCUS_PX)) + sensor_noise)]


def mishaps(grey: Array, smoother: Array, sensor_noise: Array, rng: np.random.Generator) -> dict[str, Array]:
    """What the card reports on, by name. `smoother` is the image of another part."""

    def with_region(share: float, other: Array | float) -> Array:
        height, width = grey.shape
        across = rng.choice([share, share**0.5, 1])
        rows, columns = round(height * share / across), round(width * across)
        top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
        region = np.zeros(grey.shape, bool)
        region[top : top + rows, left : left + columns] = True
        return np.where(region, other, grey)

    fifth = len(grey) // 5
    copies = {
        **{f"Haze, {share:.0%}": hazy(grey, "veil", share, sensor_noise) for share in (0.1, 0.2, 0.35, 0.5)},
        "Haze, 20%, with the sensor's noise kept": hazy(grey, "noisy veil", 0.2, sensor_noise),
        **{f"Glow, {share:.0%}": hazy(grey, "glow", share, sensor_noise) for share in (0.2, 0.5)},
        "Lamp at 65%": 0.65 * grey,
        "The lamp's pattern 40% stronger": grey * (_glow(grey) / grey.mean()) ** 0.4,
        "20% of the frame blank": with_region(0.2, float(grey.mean())),
        "20% to 80% covered": with_region(rng.uniform(0.2, 0.8), _glow(grey) + sensor_noise),
        "20% repeated": np.vstack([grey[:-fifth], grey[-2 * fifth : -fifth]]),
        "20% to 70% a smoother part": with_region(rng.uniform(0.2, 0.7), smoother),
        **{f"Blurred by {sigma_px} px": blurred(grey, sigma_px) for sigma_px in (1, 2)},
        "Blurred by 2 px, with the sensor's noise kept": blurred(grey, 2) + sensor_noise,
        **{f"Rescaled by {factor}": zoomed(grey, factor) for factor in (0.5, 2)},
    }
    return {name: rounded(copy) for name, copy in copies.items()}


def _glow(grey: Array) -> Array:
    small = cv2.resize(grey, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    return cv2.resize(blurred(small, GLOW_SHARE * small.shape[1]), grey.shape[::-1])
