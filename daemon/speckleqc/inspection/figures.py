"""The figures that a recipe gives: their names, units and limits. To add one, add a row and measure it."""

from collections.abc import Iterator
from typing import NamedTuple

from speckleqc.inspection.guard import Band
from speckleqc.recipe import DisplacementRecipe, Limits, Recipe, RoughnessRecipe
from speckleqc.records.figure import Figure, rounded
from speckleqc.records.reasons import Breach


class Quantity(NamedTuple):
    words: str
    unit: str  # that it is measured in
    code: Breach | None = None
    keys: tuple[str, ...] = ()  # of its limits: in `unit`, and then in millimetres
    signed: bool = False  # its limit holds each way
    optional: bool = False  # it is a figure only where it has a limit


_LENGTH_KEYS = "max_px", "max_mm"
_MOVING_KEYS, _LOST_KEYS = ("max_moving_cells", "max_moving_mm2"), ("max_lost_cells", "max_lost_mm2")
OF_AREA = {  # of the whole part, and of each zone
    "max": Quantity("Displacement", "px", "displacement_limit", _LENGTH_KEYS),
    "strain": Quantity("Strain", "", "strain_limit", ("max_strain",)),
    "moving": Quantity("A moving patch", "cells", "moving_patch_limit", _MOVING_KEYS, optional=True),
    "lost": Quantity("A lost patch", "cells", "lost_patch_limit", _LOST_KEYS, optional=True),
    "spot": Quantity("A spot", "px", "spot_limit", ("max_spot_px", "max_spot_mm")),
    "spots": Quantity("The number of spots", ""),
}
OF_POINT = {
    "displacement": Quantity("Displacement", "px", "displacement_limit", _LENGTH_KEYS),
    "dx": Quantity("Displacement to the right", "px"),
    "dy": Quantity("Displacement downwards", "px"),
}
OF_EXTENSOMETER = {
    "change": Quantity("A change of length", "px", "displacement_limit", _LENGTH_KEYS, signed=True),
    "strain": Quantity("Strain", "", "strain_limit", ("max_strain",), signed=True),
}
OF_FRAME = {
    "valid_share": Quantity("The share of cells with a vector", ""),
    "correlation": Quantity("Correlation with the reference", ""),
    "brightness": Quantity("Brightness", "counts"),
    "contrast": Quantity("Contrast", ""),
}
ROUGHNESS_WORDS = {
    "ra": "Roughness Ra",
    "roughness_class": "Roughness class",
    "microscope_brightness": "Microscope brightness",
    "microscope_contrast": "Microscope contrast",
}
OF_SCALING = {"scale_change": Quantity("The change of scale", "")}
_SCALED_UNITS = {"px": "mm", "cells": "mm²"}


def figure_words(name: str) -> str:
    """What kind of figure has this name, such as Displacement for seam.max."""
    quantity = (OF_AREA | OF_POINT | OF_EXTENSOMETER | OF_FRAME).get(name.rpartition(".")[2])
    words = quantity.words if quantity else ROUGHNESS_WORDS.get(name, name)
    words = words.removeprefix("A ").removeprefix("The ")
    return words[:1].upper() + words[1:]


class Reading(NamedTuple):
    """What was measured of a figure, in its quantity's unit."""

    band: Band
    sigma: float | None = None
    at_px: tuple[float, float] | None = None  # where in the reference

    @classmethod
    def exact(cls, value: float) -> "Reading":
        return cls(Band(value, value, value))


class Bound(NamedTuple):
    """One key of a recipe's limits."""

    key: str
    limit: float
    unit: str
    factor: float  # from the quantity's unit to this one


class Plan(NamedTuple):
    """A figure before it is measured."""

    name: str
    owner: str | None  # a zone, point or extensometer
    quantity_name: str
    place: str  # in words
    quantity: Quantity
    unit: str  # that people see
    factor: float  # from the quantity's unit to that
    bounds: list[Bound]
    bound: Bound | None  # the tightest

    def figure(self, reading: Reading | None, *, judged: bool) -> Figure:
        bound = self.bound if judged else None
        limit = rounded(bound.limit / bound.factor * self.factor) if bound else None
        return Figure(
            name=self.name,
            value=rounded(reading.band.value * self.factor) if reading else None,
            unit=self.unit,
            limit=limit,
            min_limit=-limit if self.quantity.signed and limit is not None else None,
            sigma=rounded(reading.sigma * self.factor) if reading and reading.sigma is not None else None,
        )


def displacement_plans(recipe: DisplacementRecipe) -> list[Plan]:
    scale = recipe.mm_per_px
    factors = {"px": scale, "cells": (recipe.cell_px * scale) ** 2} if scale else {}

    def plans(owner: str | None, place: str, table: dict[str, Quantity], limits: Limits) -> Iterator[Plan]:
        for name, quantity in table.items():
            units = [(quantity.unit, 1.0)]
            if quantity.unit in factors:
                units.append((_SCALED_UNITS[quantity.unit], factors[quantity.unit]))
            bounds = [
                Bound(key, limit, *unit)
                for key, unit in zip(quantity.keys, units, strict=False)
                if (limit := getattr(limits, key)) is not None
            ]
            if bounds or not quantity.optional:
                tightest = min(bounds, key=lambda each: each.limit / each.factor, default=None)
                full_name = name if owner is None else f"{owner}.{name}"
                yield Plan(full_name, owner, name, place, quantity, *units[-1], bounds, tightest)

    found = list(plans(None, "in the part", OF_AREA, recipe.limits))
    for words, table, owners in (
        ("in zone", OF_AREA, recipe.zones),
        ("at point", OF_POINT, recipe.points),
        ("along extensometer", OF_EXTENSOMETER, recipe.extensometers),
    ):
        for owner in owners:
            found += plans(owner.name, f"{words} '{owner.name}'", table, owner.limits)
    if recipe.remove_scale_change:
        found += plans(None, "in the part", OF_SCALING, recipe.limits)
    return [*found, *plans(None, "in the part", OF_FRAME, recipe.limits)]


def blank_figures(recipe: Recipe) -> list[Figure]:
    """All of a recipe's figures, with their limits and without values."""
    figures = []
    if section := recipe.displacement:
        figures = [plan.figure(None, judged=section.judge) for plan in displacement_plans(section)]
    return figures + (roughness_figures(recipe.roughness) if recipe.roughness else [])


def roughness_figures(
    recipe: RoughnessRecipe,
    ra_um: float | None = None,
    roughness_class: int | None = None,
    brightness: float | None = None,
    contrast: float | None = None,
) -> list[Figure]:
    limits = recipe.limits if recipe.judge else RoughnessRecipe().limits
    rows = (
        ("ra", ra_um, "µm", limits.max_ra_um, limits.min_ra_um),
        ("roughness_class", roughness_class, "", limits.max_class, limits.min_class),
        ("microscope_brightness", brightness, "counts", None, None),
        ("microscope_contrast", contrast, "", None, None),
    )
    return [
        Figure(name=name, value=value and rounded(value), unit=unit, limit=limit, min_limit=min_limit)
        for name, value, unit, limit, min_limit in rows
    ]
