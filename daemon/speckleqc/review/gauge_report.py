"""A gauge study, from folders of images to a report in words."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import yaml

from speckleqc.errors import InputError
from speckleqc.inspection.figures import displacement_plans
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.review import repeatability
from speckleqc.review.detection import detections
from speckleqc.review.gauge_readings import GaugeReadings, Limit, read_displacement, read_roughness
from speckleqc.review.repeatability import (
    CAPABLE_PPK,
    ENOUGH_GOOD,
    ENOUGH_STILL,
    GOOD_SHARE,
    USABLE_SHARE,
    Study,
)
from speckleqc.roughness.grade import read_roughness_bundle

CAUTION = (
    "",
    "The recipe with the proposed limits. They tell unusual parts from usual ones; only you know",
    "what the product can bear. Never loosen a limit that comes from its drawing.",
)


class Folders(NamedTuple):
    still: Path | None
    good: Path | None
    before: Path | None
    still_surface: Path | None
    good_surfaces: Path | None


def report(recipe: Recipe, folders: Folders, *, plant_defects: bool = True) -> tuple[list[str], str]:
    """The report's lines, and the recipe with the proposed limits as YAML, if there are any."""
    gives_ra = bool(recipe.roughness and read_roughness_bundle(recipe.roughness.model).manifest.ra_range_um)
    inspector = Inspector(repeatability.with_some_limit(recipe, model_gives_ra=gives_ra))
    still: dict[Limit, list[float]] = {}
    good: dict[Limit, list[float]] = {}
    lines: list[str] = []

    def add(values: dict[Limit, list[float]], folder: Path, readings: GaugeReadings) -> None:
        lines.extend(_set_lines(readings, folder, inspector.displacement.mm_per_px))
        values.update(readings.values)

    if folder := folders.still:
        add(still, folder, read_displacement(inspector, folder, None, still=True))
    if folder := folders.good:
        add(good, folder, readings := read_displacement(inspector, folder, folders.before, still=False))
        passed, count = readings.verdicts["PASS"], readings.verdicts.total()
        lines.append(f"{passed} of {count} good parts pass ({passed / count:.1%}).")
        if plant_defects and readings.samples:
            lines += _detection_lines(inspector, readings)
    if folder := folders.still_surface:
        add(still, folder, read_roughness(inspector, folder, still=True))
    if folder := folders.good_surfaces:
        add(good, folder, read_roughness(inspector, folder, still=False))
    found = repeatability.studies(inspector.recipe, still, good)
    lines += [line for study in found for line in _study_lines(study, recipe)]
    for shortage in _shortages(found):
        logging.warning(shortage)
    if all(study.proposal is None for study in found):
        return lines, ""
    settings = repeatability.proposed_settings(recipe, found)
    text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)
    return [*lines, *CAUTION], text


def _set_lines(readings: GaugeReadings, folder: Path, mm_per_px: float | None) -> Iterator[str]:
    if (used := max(map(len, readings.values.values()), default=0)) < 2:
        whys = "".join(f"\nLeft out {why}" for why in readings.left_out)
        raise InputError(f"A study needs two readings or more, but {folder} gave {used}.{whys}")
    if readings.left_out:
        logging.warning(
            "Left out %d of the images in %s; the report says why.", len(readings.left_out), folder
        )
    yield from (f"Left out {why}" for why in readings.left_out)
    if (noise_px := readings.vector_noise_px) is not None:
        in_um = f" ({1000 * noise_px * mm_per_px:.2g} µm)" if mm_per_px else ""
        yield f"Each cell's dx and dy repeat to {noise_px:.2g} px{in_um}, 1 sd."


def _detection_lines(inspector: Inspector, good: GaugeReadings) -> Iterator[str]:
    yield "Simulated defects in their images: the diameter that is caught 90% of the time (a90/95)"
    mm_per_px = inspector.displacement.mm_per_px
    for kind, size_px, tried_px in detections(inspector, good.samples):
        if size_px is None:
            yield f"  {kind.capitalize():12} NOT CAUGHT that surely at any size up to {tried_px:.0f} px"
        else:
            in_mm = f" ({size_px * mm_per_px:.2g} mm)" if mm_per_px else ""
            yield f"  {kind.capitalize():12} {size_px:.0f} px{in_mm}"


def _study_lines(study: Study, recipe: Recipe) -> Iterator[str]:
    plans = displacement_plans(recipe.displacement) if study.limit.zone and recipe.displacement else ()
    place = next((f" {plan.place}" for plan in plans if plan.owner == study.limit.zone), "")
    yield f"{study.limit.key}{place}: " + (
        "no limit yet" if study.value is None else f"limit {study.value:g}"
    )
    if study.repeatability is not None:
        yield (
            f"  Still part   {len(study.still)} readings, mean {fmean(study.still):.3g}, "
            f"repeatability {study.repeatability:.2g} (1 sd), noise floor {study.noise_floor:.2g}"
        )
    if (share := study.noise_share) is not None:
        rating = "good" if share <= GOOD_SHARE else "marginal" if share <= USABLE_SHARE else "TOO NOISY"
        yield f"  Gauge        {rating}: noise takes {share:.1%} of the tolerance"
    if len(study.good) > 1:
        yield (
            f"  Good parts   {len(study.good)} readings, mean {fmean(study.good):.3g}, "
            f"sd {stdev(study.good):.2g}, worst {study.worst:.3g}"
        )
        if study.value is not None:
            capable = not study.beyond and (study.ppk is None or study.ppk >= CAPABLE_PPK)
            ppk = "" if study.ppk is None else f"Ppk {study.ppk:.2f}, "
            rating = "capable" if capable else "NOT CAPABLE"
            yield f"  Capability   {rating}: {ppk}{study.beyond} beyond the limit"
    if study.proposal is not None:
        yield f"  Proposed     {study.proposal:g}"


def _shortages(found: Sequence[Study]) -> Iterator[str]:
    for section in dict.fromkeys(study.limit.section for study in found):
        own = [study for study in found if study.limit.section == section]
        for what, count, enough in (
            ("a still part", min(len(study.still) for study in own), ENOUGH_STILL),
            ("good parts", min(len(study.good) for study in own), ENOUGH_GOOD),
        ):
            if 0 < count < enough:
                yield f"Only {count} {section} readings of {what}. Take {enough} for firm figures."
