"""The result of one trigger."""

from pydantic import Field

from speckleqc.records import Record, Source, Time, Verdict
from speckleqc.records.figure import Figure
from speckleqc.records.reasons import Reason

PerCell = list[float | None]  # row by row; null where there is no trusted number


class RigidMotion(Record):
    dx_px: float
    dy_px: float
    degrees: float
    scale_change: float | None = None
    """0.01 if the part looks 1% larger. Null unless the recipe removes a change of scale."""


class LensRecord(Record):
    """The radial distortion that was removed from the vectors."""

    frame_px: tuple[int, int]
    centre_px: tuple[float, float]
    k1: float
    k2: float


class Strain(Record):
    xx: PerCell
    yy: PerCell
    xy: PerCell
    sigma: PerCell | None = None
    """Standard uncertainty of each of the three."""
    gauge_px: int | None = None
    """The length over which each is measured."""


class SpotRecord(Record):
    """A place in the reference that the motion does not explain."""

    x: float
    y: float
    size_px: float
    """The diameter of a disc of the same area."""
    width_px: float = 0
    """Of the smallest box that holds it and has its centre at x, y."""
    height_px: float = 0


class EdgeCellRecord(Record):
    """A vector from a narrow arm, or from the strip that the grid leaves at an edge. Limits apply to it."""

    x: float
    y: float
    dx: float
    dy: float
    sigma: float


class PartRecord(Record):
    """What the reference shows of the part."""

    frame_px: tuple[int, int]
    """The frame's width and height."""
    area_px: int
    """Square pixels that are measured."""
    area_mm2: float | None
    outline: list[list[tuple[int, int]]]
    """Polygons of [x, y], around the measured area and its holes."""
    background_cells: list[int]
    """Positions in the per-cell lists. These cells have no vector, and are not counted as failed."""
    seat_px: tuple[int, int]
    """How far the masks and zones were moved to follow the part."""


class Displacement(Record):
    """Where the reference's material went: x right, y down, in pixels. Per-cell lists run row by row."""

    rows: int
    columns: int
    cell_px: int
    step_px: int | None = None
    """From one cell to the next. In older results it is null, and equals cell_px."""
    mm_per_px: float | None
    x: list[float]
    """The centre of each column of cells in the reference."""
    y: list[float]
    dx: PerCell
    dy: PerCell
    sigma: PerCell
    """Standard uncertainty of each of dx and dy."""
    quality: PerCell
    status: list[int]
    """0 valid, 1 masked, 2 out of view, 3 dark, 4 saturated, 5 no texture, 6 ambiguous, 7 decorrelated."""
    overlap: PerCell
    strain: Strain
    rigid: RigidMotion | None
    rigid_removed: bool
    """Whether max_px and the verdict leave out the rigid motion. dx and dy always include it."""
    max_px: float | None
    max_strain: float | None
    valid_share: float | None
    """Of the cells on the part."""
    part: PartRecord | None = None
    outlines: dict[str, list[list[tuple[int, int]]]] = Field(default_factory=dict)
    """By name, as lists of [x, y]: a zone's polygons, a point's place, or an extensometer's two ends."""
    edge_cells: list[EdgeCellRecord] = Field(default_factory=list)
    spots: list[SpotRecord] | None = None
    """The largest first, 100 at most. Null if no pixel could be checked."""
    peaks: list[tuple[int, float]] = Field(default_factory=list)
    """A position in the per-cell lists, and how much further a narrow peak in that cell may have moved."""
    smallest_spot_px: float | None = None
    """The diameter of the smallest spot that would have been seen."""
    lens: LensRecord | None = None
    window_share: float | None = None
    """How much of the pattern is the same on other parts, in the dirtiest place. Null until that is known."""


class Roughness(Record):
    """All null for an image that the model cannot judge."""

    roughness_class: int | None = Field(serialization_alias="class", validation_alias="class")
    ra_um: float | None
    interval_um: tuple[float, float] | None
    """Holds the true Ra nine times in ten."""
    probabilities: tuple[float, ...] | None


class RecipeName(Record):
    name: str
    digest: str
    """Changes whenever a setting or mask does."""


class ReferenceName(Record):
    id: str
    """Made from the reference's pixels."""
    time: Time | None


class CarriedReference(Record):
    """The later frame to which an incremental reference has been carried."""

    id: str
    """Made from that frame's pixels."""
    carries: int
    """How often the reference has been carried since its zero."""


class Trigger(Record):
    """What is known of a result as soon as its trigger is accepted."""

    id: int
    """Rises by one and never repeats at a station."""
    time: Time
    station: str | None
    part_id: str | None
    source: Source
    recipe: RecipeName
    tags: dict[str, str] = Field(default_factory=dict)
    """Such as the lot and the shift."""


class Result(Trigger):
    """A section that was not measured is null."""

    verdict: Verdict
    reasons: list[Reason]
    figures: list[Figure] = Field(default_factory=list)
    reference: ReferenceName | None = None
    carried: CarriedReference | None = None
    """Null while frames are matched with the reference itself. Displacement always counts from that."""
    models: dict[str, str] = Field(default_factory=dict)
    """The name and checksum of each model that took part."""
    displacement: Displacement | None = None
    roughness: Roughness | None = None

    @property
    def ranked_reasons(self) -> list[Reason]:
        """A broken limit leads, and among those the one that is furthest over."""

        def rank(reason: Reason) -> tuple[bool, bool, float]:
            share = abs(reason.value or 0) / reason.limit if reason.figure and reason.limit else 0
            return not reason.code.endswith("_limit"), not reason.figure, -share

        return sorted(self.reasons, key=rank)

    @property
    def faulty_figures(self) -> list[Figure]:
        """Those that a reason names, in the order of `ranked_reasons`."""
        by_name = {figure.name: figure for figure in self.figures}
        names = dict.fromkeys(reason.figure for reason in self.ranked_reasons)
        return [by_name[name] for name in names if name in by_name]

    @property
    def reason_codes(self) -> str:
        """Each code once, separated by spaces."""
        return " ".join(dict.fromkeys(reason.code for reason in self.reasons))
