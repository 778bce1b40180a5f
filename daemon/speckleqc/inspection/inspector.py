"""Measure and judge images under one recipe. The daemon and the commands share this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2

from speckleqc.calibration.lens_file import read_lens
from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.dirt import behind_window
from speckleqc.displacement.field import Field, refuse_many_points
from speckleqc.displacement.part import seat_shift_px
from speckleqc.errors import InputError
from speckleqc.images import Image, size_text
from speckleqc.inspection.areas import Layout, read_masks
from speckleqc.inspection.closeup import Frames
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.figures import blank_figures, roughness_figures
from speckleqc.inspection.peaks import with_peaks
from speckleqc.inspection.roughness_limits import roughness_reasons
from speckleqc.inspection.sections import displacement_section, roughness_section
from speckleqc.inspection.trust import spot_doubts
from speckleqc.inspection.window import through_window
from speckleqc.recipe import MAX_PUBLISHED_CELLS, REACH_PX, DisplacementRecipe, Recipe, RoughnessRecipe
from speckleqc.records.figure import Figure
from speckleqc.records.reasons import Reason, verdict_of
from speckleqc.records.result import (
    CarriedReference,
    Displacement,
    RecipeName,
    ReferenceName,
    Result,
    Roughness,
    Trigger,
)

if TYPE_CHECKING:
    from speckleqc.displacement.overlap.network import OverlapModel
    from speckleqc.roughness.model import RoughnessModel
    from speckleqc.tracker import Tracker

LIGHT_STEP_PX = 8  # between the pixels that brightness and contrast are taken from


@dataclass
class Findings:
    """A result in the making."""

    reasons: list[Reason] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    reference: ReferenceName | None = None
    carried: CarriedReference | None = None
    models: dict[str, str] = field(default_factory=dict)
    displacement: Displacement | None = None
    roughness: Roughness | None = None

    def result(self, trigger: Trigger, blank_figures: Sequence[Figure] = ()) -> Result:
        """Each of `blank_figures` stands in the result unless it was measured."""
        self.figures = list({each.name: each for each in (*blank_figures, *self.figures)}.values())
        if not self.reasons and not self.displacement and not self.roughness:
            self.reasons.append(Reason(code="nothing_measured", message="No camera's image was measured."))
        return Result(**dict(trigger), **vars(self), verdict=verdict_of(self.reasons))


def refuse_unpublishable(recipe: DisplacementRecipe, shape: tuple[int, ...]) -> None:
    if recipe.step_px:
        refuse_many_points(shape, recipe.cell_px, recipe.step_px, MAX_PUBLISHED_CELLS, "publish")


@dataclass(frozen=True)
class Baseline:
    """A reference that is ready to be measured from."""

    tracker: "Tracker"
    layout: Layout
    recipe: DisplacementRecipe
    shared_pattern: Doubles | None = None  # for each cell, where the station has seen enough other surfaces

    def measure(self, image: Image) -> Field:
        measured = self.tracker.measure(image)
        if self.shared_pattern is not None:
            measured = behind_window(measured, self.shared_pattern)
        if self.tracker.method == "paper":
            return measured
        frames = Frames(*self.tracker.frames(image, measured), self.tracker.speckle_px)
        measured = through_window(measured, frames)
        # A peak can only stop a part from passing, and is slow to measure.
        return (
            measured if any(spot_doubts(measured, self.recipe)) else with_peaks(measured, frames, self.recipe)
        )


class Inspector:
    """Only one thread at a time may grade roughness. Each model is loaded when it is first needed."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.name = RecipeName(name=recipe.name, digest=recipe.digest)
        self.displacement = recipe.displacement or DisplacementRecipe()
        self.roughness = recipe.roughness or RoughnessRecipe()
        self.model_names: dict[str, str] = {}  # of those that were warmed up
        # Read now, with the digest, so that a later edit of a file cannot change the rules unseen.
        self._masks = read_masks(self.displacement)
        self._lens = read_lens(self.displacement.lens) if self.displacement.lens else None
        self._layouts: dict[tuple[int, ...], Layout] = {}

    @cached_property
    def blank_figures(self) -> list[Figure]:
        return blank_figures(self.recipe)

    @cached_property
    def overlap_model(self) -> "OverlapModel":
        from speckleqc.displacement.overlap.network import OverlapModel

        return OverlapModel.load(self.displacement.model)

    @cached_property
    def roughness_model(self) -> "RoughnessModel":
        from speckleqc.roughness.model import RoughnessModel

        return RoughnessModel.load(self.roughness.model)

    def warm_up(self, *, speckle: bool, microscope: bool) -> None:
        if speckle:
            from speckleqc.tracker import warm_up

            warm_up()
            self.model_names["overlap"] = self.overlap_model.bundle.name
        if microscope and not self.roughness.collect:
            self.model_names["roughness"] = self.roughness_model.bundle.name

    def layout(self, shape: tuple[int, ...], seat_px: tuple[int, int] = (0, 0)) -> Layout:
        if any(seat_px):
            return Layout(self.displacement, shape, self._masks, seat_px)
        if shape not in self._layouts:
            self._layouts = {shape: Layout(self.displacement, shape, self._masks)}
        return self._layouts[shape]

    def baseline(
        self, reference: Image, seat_px: tuple[int, int] = (0, 0), method: str = "verified"
    ) -> Baseline:
        if self._lens and self._lens.frame_px != reference.shape[::-1]:
            raise InputError(
                f"The lens file {self.displacement.lens} is for frames of {self._lens.frame_px[0]} x "
                f"{self._lens.frame_px[1]} px, but the reference is {size_text(reference)}. Calibrate again."
            )
        layout = self.layout(reference.shape, seat_px)
        step_px = self.displacement.step_px if method == "verified" else None
        return Baseline(self.tracker(reference, layout.measured, step_px, method), layout, self.displacement)

    def seated_baseline(self, reference: Image, usual_seat: Flags | None) -> Baseline:
        """With `follow_part`, the areas move as far as the part lies from the blocks of its usual seat."""
        baseline = self.baseline(reference)
        if usual_seat is None or not self.displacement.follow_part:
            return baseline
        reach_px = max(self.displacement.reach_px, REACH_PX)
        seat_px = seat_shift_px(usual_seat, baseline.tracker.part.blocks, reach_px + BLOCK_PX)
        if max(map(abs, seat_px)) >= reach_px + BLOCK_PX:
            raise InputError(
                f"The part lies over {reach_px} px from its usual seat, so its masks and zones cannot follow "
                "it. Seat it as usual, or raise reach_px."
            )
        return self.baseline(reference, seat_px) if any(seat_px) else baseline

    def tracker(
        self, reference: Image, mask: Flags | None, step_px: int | None, method: str = "verified"
    ) -> "Tracker":
        from speckleqc.tracker import Tracker

        recipe = self.displacement
        options: dict[str, Any] = {"reach_px": recipe.reach_px, "overlap": self.overlap_model}
        return Tracker(reference, recipe.cell_px, method, step_px=step_px, mask=mask, **options)

    def assess(self, baseline: Baseline, image: Image, field: Field | None = None) -> Assessment:
        """`field` is given where it was not measured from `baseline` directly."""
        field = replace(field or baseline.measure(image), scaling=self.displacement.remove_scale_change)
        return Assessment(
            field.through(self._lens) if self._lens else field, self.displacement, baseline.layout
        )

    def add_displacement(
        self,
        findings: Findings,
        baseline: Baseline,
        image: Image,
        field: Field | None = None,
        *,
        shown: Field | None = None,
    ) -> Assessment:
        """The verdict always rests on `baseline`, even when another method's vectors are `shown`."""
        assessment = self.assess(baseline, image, field)
        if self.displacement.judge:
            findings.reasons += assessment.reasons()
        findings.figures += assessment.figures(**_light(image))
        measured = assessment.field
        if shown:
            found = "part", "spots", "smallest_spot_px"
            measured = replace(shown, **{name: getattr(measured, name) for name in found})
        findings.displacement = displacement_section(
            measured, assessment, self.displacement, baseline.layout.seat_px
        )
        findings.models["overlap"] = self.overlap_model.bundle.name
        return assessment

    def add_roughness(self, findings: Findings, image: Image) -> None:
        if self.roughness.collect:
            findings.figures += roughness_figures(self.roughness, None, None, **_light(image))
            return
        grade = self.roughness_model.grade(image)
        if self.roughness.judge:
            findings.reasons += roughness_reasons(grade, self.roughness)
        findings.roughness = section = roughness_section(grade)
        findings.figures += roughness_figures(
            self.roughness, section.ra_um, section.roughness_class, **_light(image)
        )
        findings.models["roughness"] = self.roughness_model.bundle.name


def _light(image: Image) -> dict[str, float | None]:
    mean, deviation = (each.item(0) for each in cv2.meanStdDev(image[::LIGHT_STEP_PX, ::LIGHT_STEP_PX]))
    return {"brightness": mean, "contrast": deviation / mean if mean else None}
