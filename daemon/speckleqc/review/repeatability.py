"""Whether the gauge is fine enough for a recipe's limits, and the good parts far enough inside them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from speckleqc.recipe import Recipe
from speckleqc.review.gauge_readings import Limit

ENOUGH_STILL, ENOUGH_GOOD = 10, 30
GOOD_SHARE, USABLE_SHARE = 0.1, 0.3  # of a limit that the gauge's noise may take
CAPABLE_PPK = 1.33
HEADROOM = 1.2  # over the worst good part, as the largest of many cells has a longer tail than a normal curve
UNSET = 1e9  # stands for a limit that is yet to be proposed


@dataclass(frozen=True)
class Study:
    """One limit against its readings. A figure that needs more readings than there are is None."""

    limit: Limit
    value: float | None  # None for a limit that the recipe does not have yet
    tolerance: float | None  # the width that is allowed
    still: Sequence[float]
    good: Sequence[float]

    @property
    def repeatability(self) -> float | None:
        return stdev(self.still) if len(self.still) > 1 else None

    @property
    def noise_floor(self) -> float | None:
        """What noise alone can read. The mean counts for a part that should not move, but not for Ra."""
        if self.repeatability is None:
            return None
        if self.limit.section == "roughness":
            return 6 * self.repeatability
        return fmean(self.still) + 3 * self.repeatability

    @property
    def noise_share(self) -> float | None:
        if self.noise_floor is None or self.tolerance is None or self.limit.key.endswith("_class"):
            return None
        return self.noise_floor / self.tolerance if self.tolerance else math.inf if self.noise_floor else 0.0

    @property
    def worst(self) -> float | None:
        return (min if self._side < 0 else max)(self.good, default=None)

    @property
    def beyond(self) -> int:
        """How many good parts break the limit."""
        return sum(self.value is not None and self._side * (each - self.value) > 0 for each in self.good)

    @property
    def ppk(self) -> float | None:
        """How many times three standard deviations fit between the good parts' mean and the limit."""
        if self.value is None or self._stepped or len(self.good) < 2 or not (spread := stdev(self.good)):
            return None
        return self._side * (self.value - fmean(self.good)) / (3 * spread)

    @property
    def proposal(self) -> float | None:
        if len(self.good) < 2 or self.worst is None:
            return None
        if self.limit.key.endswith("_class"):
            return int(self.worst)
        capable = fmean(self.good) + self._side * 3 * CAPABLE_PPK * stdev(self.good)
        if self._side < 0:
            lowest = min(capable, self.worst / HEADROOM)
            return _two_digits(lowest, -1) if lowest > 0 else None
        highest = max(capable, self.worst * HEADROOM, (self.noise_floor or 0) / GOOD_SHARE)
        return math.ceil(highest) if self.limit.key.endswith("_cells") else _two_digits(highest, 1)

    @property
    def _side(self) -> int:
        return -1 if self.limit.key.startswith("min_") else 1

    @property
    def _stepped(self) -> bool:
        """Counts of cells and classes are far from a normal curve."""
        return self.limit.key.endswith(("_cells", "_mm2", "_class"))


def with_some_limit(recipe: Recipe, *, model_gives_ra: bool) -> Recipe:
    """Give a section that has no limit the usual one, as UNSET, so that it is read and proposed."""
    length = "max_mm" if recipe.displacement and recipe.displacement.mm_per_px else "max_px"
    for name, key in {
        "displacement": length,
        "roughness": "max_ra_um" if model_gives_ra else "max_class",
    }.items():
        if (section := getattr(recipe, name)) and not section.has_limit:
            limits = section.limits.model_copy(update={key: UNSET})
            recipe = recipe.model_copy(update={name: section.model_copy(update={"limits": limits})})
    return recipe


def studies(
    recipe: Recipe, still: Mapping[Limit, list[float]], good: Mapping[Limit, list[float]]
) -> list[Study]:
    settings, found = recipe.model_dump(warnings=False), []
    for limit in dict.fromkeys([*still, *good]):
        limits = _limits_in(settings, limit)
        value = tolerance = None if limits[limit.key] == UNSET else limits[limit.key]
        if limit.key.endswith("_ra_um") and limits["min_ra_um"] and limits["max_ra_um"]:
            tolerance = limits["max_ra_um"] - limits["min_ra_um"]
        found.append(Study(limit, value, tolerance, still.get(limit, []), good.get(limit, [])))
    return found


def proposed_settings(recipe: Recipe, found: Sequence[Study]) -> dict[str, Any]:
    """The whole recipe, with each limit that the good parts speak to replaced, and judged."""
    settings = recipe.model_dump(mode="json", exclude_defaults=True)
    for study in found:
        if study.proposal is not None:
            settings[study.limit.section].pop("judge", None)
            _limits_in(settings, study.limit)[study.limit.key] = study.proposal
    return settings


def _limits_in(settings: dict[str, Any], limit: Limit) -> dict[str, Any]:
    place = settings[limit.section]
    if limit.zone is not None:
        named = (each for kind in ("zones", "points", "extensometers") for each in place.get(kind, ()))
        place = next(each for each in named if each["name"] == limit.zone)
    limits: dict[str, Any] = place.setdefault("limits", {})
    return limits


def _two_digits(value: float, side: int) -> float:
    """Rounded up for a `side` of 1, and down for -1."""
    if not value:
        return 0.0
    decimals = 1 - math.floor(math.log10(value))
    return round(side * math.ceil(side * value * 10.0**decimals) / 10.0**decimals, decimals)
