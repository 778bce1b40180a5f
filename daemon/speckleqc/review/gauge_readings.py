"""What a recipe's limits bound, read from a set of images."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.errors import InputError
from speckleqc.images import Image, image_files, image_id, read_image, size_text
from speckleqc.inspection.inspector import Inspector
from speckleqc.records import Verdict
from speckleqc.records.reasons import verdict_of
from speckleqc.review.detection import Sample

MAX_SAMPLES = 10  # each holds its reference in memory

Item = TypeVar("Item")


class Limit(NamedTuple):
    section: str
    zone: str | None  # or a point, or an extensometer
    key: str


@dataclass
class GaugeReadings:
    values: defaultdict[Limit, list[float]] = field(default_factory=lambda: defaultdict(list))
    vectors: list[Doubles] = field(
        default_factory=list
    )  # of a still part; each is (dx and dy, rows, columns)
    left_out: list[str] = field(default_factory=list)  # each names an image, and why
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    samples: list[Sample] = field(default_factory=list)  # the first few that pass

    @property
    def vector_noise_px(self) -> float | None:
        """The standard deviation of each of a cell's dx and dy from image to image, pooled over the cells."""
        if len(self.vectors) < 2:
            return None
        variance = np.var(self.vectors, axis=0, ddof=1)
        known = variance[np.isfinite(variance)]
        return float(np.sqrt(known.mean())) if known.size else None


def read_displacement(
    inspector: Inspector, folder: Path, before: Path | None, *, still: bool
) -> GaugeReadings:
    """Without `before`, the first image is the reference. What cannot be trusted is left out.

    A good part is read at the end of its guard band, as the verdict reads it.
    """
    readings, seen, recipe = GaugeReadings(), dict[str, Path](), inspector.displacement
    prepared, seats = None, dict[tuple[int, ...], Flags]()  # the first of each size is the usual one
    for reference_path, path in _shown(_pairs(folder, before)):
        if reference_path != prepared:
            prepared, reference = reference_path, read_image(reference_path)
            baseline = inspector.seated_baseline(reference, seats.get(reference.shape))
            seats.setdefault(reference.shape, baseline.tracker.part.blocks)
            seen[image_id(reference)] = reference_path
        if (image := _unseen(path, seen, readings)) is None:
            continue
        if image.shape != reference.shape:
            raise InputError(
                f"{path} is {size_text(image)}, but {reference_path} is {size_text(reference)}. "
                "Use images of one size."
            )
        assessment = inspector.assess(baseline, image)
        measured = assessment.field
        reasons = list(assessment.reasons())
        readings.verdicts[verdict_of(reasons)] += 1
        if not reasons and not still and len(readings.samples) < MAX_SAMPLES:
            readings.samples.append(Sample(baseline, image, measured))
        if doubts := [each.message for each in reasons if not each.code.endswith(("_limit", "uncertain"))]:
            readings.left_out.append(f"{path}: {' '.join(doubts[:2])}")
            continue
        for zone, key, band, _ in assessment.limited():
            readings.values[Limit("displacement", zone, key)].append(band.value if still else band.high)
        if still:
            judged = measured.without_rigid() if recipe.remove_rigid_motion else measured
            readings.vectors.append(np.stack([judged.dx, judged.dy]))
    return readings


def read_roughness(inspector: Inspector, folder: Path, *, still: bool) -> GaugeReadings:
    """A good part is read at the end of its interval that the guard band holds against the limit."""
    readings, seen, recipe = GaugeReadings(), dict[str, Path](), inspector.roughness
    for path in _shown(image_files(folder)):
        if (image := _unseen(path, seen, readings)) is None:
            continue
        grade = inspector.roughness_model.grade(image)
        if grade.refusal or grade.saturated:
            why = grade.refusal.message if grade.refusal else "It is at an end of what the model can answer."
            readings.left_out.append(f"{path}: {why}")
            continue
        ends_um = grade.interval_um if recipe.guard_band and not still else None
        low_um, high_um = ends_um or (grade.ra_um, grade.ra_um)
        figures = {"min_ra_um": low_um, "max_ra_um": high_um}
        figures |= dict.fromkeys(("min_class", "max_class"), grade.roughness_class)
        for key, value in figures.items():
            if getattr(recipe.limits, key) is not None and value is not None:
                readings.values[Limit("roughness", None, key)].append(value)
    return readings


def _pairs(folder: Path, before: Path | None) -> list[tuple[Path, Path]]:
    """Each image after its reference."""
    paths = image_files(folder)
    if before is None:
        if len(paths) < 3:
            raise InputError(
                f"{folder} needs a reference and at least two more images, but holds {len(paths)}."
            )
        return [(paths[0], path) for path in paths[1:]]
    references = {path.stem.casefold(): path for path in image_files(before)}
    if lone := next((path for path in paths if path.stem.casefold() not in references), None):
        raise InputError(f"{before} has no image named like {lone}. Give a part's two images one name.")
    return [(references[path.stem.casefold()], path) for path in paths]


def _shown(items: Sequence[Item]) -> Iterable[Item]:
    return tqdm(items, unit="image", delay=2, leave=False, disable=None)


def _unseen(path: Path, seen: dict[str, Path], readings: GaugeReadings) -> Image | None:
    """A copy of an image would make the gauge look steadier than it is."""
    image = read_image(path)
    if (first := seen.get(name := image_id(image))) is not None:
        readings.left_out.append(f"{path}: It has the same pixels as {first}.")
        return None
    seen[name] = path
    return image
