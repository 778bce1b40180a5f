"""What a picture takes from a recipe: its limits, and where its zones are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from speckleqc.recipe import Area


@dataclass(frozen=True)
class Marks:
    """The limits are those of the whole part."""

    mm_per_px: float | None
    max_px: float | None
    max_strain: float | None
    min_ra_um: float | None
    max_ra_um: float | None
    zones_px: dict[str, list[tuple[float, float]]]  # the outlines of those that are not images

    @classmethod
    def of(cls, recipe: Mapping[str, Any] | None) -> "Marks":
        """From a recipe's settings as the history keeps them. None gives no marks."""
        recipe = recipe or {}
        section = recipe.get("displacement", {})
        limits, roughness = section.get("limits", {}), recipe.get("roughness", {}).get("limits", {})
        mm_per_px = section.get("mm_per_px")
        lengths_px = [limits["max_px"]] if "max_px" in limits else []
        lengths_px += [limits["max_mm"] / mm_per_px] if "max_mm" in limits else []
        return cls(
            mm_per_px=mm_per_px,
            max_px=min(lengths_px, default=None),
            max_strain=limits.get("max_strain"),
            min_ra_um=roughness.get("min_ra_um"),
            max_ra_um=roughness.get("max_ra_um"),
            zones_px={
                zone["name"]: Area.model_construct(**zone).outline_px(mm_per_px)
                for zone in section.get("zones", [])
                if "image" not in zone
            },
        )
