"""The displacement tracker: one reference, any number of images."""

from dataclasses import replace
from functools import cache, cached_property, partial
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.dense.points import Points
from speckleqc.displacement.dirt import Fingerprint, fingerprint
from speckleqc.displacement.field import Field, Status, refuse_many_points
from speckleqc.displacement.overlap.network import OverlapModel
from speckleqc.displacement.paper import measure_paper
from speckleqc.displacement.part import PartArea
from speckleqc.displacement.prepare.reference import PreparedReference, suiting_cell_px
from speckleqc.displacement.prepare.specks import sounder, speck_floor, without_specks
from speckleqc.displacement.verified import ChooseOverlaps, measure_verified
from speckleqc.errors import InputError
from speckleqc.images import MAX_PIXELS, Image, size_text
from speckleqc.recipe import CELL_PX, MAX_REACH_PX, MIN_CELL_PX, REACH_PX

METHODS = ("verified", "paper")
MAX_OVERLAP = 10
MAX_POINTS = 4_000_000


class _Speckless(NamedTuple):
    """The reference again, with its dark specks raised to `floor` times the local level."""

    floor: float
    reference: PreparedReference
    points: Points | None


class Tracker:
    """Measures where the material in each cell of `reference` went: x right, y down, in pixels.

    Images are (height, width), uint8 or uint16. Cells start at the top left, every `step_px`; by default they
    do not overlap. `mask` is True where to measure. Shifts of up to `reach_px` each way are searched for.
    `overlap` sizes the window of a cell that needs its own: None for the shipped network, an OverlapModel, a
    fixed number of cell sides, or "none" for no such windows.
    Any thread may call `measure`, also several at once.
    """

    def __init__(
        self,
        reference: Image,
        cell_px: int = CELL_PX,
        method: str = "verified",
        *,
        step_px: int | None = None,
        mask: NDArray[np.bool_] | None = None,
        reach_px: float = REACH_PX,
        overlap: OverlapModel | float | Literal["none"] | None = None,
    ) -> None:
        pixels = _checked_image(reference, "reference").copy()
        _check_settings(pixels, cell_px, method, reach_px)
        self.cell_px, self.method = int(cell_px), method
        self.step_px = _checked_step(step_px, self.cell_px, method, pixels)
        self._choose = _chooser(overlap)
        self._guessed = overlap is None or isinstance(overlap, OverlapModel)
        self._reference = PreparedReference(
            pixels, self.cell_px, _checked_mask(mask, pixels), float(reach_px)
        )
        self._points = None if self.step_px == self.cell_px else Points(self._reference, self.step_px)
        self._speckless: _Speckless | None = None
        if method == "verified" and (floor := speck_floor(self._reference.pixels, self._reference.mask)):
            wanted = self._reference.wanted
            raised = PreparedReference(without_specks(pixels, floor), self.cell_px, wanted, float(reach_px))
            self._speckless = _Speckless(floor, raised, self._points and Points(raised, self.step_px))

    @property
    def reference(self) -> Image:
        return self._reference.pixels.copy()

    @property
    def reference_status(self) -> NDArray[np.uint8]:
        """The Status of each cell by the reference alone: VALID where it can be tracked."""
        if self._points:
            return self._points.status.copy()
        return self._reference.status[self._reference.grid.published].copy()

    @property
    def on_part(self) -> Flags:
        """The cells that the reference shows to lie on the part, and that are not masked."""
        if self._points:
            return self._points.on_part.copy()
        return self._reference.on_part[self._reference.grid.published].copy()

    @property
    def part(self) -> PartArea:
        return self._reference.part

    @property
    def needed_cell_px(self) -> int | None:
        """A cell size that suits the reference's speckle; None if `cell_px` does."""
        return suiting_cell_px(self._reference.needed_px[self._reference.on_part], self.cell_px)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """The reference's fine detail, by which a station finds what different surfaces share."""
        return fingerprint(self._reference.contrast.full, self._reference.mask)

    @property
    def speckle_px(self) -> float:
        """The reference's speckle diameter."""
        return self._reference.speckle.diameter_px

    def measure(self, image: Image) -> Field:
        """The field from the reference to `image`. A cell with no trustworthy match is NaN, with a status."""
        pixels = self._checked(image)
        if self.method == "paper":
            return self._measure_paper(pixels)
        field = measure_verified(self._reference, pixels, self._choose, self._guessed, self._points)
        if not self._speckless:
            return field
        floor, reference, points = self._speckless
        pixels = without_specks(pixels, floor)
        return sounder(field, measure_verified(reference, pixels, self._choose, self._guessed, points))

    def frames(self, image: Image, field: Field) -> tuple[Image, Image, Flags]:
        """The two frames as `field` was measured in them, and the measured pixels. Do not write to them."""
        reference, pixels = self._reference, self._checked(image)
        if self._speckless and field.speckless:
            reference, pixels = self._speckless.reference, without_specks(pixels, self._speckless.floor)
        return reference.pixels, reference.developed(pixels)[0], reference.mask

    def _measure_paper(self, image: Image) -> Field:
        reference, status = self._reference.pixels, self.reference_status
        image = self._reference.developed(image)[0]
        trackable = np.equal(status, Status.VALID)
        overlaps = np.where(trackable, 0.0, np.nan)
        if self._choose is not None:
            overlaps[trackable] = self._choose(reference, image, self.cell_px, trackable)
        return replace(
            measure_paper(reference, image, self.cell_px, overlaps),
            status=status,
            background=~self.on_part & (status != Status.MASKED),
        )

    def _checked(self, image: Image) -> Image:
        pixels = _checked_image(image, "image")
        reference = self._reference.pixels
        if pixels.shape != reference.shape:
            raise InputError(
                f"The image is {size_text(pixels)}, but its reference is {size_text(reference)}. "
                "Use the same camera region for both, or take a new reference."
            )
        return pixels


def warm_up() -> None:
    """Compile or load every kernel and the shipped model now, so that the first part does not wait."""
    reference = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    image = reference.copy()
    image[:100] = reference[100:, ::-1]  # lost cells take the search through all its stages
    image[100:150] = np.roll(reference[100:150], 6, axis=1)  # and so do cells that moved next to still ones
    for dtype in (np.uint8, np.uint16):
        Tracker(reference.astype(dtype)).measure(image.astype(dtype))
    Tracker(reference, step_px=25).measure(image)
    dirt, surface = reference // 2 + reference // 4, reference.T // 4
    Tracker(dirt + surface).measure(dirt + np.roll(surface, 6, axis=1))


def _checked_image(image: Any, name: str) -> Image:
    if not isinstance(image, np.ndarray):
        raise InputError(
            f"The {name} is a {type(image).__name__}. Give a NumPy array; read_image reads a file."
        )
    if image.ndim != 2:
        raise InputError(f"The {name} has shape {image.shape}. Give one grey channel, as (height, width).")
    if image.dtype.kind != "u" or image.dtype.itemsize > 2:
        raise InputError(f"The {name} holds {image.dtype} pixels. Give uint8 or uint16.")
    if image.size > MAX_PIXELS:
        raise InputError(f"The {name} has over {MAX_PIXELS // 10**6} megapixels. Crop it or scale it down.")
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))


def _check_settings(reference: Image, cell_px: Any, method: Any, reach_px: Any) -> None:
    if not isinstance(cell_px, Integral) or int(cell_px) < MIN_CELL_PX:
        raise InputError(
            f"The cell size is {cell_px!r}. Give a whole number of pixels, {MIN_CELL_PX} or more."
        )
    if min(reference.shape) < int(cell_px):
        raise InputError(
            f"The reference is {size_text(reference)}, too small for one cell of {cell_px} px. "
            "Use a larger image or a smaller cell."
        )
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Use {' or '.join(METHODS)}.")
    if not isinstance(reach_px, Real) or not 1 <= float(reach_px) <= MAX_REACH_PX:
        raise InputError(f"The reach is {reach_px!r}. Give a number of pixels from 1 to {MAX_REACH_PX}.")


def _checked_step(step_px: Any, cell_px: int, method: str, reference: Image) -> int:
    if step_px is None or step_px == cell_px:
        return cell_px
    if not isinstance(step_px, Integral) or int(step_px) < 1:
        raise InputError(f"The step is {step_px!r}. Give a whole number of pixels, 1 or more.")
    if method == "paper":
        raise InputError("The paper's method has no step. Leave it out, or use the verified method.")
    refuse_many_points(reference.shape, cell_px, int(step_px), MAX_POINTS, "measure")
    return int(step_px)


def _checked_mask(mask: Any, reference: Image) -> NDArray[np.bool_] | None:
    if mask is None:
        return None
    if not isinstance(mask, np.ndarray) or mask.dtype != bool or mask.shape != reference.shape:
        raise InputError(f"The mask must be a bool array of shape {reference.shape}, True where to measure.")
    return np.array(mask, order="C")


def _chooser(overlap: Any) -> ChooseOverlaps | None:
    if overlap is None:
        return _shipped_overlaps
    if isinstance(overlap, OverlapModel):
        return overlap.choose
    if isinstance(overlap, str) and overlap == "none":
        return None
    if not isinstance(overlap, Real) or not 0 <= float(overlap) <= MAX_OVERLAP:
        raise InputError(
            f'The overlap is {overlap!r}. Give 0 to {MAX_OVERLAP} cell sides, an OverlapModel, or "none".'
        )
    return partial(_fixed_overlaps, float(overlap))


def _fixed_overlaps(overlap: float, reference: Image, image: Image, cell_px: int, cells: Flags) -> Doubles:
    return np.full(cells.sum(), overlap)


def _shipped_overlaps(reference: Image, image: Image, cell_px: int, cells: Flags) -> Doubles:
    return _shipped_model().choose(reference, image, cell_px, cells)


@cache
def _shipped_model() -> OverlapModel:
    """Loaded when a cell first needs a window of its own."""
    return OverlapModel.load()
