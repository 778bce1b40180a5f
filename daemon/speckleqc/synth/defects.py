"""Simulated defects, planted in any image of a sound part."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


Pixels = tuple[NDArray[np.intp], NDArray[np.intp]]  # rows and columns


def _slip(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    dx, dy = round(slip_px * np.cos(site.angle)), round(slip_px * np.sin(site.angle))
    rows, columns = disc = _disc(image, site)
    return _with(image, disc, image[(rows - dy) % len(image), (columns - dx) % image.shape[1]])


def _spot(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    return _with_other_material(image, site, _disc(image, site))


def _hole(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    return _with(image, _disc(image, site), image.min())


def _scratch(image: NDArray[Any], site: Site, slip_px: float) -> NDArray[Any]:
    width_px = site.size_px * np.sqrt(np.pi / 4 / SCRATCH_ASPECT)
    (rows, columns), x, y = _near(image, site, (SCRATCH_ASPECT + 1) * width_px)
    along, across = (
        x * np.cos(site.angle) + y * np.sin(site.angle),
        y * np.cos(site.angle) - x * np.sin(site.angle),
    )
    inside = (np.abs(along) < SCRATCH_ASPECT * width_px / 2) & (np.abs(across) < width_px / 2)
    return _with_other_material(image, site, (rows[inside], columns[inside]))


DEFECTS: dict[str, Callable[[NDArray[Any], Site, float], NDArray[Any]]] = {
    "spot": _spot,
    "hole": _hole,
    "slip": _slip,
    "scratch": _scratch,
}


def _near(image: NDArray[Any], site: Site, size_px: float) -> tuple[Pixels, NDArray[Any], NDArray[Any]]:
    """The pixels of a square around the site, with their offsets from it along x and y."""
    rows, columns = np.meshgrid(
        *(
            np.flatnonzero(np.abs(np.arange(length) - middle) < size_px / 2 + 1)
            for length, middle in zip(image.shape, (site.y, site.x), strict=True)
        )
    )
    x, y = columns.astype(np.float32) - np.float32(site.x), rows.astype(np.float32) - np.float32(site.y)
    return (rows, columns), x, y


def _disc(image: NDArray[Any], site: Site) -> Pixels:
    (rows, columns), x, y = _near(image, site, site.size_px)
    inside = x * x + y * y < site.size_px**2 / 4
    return rows[inside], columns[inside]


def _with_other_material(image: NDArray[Any], site: Site, pixels: Pixels) -> NDArray[Any]:
    """From the image turned half round, so that the lending place lies on the site. Its edges are mirrors."""
    turned = round(site.y + site.other[1]) - pixels[0], round(site.x + site.other[0]) - pixels[1]
    mirrored = (
        np.minimum(places % (2 * length), (-1 - places) % (2 * length))
        for places, length in zip(turned, image.shape, strict=True)
    )
    return _with(image, pixels, image[tuple(mirrored)])


def _with(image: NDArray[Any], pixels: Pixels, values: Any) -> NDArray[Any]:
    changed = image.copy()
    changed[pixels] = values
    return changed
