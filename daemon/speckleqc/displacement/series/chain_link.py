"""One link of a chain of references: a later frame, and where the zero's material lies in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.blocks import BLOCK_PX, block_shape, grown, pixels_of, shrunk
from speckleqc.displacement.checks.spots import MAX_SPOTS
from speckleqc.displacement.criteria import BACK_INSIDE_CELLS, GUESSED_PX, MIN_MISLEADING_CELLS, MISLED_CELLS
from speckleqc.displacement.field import EdgeCell, Field, Spot, Status
from speckleqc.displacement.rigid import Points
from speckleqc.displacement.series.sampling import sample
from speckleqc.images import Image, image_id


@dataclass(frozen=True)
class ChainLink:
    """The points are the zero's cells, row by row, and then its edge cells. Places are x + iy."""

    image: Image
    cell_px: int
    step_px: int
    origins: Points  # in the zero
    places: Points  # in `image`; only a guess for a point that has no vector
    sigma: Doubles
    status: NDArray[np.uint8]  # a point that is lost in one link is lost in all later ones
    background: Flags  # (rows, columns)
    spots: Sequence[Spot]  # in the zero; those of all links so far
    smallest_spot_px: float | None  # that would have been seen in every link
    spots_changed: bool = False  # a spot was found on an earlier one, so their joint size is not known
    masked_blocks: Flags | None = None  # nothing is known of what happened under them

    @classmethod
    def first(cls, image: Image, field: Field, edge_places: Points, hidden: Flags | None) -> "ChainLink":
        """`field` is from the zero to `image`. `edge_places` are those of all the zero's edge cells."""
        origins = np.append(field.x + 1j * field.y, edge_places)
        found, count = sample(field, origins), field.x.size
        vectors, sigma = found.vectors, np.append(field.sigma, np.hypot(found.sigma[count:], GUESSED_PX))
        vectors[:count] = np.where(field.valid.ravel(), (field.dx + 1j * field.dy).ravel(), vectors[:count])
        measured = np.zeros(origins.size, bool)
        for cell in field.edge_cells:
            point = count + np.flatnonzero(edge_places == complex(cell.x, cell.y))
            vectors[point], sigma[point], measured[point] = complex(cell.dx, cell.dy), cell.sigma, True
        link = cls(
            image,
            field.cell_px,
            field.step_px,
            origins,
            origins + vectors,
            sigma,
            np.append(field.status, np.zeros(edge_places.size, np.uint8)),
            np.broadcast_to(field.background, field.x.shape).copy(),
            list(field.spots),
            field.smallest_spot_px,
            masked_blocks=_blocks_of(hidden),
        )
        link.status[count:][~(measured | link._may_guess(link.places, sigma))[count:]] = Status.OUT_OF_VIEW
        return link

    def then(self, image: Image, step: Field, hidden: Flags | None) -> tuple["ChainLink", Doubles]:
        """The link that `image` would make, and the quality of each point's match.

        `step` is from this link's image to `image`. `hidden` are the pixels under the recipe's masks.
        """
        found = sample(step, self.places)
        places = self.places + found.vectors
        guessed = (found.status != Status.VALID) & self._may_guess(places, found.sigma)
        found.status[guessed], found.sigma[guessed] = Status.VALID, np.hypot(found.sigma[guessed], GUESSED_PX)
        status = np.where(self.status == Status.VALID, found.status, self.status)
        in_view = self._in_view(places, hidden)
        # Material that left the view cannot be found again, so it is no longer excused when it is back.
        back = (self.status == Status.OUT_OF_VIEW) & self._in_view(places, hidden, BACK_INSIDE_CELLS)
        status[back] = Status.DECORRELATED
        status[~in_view & (status == Status.VALID)] = Status.OUT_OF_VIEW
        sigma = np.where(status == Status.VALID, np.hypot(self.sigma * found.stretch, found.sigma), np.nan)
        seen_px = step.smallest_spot_px and max(step.smallest_spot_px, self.smallest_spot_px or 0)
        link = replace(self, image=image, places=places, sigma=sigma, status=status, smallest_spot_px=seen_px)
        return link._with_spots(self._in_the_zero(step.spots)), found.quality

    def _may_guess(self, places: Points, sigma: Doubles) -> Flags:
        """An edge cell without a match goes on with its neighbours' motion, which checked its pixels."""
        is_edge = np.arange(places.size) >= self.background.size
        return is_edge & np.isfinite(sigma) & self._in_view(places, None, 0.5)

    def lacks(self, hidden: Flags | None) -> bool:
        """Whether these masks uncover anything that this link did not follow."""
        before, now = self.masked_blocks, _blocks_of(hidden)
        return before is not None and bool((before if now is None else before & ~now).any())

    def masked(self, cells: Flags, hidden: Flags | None) -> "ChainLink":
        """Under the recipe's present masks, which may have grown."""
        status = self.status.copy()
        self.cells(status)[cells] = Status.MASKED
        spots = [spot for spot in self.spots if not is_hidden(spot, hidden)]
        changed, background = self.spots_changed and bool(spots), self.background & ~cells
        link = replace(self, status=status, background=background, spots=spots, spots_changed=changed)
        return replace(link, masked_blocks=_blocks_of(hidden))

    def with_known(self, spots: Sequence[Spot]) -> "ChainLink":
        """With spots whose whole size is known, which therefore replace smaller ones in their place."""
        return replace(self._with_spots(spots), spots_changed=self.spots_changed)

    def without_spotted(self) -> "ChainLink":
        """Once a spot is in the reference, the cells on it would follow the spot and not the material."""
        status = self.status.copy()
        for x, y, size_px, *_ in self.spots:
            if size_px > MIN_MISLEADING_CELLS * self.cell_px:
                near = np.abs(self.origins - complex(x, y)) < size_px / 2 + MISLED_CELLS * self.cell_px
                status[near & (status == Status.VALID)] = Status.DECORRELATED
        return replace(self, status=status, sigma=np.where(status == Status.VALID, self.sigma, np.nan))

    @cached_property
    def id(self) -> str:
        return image_id(self.image)

    @property
    def followed(self) -> int:
        """How many cells have a vector."""
        return int(np.count_nonzero(self.cells(self.status) == Status.VALID))

    @property
    def typical_sigma(self) -> float:
        known = self.sigma[np.isfinite(self.sigma)]
        return float(np.median(known)) if known.size else math.inf

    @property
    def failed(self) -> int:
        """How many cells of the part have no vector, and no excuse."""
        excused = np.isin(self.cells(self.status), (Status.VALID, Status.MASKED, Status.OUT_OF_VIEW))
        return int(np.count_nonzero(~excused & ~self.background))

    def _with_spots(self, new: Sequence[Spot]) -> "ChainLink":
        spots, changed = list(self.spots), self.spots_changed
        for spot in new:
            touched = [old for old in self.spots if old in spots and touch(spot, old)]
            changed |= bool(touched)
            spots = [old for old in spots if old not in touched] + [max([spot, *touched], key=_size_px)]
        return replace(
            self, spots=sorted(spots, key=_size_px, reverse=True)[:MAX_SPOTS], spots_changed=changed
        )

    def field(self, quality: Doubles | None = None) -> Field:
        """From the zero to this link's image."""
        valid, count = self.status == Status.VALID, self.background.size
        vectors = np.where(valid, self.places - self.origins, complex(np.nan, np.nan))
        points = np.stack([self.origins.real, self.origins.imag, vectors.real, vectors.imag, self.sigma])
        x, y, dx, dy, sigma = points[:, :count].reshape(-1, *self.background.shape)
        return Field(
            cell_px=self.cell_px,
            step_px=self.step_px,
            x=x,
            y=y,
            dx=dx,
            dy=dy,
            sigma=sigma,
            quality=self.cells(np.where(valid, 1.0 if quality is None else quality, np.nan)),
            status=self.cells(self.status),
            overlap=np.full(x.shape, np.nan),
            background=self.background,
            edge_cells=[EdgeCell(*cell) for cell in points[:, count:][:, valid[count:]].T.tolist()],
            spots=self.spots,
            smallest_spot_px=self.smallest_spot_px,
        )

    def moved(self, pixels: Flags) -> Flags:
        """Where these pixels of the zero lie in this link's image."""
        blocks = np.zeros(block_shape(pixels.shape), bool)
        rows, columns, inside = self.block_places
        chosen = inside & pixels[::BLOCK_PX, ::BLOCK_PX]
        blocks[rows[chosen], columns[chosen]] = True
        return pixels_of(shrunk(grown(blocks, 2), 2), pixels.shape)  # stretching leaves gaps between them

    @cached_property
    def _blocks(self) -> tuple[Points, Points]:
        """The middle of each block of the zero, and where it lies in this link's image."""
        y, x = np.indices(block_shape(self.image.shape)) * BLOCK_PX + (BLOCK_PX - 1) / 2
        origins, field = x + 1j * y, replace(self.field(), edge_cells=())
        return origins, origins + sample(field, origins).vectors

    @cached_property
    def block_places(self) -> tuple[NDArray[np.intp], NDArray[np.intp], Flags]:
        """For each block of the zero, its row and column in this link's image, and whether it is in view."""
        places = self._blocks[1]
        rows, columns = ((each + 0.5) // BLOCK_PX for each in (places.imag, places.real))
        kept = rows.clip(0, places.shape[0] - 1), columns.clip(0, places.shape[1] - 1)
        return kept[0].astype(np.intp), kept[1].astype(np.intp), (kept[0] == rows) & (kept[1] == columns)

    def _in_the_zero(self, spots: Sequence[Spot]) -> list[Spot]:
        """Without those on material that came into view later."""
        found = []
        for spot in spots:
            origins, places = self._blocks
            apart_px = np.abs(places - complex(spot.x, spot.y))
            if apart_px.min() < spot.size_px / 2 + 2 * BLOCK_PX:
                origin = origins.flat[apart_px.argmin()]
                found.append(spot._replace(x=float(origin.real), y=float(origin.imag)))
        return found

    def _in_view(self, places: Points, hidden: Flags | None, cells: float = 0) -> Flags:
        margin_px, (height, width) = cells * self.cell_px - 0.5, self.image.shape
        x, y = (
            places.real.clip(margin_px, width - 1 - margin_px),
            places.imag.clip(margin_px, height - 1 - margin_px),
        )
        inside = x + 1j * y == places
        return np.asarray(inside if hidden is None else inside & ~hidden[y.astype(int), x.astype(int)])

    def cells(self, points: NDArray[Any]) -> NDArray[Any]:
        return points[: self.background.size].reshape(self.background.shape)


def _blocks_of(hidden: Flags | None) -> Flags | None:
    return None if hidden is None else hidden[::BLOCK_PX, ::BLOCK_PX].copy()


def is_hidden(spot: Spot, hidden: Flags | None) -> bool:
    """Whether most of it must lie under a mask. A ring around a mask has only its centre there."""
    if hidden is None:
        return False
    rows, columns = (
        slice(max(round(place - side / 2), 0), round(place + side / 2))
        for place, side in ((spot.y, spot.height_px or spot.size_px), (spot.x, spot.width_px or spot.size_px))
    )
    return bool(
        hidden[int(spot.y), int(spot.x)] and np.sum(~hidden[rows, columns]) < spot.size_px**2 * np.pi / 8
    )


def touch(first: Spot, second: Spot) -> bool:
    return math.dist(first[:2], second[:2]) < (first.size_px + second.size_px) / 2 + 2 * BLOCK_PX


def _size_px(spot: Spot) -> float:
    return spot.size_px
