"""Simulated defects, planted in any image of a sound part."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

SCRATCH_ASPECT = 25  # its length over its width


class Site(NamedTuple):
    """Where a defect goes."""

    x: float
    y: float
    size_px: float  # the diameter of a disc of the defect's area
    angle: float  # radians: the way that it slips, or runs
    other: tuple[float, float]  # the (x, y) of a place that lends its material


def _slip(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    dx, dy = round(slip_px * np.cos(site.angle)), round(slip_px * np.sin(site.angle))
    return np.where(_disc(image, site), np.roll(image, (dy, dx), axis=(0, 1)), image)


def _spot(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    return np.where(_disc(image, site), _other_material(image, site), image)


def _hole(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    return np.where(_disc(image, site), image.min(), image)


def _scratch(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    x, y = _offsets(image, site)
    width_px = site.size_px * np.sqrt(np.pi / 4 / SCRATCH_ASPECT)
    along, across = (
        x * np.cos(site.angle) + y * np.sin(site.angle),
        y * np.cos(site.angle) - x * np.sin(site.angle),
    )
    inside = (np.abs(along) < SCRATCH_ASPECT * width_px / 2) & (np.abs(across) < width_px / 2)
    return np.where(inside, _other_material(image, site), image)


DEFECTS: dict[str, Callable[[NDArray[Any], Site, float], NDArray[Any]]] = {
    "spot": _spot,
    "hole": _hole,
    "slip": _slip,
    "scratch": _scratch,
}


def _offsets(image: NDArray[Any], site: Site) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    y, x = np.arange(len(image), dtype=np.float32)[:, None], np.arange(image.shape[1], dtype=np.float32)
    return x - np.float32(site.x), y - np.float32(site.y)


def _disc(image: NDArray[Any], site: Site) -> NDArray[np.bool_]:
    x, y = _offsets(image, site)
    return np.asarray(x * x + y * y < site.size_px**2 / 4)


def _other_material(image: NDArray[Any], site: Site) -> NDArray[Any]:
    """The image turned half round, so that the lending place lies on the site."""
    turn = np.array([[-1, 0, round(site.x + site.other[0])], [0, -1, round(site.y + site.other[1])]], float)
    return cv2.warpAffine(
        image, turn, image.shape[::-1], flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT
    )
