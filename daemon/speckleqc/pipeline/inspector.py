"""Measure and judge images under one recipe. The daemon and the commands share this."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from speckleqc.images import Image
from speckleqc.judge.areas import Layout
from speckleqc.judge.displacement import Assessment
from speckleqc.judge.roughness import roughness_reasons
from speckleqc.measure.field import Field
from speckleqc.pipeline.sections import displacement_section, roughness_section
from speckleqc.recipe import DisplacementRecipe, Recipe, RoughnessRecipe
from speckleqc.records.reasons import Reason, verdict_of
from speckleqc.records.result import Displacement, RecipeName, ReferenceName, Result, Roughness, Trigger

if TYPE_CHECKING:
    from speckleqc.inference.overlap import OverlapModel
    from speckleqc.inference.roughness import RoughnessModel
    from speckleqc.tracker import Tracker


@dataclass
class Findings:
    """A result in the making."""

    reasons: list[Reason] = field(default_factory=list)
    reference: ReferenceName | None = None
    models: dict[str, str] = field(default_factory=dict)
    displacement: Displacement | None = None
    roughness: Roughness | None = None

    def result(self, trigger: Trigger) -> Result:
        if not self.reasons and not self.displacement and not self.roughness:
            self.reasons.append(Reason(code="nothing_measured", message="No camera's image was measured."))
        return Result(**dict(trigger), **vars(self), verdict=verdict_of(self.reasons))


class Inspector:
    """For one thread at a time. Each model, with its heavy imports, is loaded when first needed."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.name = RecipeName(name=recipe.name, digest=recipe.digest)
        self.displacement = recipe.displacement or DisplacementRecipe()
        self.roughness = recipe.roughness or RoughnessRecipe()
        self.model_names: dict[str, str] = {}  # of those that were warmed up
        self._layouts: dict[tuple[int, ...], Layout] = {}

    @cached_property
    def overlap_model(self) -> "OverlapModel":
        from speckleqc.inference.overlap import OverlapModel

        return OverlapModel.load(self.displacement.model)

    @cached_property
    def roughness_model(self) -> "RoughnessModel":
        from speckleqc.inference.roughness import RoughnessModel

        return RoughnessModel.load(self.roughness.model)

    def warm_up(self, *, speckle: bool, microscope: bool) -> None:
        if speckle:
            from speckleqc.tracker import warm_up

            warm_up()
            self.model_names["overlap"] = self.overlap_model.bundle.name
        if microscope:
            self.model_names["roughness"] = self.roughness_model.bundle.name

    def layout(self, image: Image) -> Layout:
        if image.shape not in self._layouts:
            self._layouts = {image.shape: Layout(self.displacement, image.shape)}
        return self._layouts[image.shape]

    def tracker(self, reference: Image, method: str = "verified") -> "Tracker":
        from speckleqc.tracker import Tracker

        recipe, mask = self.displacement, self.layout(reference).measured
        return Tracker(
            reference, recipe.cell_px, method, mask=mask, reach_px=recipe.reach_px, overlap=self.overlap_model
        )

    def add_displacement(
        self, findings: Findings, tracker: "Tracker", image: Image, *, shown: Field | None = None
    ) -> Assessment:
        """The verdict always rests on `tracker`, even when another method's field is `shown`."""
        measured = tracker.measure(image)
        assessment = Assessment(measured, self.displacement, self.layout(image))
        if self.displacement.judge:
            findings.reasons += assessment.reasons()
        findings.displacement = displacement_section(shown or measured, assessment, self.displacement)
        findings.models["overlap"] = self.overlap_model.bundle.name
        return assessment

    def add_roughness(self, findings: Findings, image: Image) -> None:
        grade = self.roughness_model.grade(image)
        if self.roughness.judge:
            findings.reasons += roughness_reasons(grade, self.roughness)
        findings.roughness = roughness_section(grade)
        findings.models["roughness"] = self.roughness_model.bundle.name
