"""Roughness bundles side by side on labelled images, and whether a new one is better by more than chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speckleqc.errors import InputError
from speckleqc.images import image_id, read_image, size_text
from speckleqc.roughness.model import RoughnessModel
from speckleqc.roughness.screen import refusal
from speckleqc.roughness.texture import describe, working_image
from speckleqc.roughness.typed_ra import listed
from speckleqc.training.labels import DEFAULT_BOUNDARIES_UM, MIN_SPECIMENS, Label, read_labels
from speckleqc.training.roughness.verdicts import Reading, refused, verdicts
from speckleqc.training.task import Array

RESAMPLES = 10_000
CONFIDENCE = 0.95
MAX_MORE_REFUSED = 0.1  # share of specimens


@dataclass(frozen=True)
class Truth:
    """An entry for each image."""

    specimens: Array  # numbered from 0
    classes: Array
    ra_um: Array | None  # None unless the labels and all bundles have Ra

    def by_specimen(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.specimens, values) / np.bincount(self.specimens))


@dataclass(frozen=True)
class Score:
    """Arrays have an entry for each specimen. Refused images count too, as in a bundle's card."""

    name: str
    errors: Array  # in µm, or the share of wrong classes
    refused: float
    bad_passed: dict[float, float]  # specimens, by limit
    rows: dict[str, str]


def compare(
    folders: Sequence[Path | None], labels_path: Path, limits_um: Sequence[float] | None
) -> tuple[list[str], bool]:
    """The report's lines, and whether any later bundle is better than the first."""
    models = [RoughnessModel.load(folder) for folder in folders]
    manifests = [model.bundle.manifest for model in models]
    boundaries_um = next((each.boundaries_um for each in manifests if each.boundaries_um), None)
    labels, problems = read_labels(labels_path, boundaries_um or DEFAULT_BOUNDARIES_UM)
    readings, seen = _read(models, labels, problems)
    if problems:
        raise listed(f"Cannot compare on {labels_path}:", problems)
    unseen = [row for row, label in enumerate(labels) if _specimen(label) not in seen]
    names, specimens = np.unique([_specimen(labels[row]) for row in unseen], return_inverse=True)
    if len(names) < MIN_SPECIMENS:
        raise InputError(
            f"A bundle learned from {len(seen)} of these specimens, which leaves {len(names)} for a fair "
            f"comparison. Label at least {MIN_SPECIMENS} that were kept out of training."
        )
    by_ra = bool(labels[0].ra_um and all(each.ra_range_um for each in manifests))
    edges = {each.boundaries_um for each in manifests} - {None}
    if not by_ra and (len({each.classes for each in manifests}) > 1 or len(edges) > 1):
        raise InputError("The bundles have different classes. Compare bundles and labels that all have Ra.")
    truth = Truth(
        specimens,
        np.array([labels[row].roughness_class for row in unseen]),
        np.array([labels[row].ra_um for row in unseen]) if by_ra else None,
    )
    scores = [
        _score(model.bundle.name, [own[row] for row in unseen], truth, limits_um or boundaries_um or ())
        for model, own in zip(models, readings, strict=True)
    ]
    lines = [f"{len(unseen)} images of {len(names)} specimens. Each specimen counts once."]
    if seen:
        lines.append(f"Left out {len(seen)} specimens that a bundle learned from.")
    lines += [
        f"{model.bundle.name} does not list its training images. If any are here, it looks too good."
        for model in models
        if not model.bundle.manifest.image_ids
    ]
    findings = [_finding(scores[0], new, len(scores) - 1, by_ra=by_ra) for new in scores[1:]]
    lines += ["", *_table(scores), "", *(text for text, _ in findings)]
    return lines, any(better for _, better in findings)


def _specimen(label: Label) -> str:
    return label.specimen or str(label.path)


def _read(
    models: Sequence[RoughnessModel], labels: Sequence[Label], problems: list[str]
) -> tuple[list[list[Reading]], set[str]]:
    """Each model's readings, and the specimens that any model learned from. Adds to `problems`."""
    readings: list[list[Reading]] = [[] for _ in models]
    learned, seen = {name for model in models for name in model.bundle.manifest.image_ids}, set()
    for label in labels:
        try:
            image = read_image(label.path)
            for model, own in zip(models, readings, strict=True):
                manifest = model.bundle.manifest
                if image.shape != (manifest.height_px, manifest.width_px):
                    raise InputError(
                        f"{label.path.name} is {size_text(image)}, but {model.bundle.name} takes "
                        f"{manifest.width_px} x {manifest.height_px} px. Compare bundles of one camera."
                    )
                texture = describe(working_image(image), levelled=manifest.levelled)
                own.append((model.read(texture), refusal(manifest.screen, manifest.spoilage, texture)))
        except InputError as error:
            problems.append(f"line {label.line}: {error}")
            continue
        if image_id(image) in learned:
            seen.add(_specimen(label))
    return readings, seen


def _score(name: str, readings: list[Reading], truth: Truth, limits_um: Sequence[float]) -> Score:
    bad_passed = {}
    if (ra_um := truth.ra_um) is None:
        errors = truth.by_specimen(truth.classes != [grade.roughness_class for grade, _ in readings])
        rows = {"Right class": f"{1 - errors.mean():.1%}"}
    else:
        errors = truth.by_specimen(np.abs(np.array([grade.ra_um for grade, _ in readings]) - ra_um))
        low_um, high_um = np.array([grade.interval_um for grade, _ in readings]).T
        covered = truth.by_specimen((low_um <= ra_um) & (ra_um <= high_um))
        rows = {
            "Mean Ra error (µm)": f"{errors.mean():.2f}",
            "Inside the 90% interval": f"{covered.mean():.1%}",
        }
        for limit_um in limits_um:
            passed, bad = verdicts(readings, limit_um) == "PASS", ra_um > limit_um
            bad_passed[limit_um] = float(truth.by_specimen(passed & bad).sum())
            for kind, chosen in (("Bad", bad), ("Good", ~bad)):
                counts = (
                    round(float(truth.by_specimen(each).sum()), 1) for each in (passed & chosen, chosen)
                )
                rows[f"{kind} parts that PASS {limit_um:g} µm"] = "{:g} of {:g}".format(*counts)
    lost = float(truth.by_specimen(refused(readings)).mean())
    return Score(name, errors, lost, bad_passed, rows | {"Refused": f"{lost:.1%}"})


def _finding(current: Score, new: Score, candidates: int, *, by_ra: bool) -> tuple[str, bool]:
    """A paired bootstrap over specimens, with Bonferroni's correction for several candidates."""
    changes = (new.errors - current.errors) * (1 if by_ra else 100)
    means = np.random.default_rng(0).choice(changes, (RESAMPLES, len(changes))).mean(axis=1)
    tail = (1 - CONFIDENCE) / 2 / candidates
    low, high = np.quantile(means, [tail, 1 - tail])
    evidence = (
        f"The error changes by {changes.mean():+.2f} {'µm' if by_ra else 'points'} "
        f"({CONFIDENCE:.0%} interval {low:+.2f} to {high:+.2f})."
    )
    harms = [
        f"passes more bad parts at {limit_um:g} µm"
        for limit_um, count in new.bad_passed.items()
        if count > current.bad_passed[limit_um] + 1e-9
    ]
    if new.refused > current.refused + MAX_MORE_REFUSED:
        harms.append("refuses many more images")
    if low > 0:
        return f"{new.name} is WORSE than {current.name}. {evidence}", False
    if harms:
        return f"{new.name} is NOT BETTER than {current.name}: it {' and '.join(harms)}. {evidence}", False
    if high < 0:
        return f"{new.name} is BETTER than {current.name}. {evidence}", True
    return f"{new.name} is NOT CLEARLY BETTER than {current.name}. {evidence} More specimens may tell.", False


def _table(scores: Sequence[Score]) -> Iterator[str]:
    columns = [["", *scores[0].rows], *([score.name, *score.rows.values()] for score in scores)]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
