"""The size of a chessboard's squares in an image. The board may run past the image's edges.

OpenCV's chessboard finders take laser speckle for corners. The spectrum does not, so it gives the squares'
rough size here, and the corners are then looked for at that size alone. Points are complex numbers, x + iy.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.displacement.lens import Lens
from speckleqc.displacement.rigid import Points

WORKING_PX = 600  # larger images are shrunk to this
MIN_SQUARE_PX = 8  # after shrinking
MIN_CORNERS = 16
MIN_ON_GRID_SHARE = 0.8  # of the corners found
MAX_SCATTER = 0.1  # of a square, about a flat board
FINE_SQUARE_PX = 64  # corners are refined in an image whose squares are no larger
EDGE_SQUARES = 0.03  # the half width of the edges that are fitted
SAMPLES_PER_SIDE = 24
HARMONICS = {  # the range of each, as a share of the first
    (3, 1): (0.1, 0.6),  # 1/3 on a sharp board; with more blur, dots and squares look alike
    (1, 3): (0.1, 0.6),
    (2, 0): (-0.35, 0.35),  # 0, unless ink or glare spreads; large for small dots
    (0, 2): (-0.35, 0.35),
    (2, 2): (-0.1, 0.1),  # 0; about 1/3 for dots as large as the squares
}


@dataclass(frozen=True)
class Board:
    corners: int
    square_px: float  # a square's side, on average
    uncertainty_px: float  # standard, from the corners' scatter
    unevenness: float  # the most that a side differs from that, anywhere and in any direction; 0.01 is 1%


@dataclass(frozen=True)
class BoardView:
    view: NDArray[Any]  # the homography from the board, in squares, to the image
    places: Points  # of the corners on the board: whole numbers
    corners: Points  # in the image

    @classmethod
    def of(cls, places: Points, corners: Points) -> "BoardView":
        return cls(cv2.findHomography(_pairs(places), _pairs(corners))[0], places, corners)

    def through(self, lens: Lens) -> "BoardView":
        """Without the lens's distortion."""
        return self.of(self.places, lens.undistorted(self.corners))

    @property
    def misses(self) -> Points:
        """From where a flat board would have its corners to where they are."""
        return self.corners - _seen(self.view, self.places)


def find_board(image: NDArray[Any]) -> Board | None:
    grid = find_corners(image)
    return measure_board(grid) if grid else None


def find_corners(image: NDArray[Any]) -> BoardView | None:
    """None unless the (height, width) image shows a flat chessboard with MIN_CORNERS inner corners."""
    shrink = min(WORKING_PX / max(image.shape), 1)
    if min(image.shape) * shrink < 5 * MIN_SQUARE_PX:
        return None
    small = cv2.resize(image.astype(np.float32), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    side = _rough_side(small)
    corners = _corners(small, abs(side))
    grid = _fit_grid(corners, side) if len(corners) >= MIN_CORNERS else None
    if not grid or not _is_chequered(small, grid):
        return None
    fine = min(FINE_SQUARE_PX / abs(side) * shrink, 1)
    larger = cv2.resize(image.astype(np.float32), None, fx=fine, fy=fine, interpolation=cv2.INTER_AREA)
    return _resized(_refined(larger, _resized(grid, fine / shrink)), 1 / fine)


def _resized(grid: BoardView, factor: float) -> BoardView:
    return BoardView.of(grid.places, (grid.corners + (0.5 + 0.5j)) * factor - (0.5 + 0.5j))


def _refined(image: NDArray[Any], grid: BoardView) -> BoardView:
    """Fit each corner's four edges. Speckle moves a saddle point several times as far as it moves these."""
    levels = np.log(image + 0.05 * image.mean())  # speckle is then as strong on black as on white
    across, down = (
        (_seen(grid.view, grid.places + step) - _seen(grid.view, grid.places - step))[:, None]
        for step in (0.5, 0.5j)
    )
    u, v = (each.ravel() for each in np.meshgrid(*[np.linspace(-0.42, 0.42, FINE_SQUARE_PX)] * 2))
    width = max(EDGE_SQUARES, 1.2 / float(np.abs(across).mean()))
    edge_u, edge_v = np.tanh(u / width), np.tanh(v / width)
    pattern = edge_u * edge_v
    slopes = np.array([(1 - edge_u**2) * edge_v, (1 - edge_v**2) * edge_u]).T / width
    corners = grid.corners[:, None]
    for _ in range(8):
        x, y = np.moveaxis(_pairs(corners + u * across + v * down).astype(np.float32), -1, 0).copy()
        patches = cv2.remap(levels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        contrast = (patches @ pattern / (pattern @ pattern))[:, None]
        moves = -(patches @ slopes) / (slopes**2).sum(axis=0) / np.where(contrast, contrast, np.inf)
        moves = moves.clip(-width, width)
        corners = corners + moves[:, :1] * across + moves[:, 1:] * down
    return BoardView.of(grid.places, corners[:, 0])


def _rough_side(image: NDArray[Any]) -> complex:
    """One side of a square. The strongest wave runs along the squares' diagonal, with that as its length."""
    window = cv2.createHanningWindow(image.shape[::-1], cv2.CV_32F)
    padded = 2 * max(image.shape)
    relative = image / (cv2.GaussianBlur(image, (0, 0), min(image.shape) / 12) + 1) - 1
    strength = np.abs(np.fft.rfft2(relative * window, (padded, padded)))
    waves = np.fft.rfftfreq(padded) + 1j * np.fft.fftfreq(padded)[:, None]
    per_square = np.sqrt(2) * np.abs(waves)
    strength[(per_square > 1 / MIN_SQUARE_PX) | (per_square < 4 / min(image.shape))] = -1
    return complex((1 + 1j) / 2 / waves.flat[strength.argmax()].conjugate())


def _corners(image: NDArray[Any], side_px: float) -> Points:
    """The saddle points of the blurred image, where four squares meet."""
    smooth = cv2.GaussianBlur(image, (0, 0), side_px / 5)
    dy, dx = np.gradient(smooth)
    (dyy, dxy), dxx = np.gradient(dy), np.gradient(dx, axis=1)
    saddle = dxy**2 - dxx * dyy
    strength = saddle / (cv2.GaussianBlur(image, (0, 0), side_px / 2) + 0.1 * image.mean() + 1) ** 2
    half = round(side_px / 2)
    peaks = strength == cv2.dilate(strength, np.ones((2 * half + 1,) * 2, np.uint8))
    peaks[:half] = peaks[-half:] = peaks[:, :half] = peaks[:, -half:] = False
    strongest = np.sort(strength[peaks])[-MIN_CORNERS:]
    at = np.nonzero(peaks & (strength > 0.4 * max(np.median(strongest) if strongest.size else 0, 0)))
    newton_step = (dyy * dx - dxy * dy)[at] + 1j * (dxx * dy - dxy * dx)[at]
    return np.asarray(at[1] + 1j * at[0] + newton_step / saddle[at])


def _fit_grid(corners: Points, side: complex) -> BoardView | None:
    """Number the corners outwards from the middle, fitting a flat board in perspective as they grow."""
    middle = corners[np.abs(corners - corners.mean()).argmin()]
    view = np.array([[side.real, -side.imag, middle.real], [side.imag, side.real, middle.imag], [0, 0, 1]])
    for reach in 1.5 ** np.arange(2, 13):
        found = _seen(np.linalg.pinv(view), corners)
        places = np.round(found)
        on_grid = (np.abs(found - places) < 0.3) & (np.abs(places) <= reach)
        if on_grid.sum() < 8:
            continue
        if (view := cv2.findHomography(_pairs(places[on_grid]), _pairs(corners[on_grid]))[0]) is None:
            return None
    enough = on_grid.sum() >= max(MIN_CORNERS, MIN_ON_GRID_SHARE * len(corners))
    return BoardView(view, places[on_grid], corners[on_grid]) if enough else None


def _is_chequered(image: NDArray[Any], grid: BoardView) -> bool:
    """Whether sharp squares lie between the corners. A grid of dots or lines has such corners too.

    The test compares the pattern's harmonics with those of a chessboard, which has only odd ones.
    """
    steps = (np.arange(SAMPLES_PER_SIDE) + 0.5) / SAMPLES_PER_SIDE - 0.5
    places = grid.places[:, None] + (steps + 1j * steps[:, None]).ravel()
    at_px = _pairs(_seen(grid.view, places.ravel())).reshape(*places.shape, 2).astype(np.float32)
    light = cv2.remap(image, at_px[..., 0], at_px[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def harmonic(across: int, down: int) -> float:
        wave = np.sin if across % 2 else np.cos
        return float(np.mean(light * wave(across * np.pi * places.real) * wave(down * np.pi * places.imag)))

    return all(low < harmonic(*order) / harmonic(1, 1) < high for order, (low, high) in HARMONICS.items())


def measure_board(grid: BoardView) -> Board | None:
    """None if the corners do not lie as those of a flat board do."""
    view, places, count = grid.view, grid.places, len(grid.places)
    sides = [_pairs(_seen(view, places + step) - _seen(view, places - step)) for step in (0.5, 0.5j)]
    stretch = np.linalg.svd(np.stack(sides, axis=-1), compute_uv=False)
    square_px = float(stretch.mean())
    scatter_px = np.linalg.norm(grid.misses) / np.sqrt(2 * count - 8)
    if not scatter_px < MAX_SCATTER * square_px:
        return None
    uncertainty_px = float(scatter_px / np.linalg.norm(places - places.mean()))
    unevenness = float(np.abs(stretch / square_px - 1).max())
    return Board(count, square_px, uncertainty_px, unevenness)


def _seen(view: NDArray[Any], points: Points) -> Points:
    moved = cv2.perspectiveTransform(_pairs(points)[None], view)[0]
    return np.asarray(moved[:, 0] + 1j * moved[:, 1])


def _pairs(points: Points) -> NDArray[np.float64]:
    return np.stack([points.real, points.imag], axis=-1)
