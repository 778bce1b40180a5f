"""The manifest, card and confusion matrix of an overlap bundle."""

import argparse
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay, accuracy_score, confusion_matrix, f1_score

from speckleqc.displacement.overlap.inputs import OVERLAPS, SHIFT_LIMITS
from speckleqc.displacement.overlap.network import OverlapManifest
from speckleqc.training.overlap.data import Cells
from speckleqc.training.task import Array, Outcome, Report

CLASSES = np.arange(len(OVERLAPS))
NAMES = [f"{overlap:g}" for overlap in OVERLAPS]
PREPROCESSING = {
    "context": "The best match at each size of shift, from a coarse search, for a cell and four neighbours.",
    "paper": "The cell in both frames, as two channels of 50 x 50 px, each in its own standard deviations.",
}


class Predictions(NamedTuple):
    labels: Array
    from_site: Array
    answers: dict[str, Array]  # by method: the int8 file, its float network, and then the baselines


def scores(labels: Array, answers: Array) -> dict[str, float]:
    """Accuracy, macro F1 over all four classes, and the paper's score: their mean."""
    accuracy = float(accuracy_score(labels, answers))
    f1 = float(f1_score(labels, answers, labels=CLASSES, average="macro", zero_division=0))
    return {"accuracy": accuracy, "macro_f1": f1, "score": (accuracy + f1) / 2}


def report(outcome: Outcome, cells: Cells, options: argparse.Namespace) -> Report:
    labels, from_site, answers = outcome.evaluation
    int8, in_float, *_ = answers.values()
    results = {name: scores(labels, each) for name, each in answers.items()}
    if from_site.any():
        results["This int8 file, on the site's held-out images alone"] = scores(
            labels[from_site], int8[from_site]
        )
    site_images = len(set(cells.groups[cells.from_site]))
    data = f"{options.scenes} scenes from speckleqc's speckle simulator"
    if site_images:
        data = f"{options.scenes} scenes, half simulated and half cut from {site_images} of the site's images"
    summary = scores(labels, int8) | {"float_accuracy": scores(labels, in_float)["accuracy"]}
    manifest = OverlapManifest(
        name=options.name,
        data=f"{data}. Labels are computed from the true shifts.",
        simulated=not site_images,
        seed=options.seed,
        preprocessing=PREPROCESSING[options.network],
        hyperparameters=outcome.params,
        scores={name: round(value, 4) for name, value in summary.items()},
        network=options.network,
        classes=OVERLAPS.tolist(),
        shift_limits=SHIFT_LIMITS.tolist(),
    )
    figure = Figure(figsize=(4.5, 4), layout="constrained")
    axes = figure.subplots()
    matrix = confusion_matrix(labels, int8, labels=CLASSES)
    ConfusionMatrixDisplay(matrix, display_labels=NAMES).plot(
        ax=axes, cmap="Blues", colorbar=False, values_format="d"
    )
    axes.set(xlabel="Overlap chosen", ylabel="Overlap for the true shift", title="Held-out cells, int8")
    return Report(manifest, _card(manifest, results, outcome, options), figure)


def _card(
    manifest: OverlapManifest,
    results: dict[str, dict[str, float]],
    outcome: Outcome,
    options: argparse.Namespace,
) -> str:
    rows = "\n".join(
        f"| {name} | {each['accuracy']:.1%} | {each['macro_f1']:.3f} | {each['score']:.3f} |"
        for name, each in results.items()
    )
    limits = ", ".join(f"{limit:g}" for limit in SHIFT_LIMITS)
    settings = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in outcome.params.items())
    images = "" if manifest.simulated else " --images FOLDER"
    return f"""# Overlap model `{manifest.name}`

An int8 CNN of {len(outcome.model) / 1000:.0f} kB that picks a cell's overlap: {", ".join(NAMES)}.
The classes stand for shifts whose larger component is up to {limits} cell sides, and beyond.
A cell that matches nowhere should get 0, the cheapest. Every answer is a guess that the tracker verifies.

**Input.** {manifest.preprocessing}

**Data.** {manifest.data}
Cells with under 75% of their material in view and moving as one are not scored. Of those, only a few
whose material is wholly gone are learned from. No one else's images are used.

## Scores

Learned from {len(outcome.split.train):,} cells; scored on {len(outcome.split.test):,} cells of other scenes.
Every row uses that split. The score is 0.5 F1 + 0.5 accuracy.

| Method | Accuracy | Macro F1 | Score |
| --- | --- | --- | --- |
{rows}

![Confusion matrix](card.png)

## Training

{settings.capitalize()}; class weights and early stopping.

```sh
python tools/train.py overlap --out BUNDLE --name {manifest.name} --network {manifest.network}{images} \\
    --scenes {options.scenes} --trials {options.trials} --minutes {options.minutes:g} --seed {manifest.seed}
```
"""
