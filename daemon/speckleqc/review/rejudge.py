"""Judge stored parts under another recipe or model: from their images, or else from their stored figures."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from speckleqc.displacement.overlap.network import OverlapManifest
from speckleqc.displacement.stored import stored_field
from speckleqc.errors import InputError, SpeckleError
from speckleqc.images import read_image
from speckleqc.inference.bundle import Bundle, read_bundle
from speckleqc.inspection.areas import Layout
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.inspector import Baseline, Findings, Inspector
from speckleqc.inspection.roughness_limits import roughness_reasons
from speckleqc.recipe import Recipe
from speckleqc.records import Verdict, unix_s
from speckleqc.records.reasons import Breach, JudgedDoubt, Reason, verdict_of
from speckleqc.records.result import Displacement, Result
from speckleqc.review import measurements
from speckleqc.roughness.grade import RoughnessManifest, read_roughness_bundle
from speckleqc.store.history import History

_JUDGED_ANEW = (*get_args(Breach), *get_args(JudgedDoubt))  # any other reason tells how the part was captured
_TOO_CLOSE = "It lies within rounding of a limit, and its images are not kept."

Basis = Literal["images", "stored figures"]


class CannotJudge(SpeckleError):
    """Too little of this part is kept; the text says what is missing."""


@dataclass(frozen=True)
class Rejudged:
    verdict: Verdict
    reasons: list[Reason]
    basis: Basis  # images only where every judged section had them


class Replay:
    def __init__(self, history: History, recipe: Recipe) -> None:
        self._history = history
        self._recipe = recipe
        self._inspector = Inspector(recipe)
        self._old_recipe = cache(history.recipe)
        self._layout = cache(self._layout_for)
        self._latest: tuple[Path, Baseline] | None = None

    def judge(self, result: Result) -> Rejudged:
        """Raises CannotJudge."""
        faults = [reason for reason in result.reasons if reason.code not in _JUDGED_ANEW]
        images, findings = self._history.images(result), Findings()
        bases: set[Basis] = set()
        lacks = []
        for name, judge_section in {"displacement": self._displacement, "roughness": self._roughness}.items():
            if not (section := getattr(self._recipe, name)) or not section.judge:
                continue
            try:
                if getattr(result, name) or (name == "roughness" and "microscope" in images):
                    bases.add(judge_section(result, images, findings))
                elif not faults:
                    lacks.append(f"Its {name} was not measured.")
            except CannotJudge as error:
                lacks.append(str(error))
        unchecked = any(fault.code == "check_specimen" for fault in faults)
        reasons = [
            each for each in findings.reasons if not unchecked or each.code != "roughness_limit"
        ] + faults
        verdict = verdict_of(reasons)
        if not bases or (
            lacks and verdict != "FAIL"
        ):  # one broken limit settles it, whatever the rest would say
            codes = ", ".join(fault.code for fault in faults)
            raise CannotJudge(" ".join(lacks) or f"It was not measured ({codes}).")
        return Rejudged(verdict, reasons, "images" if bases == {"images"} else "stored figures")

    def _displacement(self, result: Result, images: Mapping[str, Path], findings: Findings) -> Basis:
        assert result.displacement and result.reference
        lifetime_s, taken = self._inspector.displacement.reference_lifetime_s, result.reference.time
        if taken and unix_s(result.time) - unix_s(taken) > lifetime_s:
            message = f"The reference of {taken} would have expired."
            findings.reasons.append(Reason(code="reference_expired", message=message))
            return "stored figures"
        try:
            if result.carried and self._inspector.displacement.incremental:
                # The frames between the zero and this one are gone, so what they showed still holds.
                findings.reasons += [each for each in result.reasons if each.code == "fixed_pattern"]
            elif (image := measurements.kept_image(images.get("speckle"))) is not None and (
                baseline := self._baseline(images.get("reference"), self._seat_px(result))
            ):
                self._inspector.add_displacement(findings, baseline, image)
                # The other parts that showed the window's pattern are gone, so what the station saw stands.
                findings.reasons += [each for each in result.reasons if each.code == "fixed_pattern"]
                return "images"
            elif result.carried:
                raise CannotJudge("A change from a carried reference needs its images, which are not kept.")
            findings.reasons += self._stored_assessment(result, result.displacement).reasons()
        except InputError as error:  # the recipe's masks or cells do not fit this part's frames
            raise CannotJudge(str(error)) from None
        return "stored figures"

    def _seat_px(self, result: Result) -> tuple[int, int]:
        if not self._inspector.displacement.follow_part:
            return 0, 0
        old, part = self._old_recipe(result.recipe.digest), result.displacement and result.displacement.part
        if not part or not old or not _measuring(old)["follow_part"]:
            raise CannotJudge("It was measured without follow_part, so its seat is not known.")
        return part.seat_px

    def _baseline(self, path: Path | None, seat_px: tuple[int, int]) -> Baseline | None:
        if not self._latest or self._latest[0] != path:
            if not path or (reference := measurements.kept_image(path)) is None:
                return None
            self._latest = path, self._inspector.baseline(reference, seat_px)
        return self._latest[1]

    def _stored_assessment(self, result: Result, section: Displacement) -> Assessment:
        if (old := self._old_recipe(result.recipe.digest)) is None:
            raise CannotJudge("Neither its images nor the recipe that measured it are kept.")
        then = _measuring(old) | {"the overlap model": result.models.get("overlap")}
        if changed := [name for name, now in self._measuring.items() if then[name] != now]:
            raise CannotJudge(f"A change of {' and '.join(changed)} needs its images, which are not kept.")
        recipe = self._inspector.displacement
        if section.part:
            layout = self._inspector.layout(section.part.frame_px[::-1], self._seat_px(result))
        elif recipe.spot_limit_px is None:
            layout = self._layout(section.rows, section.columns)
        else:
            raise CannotJudge("It was not checked for spots, and its images are not kept.")
        assessment = Assessment(stored_field(section), recipe, layout)
        rounding = {"max_px": measurements.ROUNDING_PX, "max_strain": measurements.ROUNDING_STRAIN}
        rounding["max_mm"] = measurements.ROUNDING_PX * (recipe.mm_per_px or 0)
        for _, key, band, limit in assessment.limited():
            if min(abs(band.low - limit), abs(band.high - limit)) < rounding.get(key, 0):
                raise CannotJudge(_TOO_CLOSE)
        return assessment

    def _layout_for(self, rows: int, columns: int) -> Layout:
        """A result may not state its frame's size, but a mask with the same grid of cells has it."""
        recipe = self._inspector.displacement
        side = recipe.cell_px
        masks = (read_image(area.image).shape for area in (*recipe.ignore, *recipe.zones) if area.image)
        fitting = (shape for shape in masks if (shape[0] // side, shape[1] // side) == (rows, columns))
        return Layout(recipe, next(fitting, (rows * side, columns * side)))

    @cached_property
    def _measuring(self) -> dict[str, object]:
        model = read_bundle(self._inspector.displacement.model, OverlapManifest)
        return _measuring(json.loads(self._recipe.content)) | {"the overlap model": model.name}

    @cached_property
    def _roughness_bundle(self) -> Bundle[RoughnessManifest]:
        return read_roughness_bundle(self._inspector.roughness.model)

    def _roughness(self, result: Result, images: Mapping[str, Path], findings: Findings) -> Basis:
        if (image := measurements.kept_image(images.get("microscope"))) is not None:
            self._inspector.add_roughness(findings, image)
            return "images"
        recipe, bundle = self._inspector.roughness, self._roughness_bundle
        if not result.roughness or result.models.get("roughness") != bundle.name:
            raise CannotJudge("A change of the roughness model needs its image, which is not kept.")
        grade = measurements.stored_grade(result.roughness, bundle.manifest)
        if grade.roughness_class is None:
            raise CannotJudge("The roughness model refused its image, which is not kept.")
        if grade.ra_um is None or grade.interval_um is None:
            old = self._old_recipe(result.recipe.digest)
            if old is None or not old.get("roughness", {}).get("judge", True):
                raise CannotJudge("A class that was never judged needs its image, which is not kept.")
            findings.reasons += [reason for reason in result.reasons if reason.code == "roughness_range"]
        elif any(
            limit is not None and abs(value - limit) < measurements.ROUNDING_UM
            for limit in (recipe.limits.min_ra_um, recipe.limits.max_ra_um)
            for value in (grade.ra_um, *grade.interval_um)
        ):
            raise CannotJudge(_TOO_CLOSE)
        findings.reasons += roughness_reasons(grade, recipe)
        return "stored figures"


def _measuring(content: Mapping[str, Any]) -> dict[str, object]:
    """The settings of a recipe that shape the field, as against those that judge it."""
    section = content.get("displacement", {})
    ignored = section.get("ignore", [])
    scale = section.get("mm_per_px") if any(key.endswith("_mm") for area in ignored for key in area) else None
    return {
        name: section.get(name)
        for name in ("cell_px", "step_px", "reach_px", "follow_part", "lens", "remove_scale_change")
    } | {"ignore": (ignored, scale)}
