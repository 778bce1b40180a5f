"""Smooth motions of a surface: where the material at (x, y) goes, x right, y down, in pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.floating[Any]]
Motion = Callable[[Points, Points], tuple[Points, Points]]  # x, y of one shape -> dx, dy of that shape


@dataclass(frozen=True)
class Shift:
    """All material moves alike."""

    dx: float = 0.0
    dy: float = 0.0

    def __call__(self, x: Points, y: Points) -> tuple[Points, Points]:
        return np.full(np.shape(x), self.dx, float), np.full(np.shape(y), self.dy, float)


def affine(
    centre: tuple[float, float], *, degrees: float = 0.0, strain_x: float = 0.0, strain_y: float = 0.0
) -> Motion:
    """A stretch and then a turn about `centre` (x, y); positive degrees turn clockwise on a screen."""
    turn = np.exp(1j * np.radians(degrees))

    def motion(x: Points, y: Points) -> tuple[Points, Points]:
        across, down = x - centre[0], y - centre[1]
        moved = turn * (across * (1 + strain_x) + 1j * down * (1 + strain_y))
        return moved.real - across, moved.imag - down

    return motion


def bulge(centre: tuple[float, float], radius_px: float, strain: float) -> Motion:
    """Material spreads from `centre`, where it stretches by `strain`; none moves beyond the radius."""

    def motion(x: Points, y: Points) -> tuple[Points, Points]:
        across, down = x - centre[0], y - centre[1]
        spread = strain * np.maximum(1 - (across**2 + down**2) / radius_px**2, 0) ** 2
        return spread * across, spread * down

    return motion


def chain(first: Motion, second: Motion) -> Motion:
    """One motion after the other."""
    if isinstance(first, Shift) and isinstance(second, Shift):
        return Shift(first.dx + second.dx, first.dy + second.dy)

    def motion(x: Points, y: Points) -> tuple[Points, Points]:
        dx, dy = first(x, y)
        more_x, more_y = second(x + dx, y + dy)
        return dx + more_x, dy + more_y

    return motion


def cell_centres(shape: tuple[int, ...], cell_px: int) -> tuple[Points, Points]:
    """x and y of every whole cell of a frame, each (rows, columns)."""
    y, x = np.indices((shape[0] // cell_px, shape[1] // cell_px)) * cell_px + (cell_px - 1) / 2
    return x, y


def scaled(motion: Motion, largest_px: float, size_px: int) -> Motion:
    """The same form of motion, with `largest_px` as its longest vector over a square's 50 px cell centres."""
    gain = largest_px / np.hypot(*motion(*cell_centres((size_px, size_px), min(50, size_px // 2)))).max()

    def result(x: Points, y: Points) -> tuple[Points, Points]:
        dx, dy = motion(x, y)
        return gain * dx, gain * dy

    return result


def arrival(motion: Motion, x: Points, y: Points) -> tuple[Points, Points]:
    """The displacement of the material that ends at (x, y), for strains and turns well under one."""
    dx, dy = motion(x, y)
    for _ in range(30):
        last_x, last_y = dx, dy
        dx, dy = motion(x - dx, y - dy)
        if max(np.abs(dx - last_x).max(), np.abs(dy - last_y).max()) < 1e-4:
            break
    return dx, dy
