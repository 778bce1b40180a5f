"""A recipe: how one product is measured and judged."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from speckleqc.digest import digest_of
from speckleqc.settings.section import (
    AnyCase,
    ComposedText,
    FilePath,
    NonNegative,
    Number,
    Positive,
    Section,
    Share,
)
from speckleqc.settings.yaml_file import Keys, YamlFile

CELL_PX, MIN_CELL_PX, MAX_CELL_PX = 50, 16, 2000
REACH_PX, MAX_REACH_PX = 160, 1000
MAX_PUBLISHED_CELLS = 50_000  # of a recipe with a step: about 4 MB of JSON
PER_PART_REFERENCE_HOURS = 168


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"names {path}, which is not a file. Check the path")
    return path


ExistingFile = Annotated[FilePath, AfterValidator(_existing)]
Count = Annotated[int, Field(ge=0, le=10**9)]
Place = tuple[NonNegative, NonNegative]  # x, y
Box = tuple[NonNegative, NonNegative, Positive, Positive]  # left, top, width, height
Circle = tuple[Number, Number, Positive]  # x and y of the centre, and radius
Polygon = Annotated[tuple[tuple[Number, Number], ...], Field(min_length=3, max_length=500)]  # of (x, y)
CIRCLE_CORNERS = 360


class Limits(Section):
    @model_validator(mode="before")
    @classmethod
    def _empty_keys(cls, data: Any) -> Any:
        """A limit left blank must not pass for no limit."""
        if not isinstance(data, dict):
            return data
        return {key: "" if value is None else value for key, value in data.items()}

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())


class DisplacementLimits(Limits):
    max_px: NonNegative | None = None
    max_mm: NonNegative | None = None
    max_strain: Positive | None = None  # largest principal strain, stretched or squeezed; 0.01 is 1%
    moving_px: Positive | None = None  # a cell that went further than this is moving
    moving_mm: Positive | None = None
    max_moving_cells: Count | None = None  # the largest patch of touching cells
    max_moving_mm2: NonNegative | None = None
    max_lost_cells: Count | None = None
    max_lost_mm2: NonNegative | None = None
    max_spot_px: NonNegative | None = None  # a larger spot is a FAIL, and a smaller one may pass
    max_spot_mm: NonNegative | None = None

    @model_validator(mode="after")
    def _moving_is_whole(self) -> "DisplacementLimits":
        thresholds = [self.moving_px, self.moving_mm].count(None) < 2
        sizes = [self.max_moving_cells, self.max_moving_mm2].count(None) < 2
        if thresholds != sizes or (self.moving_px and self.moving_mm):
            raise ValueError(
                "needs one of moving_px and moving_mm together with max_moving_cells or max_moving_mm2"
            )
        return self

    def spot_px(self, mm_per_px: float | None) -> float | None:
        limits_px = self.max_spot_px, self.max_spot_mm and self.max_spot_mm / (mm_per_px or 1)
        return min((each for each in limits_px if each is not None), default=None)


class PointLimits(Limits):
    max_px: NonNegative | None = None
    max_mm: NonNegative | None = None


class ExtensometerLimits(PointLimits):
    """Each holds for lengthening and for shortening."""

    max_strain: Positive | None = None


class Trust(Section):
    """How much of the surface may go unmeasured in a part that passes."""

    max_failed_share: Share = 0.02
    max_touching_failed: Count = 2
    max_out_of_view_share: Share = 0.25
    max_spot_px: NonNegative = 0


class Area(Section):
    """Part of the reference image: a box, a circle, a polygon, or the white of an image file."""

    box_px: Box | None = None
    box_mm: Box | None = None
    circle_px: Circle | None = None
    circle_mm: Circle | None = None
    polygon_px: Polygon | None = None
    polygon_mm: Polygon | None = None
    image: ExistingFile | None = None

    @model_validator(mode="after")
    def _one_shape(self) -> "Area":
        if sum(getattr(self, key) is not None for key in Area.model_fields) != 1:
            raise ValueError(f"needs exactly one of {', '.join(Area.model_fields)}")
        if corners := self.polygon_px or self.polygon_mm:
            (x0, y0), (x1, y1) = min(corners), max(corners)
            if all(math.isclose((x - x0) * (y1 - y0), (y - y0) * (x1 - x0)) for x, y in corners):
                raise ValueError("has all its corners on one line. Move one of them")
        return self

    def outline_px(self, mm_per_px: float | None) -> list[tuple[float, float]]:
        """The (x, y) of its corners. Empty for an image."""
        corners = list(self.polygon_px or self.polygon_mm or ())
        if box := self.box_px or self.box_mm:
            left, top, width, height = box
            corners = [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]
        elif circle := self.circle_px or self.circle_mm:
            x, y, radius = circle
            angles = (math.tau * n / CIRCLE_CORNERS for n in range(CIRCLE_CORNERS))
            corners = [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
        unit = (mm_per_px or 1) if self.box_mm or self.circle_mm or self.polygon_mm else 1
        return [(round(x / unit, 6), round(y / unit, 6)) for x, y in corners]


class Point(Section):
    name: ComposedText
    at_px: Place | None = None
    at_mm: Place | None = None
    limits: PointLimits = Field(default_factory=PointLimits)

    @model_validator(mode="after")
    def _one_place(self) -> "Point":
        if (self.at_px is None) == (self.at_mm is None):
            raise ValueError("needs exactly one of at_px and at_mm")
        return self


class Extensometer(Section):
    name: ComposedText
    from_px: Place | None = None
    to_px: Place | None = None
    from_mm: Place | None = None
    to_mm: Place | None = None
    limits: ExtensometerLimits = Field(default_factory=ExtensometerLimits)

    @model_validator(mode="after")
    def _two_ends(self) -> "Extensometer":
        in_px, in_mm = (self.from_px, self.to_px), (self.from_mm, self.to_mm)
        if not (all(in_px) and not any(in_mm)) and not (all(in_mm) and not any(in_px)):
            raise ValueError("needs from_px and to_px, or else from_mm and to_mm")
        if (self.from_px or self.from_mm) == (self.to_px or self.to_mm):
            raise ValueError("has both ends at one place. Move one of them")
        return self


class Zone(Area):
    name: ComposedText
    limits: DisplacementLimits = Field(default_factory=DisplacementLimits)


class DisplacementRecipe(Section):
    cell_px: Annotated[int, Field(ge=MIN_CELL_PX, le=MAX_CELL_PX)] = CELL_PX
    step_px: Annotated[int, Field(ge=1)] | None = None  # from cell to cell; cell_px if it is not given
    reach_px: Annotated[int, Field(ge=1, le=MAX_REACH_PX)] = REACH_PX
    reference: Annotated[Literal["standing", "per_part", "incremental"], AnyCase] = "standing"
    first_frame_is_reference: bool = False
    reference_expires_hours: Positive | None = None
    mm_per_px: Annotated[Positive, Field(ge=1e-6, le=1000)] | None = None
    lens: ExistingFile | None = None
    remove_rigid_motion: bool = False
    remove_scale_change: bool = False  # with the rigid motion; it would hide uniform swelling
    follow_part: bool = False  # masks and zones move with a part that is seated aside
    ignore: Annotated[tuple[Area, ...], Field(max_length=200)] = ()  # masks: areas that are not measured
    zones: Annotated[tuple[Zone, ...], Field(max_length=200)] = ()
    points: Annotated[tuple[Point, ...], Field(max_length=200)] = ()
    extensometers: Annotated[tuple[Extensometer, ...], Field(max_length=200)] = ()
    model: FilePath | None = None
    judge: bool = True
    limits: DisplacementLimits = Field(default_factory=DisplacementLimits)
    trust: Trust = Field(default_factory=Trust)

    @property
    def has_limit(self) -> bool:
        return bool(self.limits) or any(each.limits for each in self.named.values())

    @property
    def named(self) -> dict[Keys, Zone | Point | Extensometer]:
        """Everything that has figures under a name of its own, by its place in the section."""
        kinds = "zones", "points", "extensometers"
        return {(kind, n): each for kind in kinds for n, each in enumerate(getattr(self, kind))}

    @property
    def spot_limit_px(self) -> float | None:
        """For the whole part."""
        return self.limits.spot_px(self.mm_per_px)

    @property
    def per_part(self) -> bool:
        return self.reference == "per_part"

    @property
    def incremental(self) -> bool:
        return self.reference == "incremental"

    @property
    def reference_lifetime_s(self) -> float:
        default = PER_PART_REFERENCE_HOURS if self.per_part else float("inf")
        return 3600 * (self.reference_expires_hours or default)


class RoughnessLimits(Limits):
    max_ra_um: Positive | None = None
    min_ra_um: Positive | None = None
    max_class: Annotated[int, Field(ge=1)] | None = None
    min_class: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "RoughnessLimits":
        for low, high in ((self.min_ra_um, self.max_ra_um), (self.min_class, self.max_class)):
            if low and high and low > high:
                raise ValueError(f"has a minimum of {low} above its maximum of {high}. Swap them")
        return self


class CheckSpecimen(Section):
    """A surface of known Ra, which the station must read right at intervals."""

    ra_um: Positive
    tolerance_um: Positive
    every_hours: Positive = 8

    @model_validator(mode="after")
    def _can_read_too_low(self) -> "CheckSpecimen":
        if self.tolerance_um >= self.ra_um:
            raise ValueError("has a tolerance as large as its Ra, so no reading could be too low. Lower it")
        return self


class RoughnessRecipe(Section):
    model: FilePath | None = None
    guard_band: bool = True
    collect: bool = False  # there is no model yet, so every image is kept and none is graded
    judge: bool = Field(default=True, validate_default=True)
    limits: RoughnessLimits = Field(default_factory=RoughnessLimits)
    check: CheckSpecimen | None = None

    @field_validator("judge")
    @classmethod
    def _collecting_judges_nothing(cls, judge: bool, info: ValidationInfo) -> bool:
        return judge and not info.data.get("collect")

    @model_validator(mode="after")
    def _collects_or_grades(self) -> "RoughnessRecipe":
        if self.collect and (self.model or self.limits or self.check):
            raise ValueError("has 'collect', which grades nothing. Write 'collect: true' alone, or delete it")
        return self

    @property
    def has_limit(self) -> bool:
        return bool(self.limits)


class Recipe(Section):
    name: ComposedText
    displacement: DisplacementRecipe | None = None
    roughness: RoughnessRecipe | None = None

    @cached_property
    def content(self) -> str:
        """The settings as canonical JSON: the same however the file was typed, and wherever it lies."""

        def stand_in(path: Path) -> str:
            return f"{path.name} {digest_of(path.read_bytes())}" if path.is_file() else path.name

        return json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True, default=stand_in)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.content.encode())


def load_recipe(path: Path, content: bytes | None = None) -> Recipe:
    """`content` is read in place of the file's own."""
    file = YamlFile(path, content)
    recipe = file.parse(Recipe)
    if recipe.displacement:
        _check_displacement(recipe.displacement, file)
    return recipe


def _check_displacement(section: DisplacementRecipe, file: YamlFile) -> None:
    if section.remove_scale_change and not section.remove_rigid_motion:
        raise file.error(
            ("displacement", "remove_scale_change"), "needs 'remove_rigid_motion: true'. Add that"
        )
    if section.per_part and section.first_frame_is_reference:
        raise file.error(
            ("displacement", "first_frame_is_reference"), "needs a standing reference. Delete it"
        )
    if (section.step_px or 0) > section.cell_px:
        raise file.error(("displacement", "step_px"), "is over cell_px, which leaves gaps. Lower it")
    places: dict[Keys, Section] = {("limits",): section.limits}
    places |= {("ignore", n): area for n, area in enumerate(section.ignore)}
    names = set()
    for keys, each in section.named.items():
        places |= {keys: each, (*keys, "limits"): each.limits}
        if each.name in names:
            cure = "Give each zone, point and extensometer a name of its own"
            raise file.error(("displacement", *keys, "name"), f"is used twice. {cure}")
        names.add(each.name)
    for keys, place in places.items():
        for key, value in place:
            if key.endswith(("_mm", "_mm2")) and value is not None and not section.mm_per_px:
                cure = "Add displacement.mm_per_px, which 'speckleqc calibrate' finds"
                raise file.error(("displacement", *keys, key), f"is in millimetres, with no scale. {cure}")
