"""The card of a roughness bundle: what the quality engineer reads before trusting it."""

import argparse
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from speckleqc.roughness.grade import RoughnessManifest, spans_text
from speckleqc.roughness.model import HALF_WIDTH
from speckleqc.training.roughness.scores import HeldOut
from speckleqc.training.roughness.verdicts import refused, verdicts
from speckleqc.training.task import Array

REPEAT_SHOTS = (
    "Warning: the labels name no specimens, so each image was taken for a specimen of its own. If any are "
    "repeat shots of one part, the scores are too good and the intervals too narrow. Add a specimen column."
)


def card(manifest: RoughnessManifest, held_out: HeldOut, options: argparse.Namespace) -> str:
    scores = manifest.scores
    facts = [
        ("Data", manifest.data),
        ("Images", f"{manifest.width_px} x {manifest.height_px} px"),
        ("Magnification", manifest.magnification),
        ("Lighting", manifest.lighting),
        ("Seed", manifest.seed),
    ]
    if manifest.ra_range_um and manifest.boundaries_um and (supported := manifest.supported_limits):
        factor = np.exp(HALF_WIDTH * manifest.error_scale)
        facts += [
            ("Class boundaries", ", ".join(f"{edge:g}" for edge in manifest.boundaries_um) + " µm"),
            ("Can answer", "Ra {:.3g} to {:.3g} µm".format(*manifest.ra_range_um)),
            ("Supported upper limits", spans_text(supported.max_ra_um)),
            ("Supported lower limits", spans_text(supported.min_ra_um)),
            ("90% interval", f"Ra divided and multiplied by about {factor:.2f}; more for an unusual image"),
        ]
    sections = [
        f"# Roughness model: {_text(manifest.name)}",
        "An int8 CNN + BiLSTM. It holds only for the material, optics and lighting of its training images.",
        "" if held_out.samples.named_specimens else f"**{REPEAT_SHOTS}**",
        _table(("Fact", "Value"), facts),
        "## Scores",
        f"From {options.repeats} x {options.folds} folds, split by specimen. Each fold made its own search "
        "and calibration, and its int8 file graded specimens that it never saw. Refused images count too.",
        _methods(held_out),
        "With this many specimens the class accuracy has a standard error of "
        f"{100 * held_out.accuracy_uncertainty():.1f} points. "
        f"The model refused {scores['specimens_refused']:.1%} of them.",
        _confusion(held_out),
        _reliability(held_out),
        "![Predicted against measured](card.png)",
    ]
    if held_out.ra_um is not None and manifest.boundaries_um:
        sections += [
            "## Verdicts under the guard band",
            f"The 90% intervals held {scores['interval_coverage']:.1%} of the measured Ra values "
            f"({scores['interval_coverage_by_specimen']:.1%} by specimen). Shares below are of images.",
            _guard_band(held_out, held_out.ra_um, manifest.boundaries_um),
        ]
    sections += [
        "## Spoiled images",
        "Held-out images, spoiled by computation. The screen learns from copies with haze, glow, blur and "
        "zoom. Haze scatters that share of the light over the whole frame, and glow scatters it nearby.",
        _mishaps(held_out, manifest.boundaries_um or ()),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def figure(held_out: HeldOut) -> Figure:
    picture = Figure(figsize=(5.5, 5), layout="constrained")
    axes = picture.subplots()
    classes, ra_um = held_out.answers(held_out.readings)
    if ra_um is None or held_out.ra_um is None:
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, (2, len(classes)))
        measured, predicted = jitter + np.array([held_out.classes, classes])
        ticks = np.unique(held_out.classes)
        axes.set(xlabel="labelled class", ylabel="predicted class", xticks=ticks, yticks=ticks)
    else:
        measured, predicted = held_out.ra_um, ra_um
        axes.set(xscale="log", yscale="log", xlabel="measured Ra (µm)", ylabel="predicted Ra (µm)")
        for edge in held_out.samples.boundaries_um or ():
            axes.axvline(edge, color="0.8", linewidth=1)
            axes.axhline(edge, color="0.8", linewidth=1)
    lost = refused(held_out.readings)
    axes.plot(*[[measured.min(), measured.max()]] * 2, color="0.4", linewidth=1)
    axes.scatter(measured[~lost], predicted[~lost], s=12, alpha=0.5, label="graded")
    axes.scatter(measured[lost], predicted[lost], s=24, marker="x", label="refused")
    axes.legend(title="Held-out images")
    return picture


def _methods(held_out: HeldOut) -> str:
    methods = {**held_out.others(), "This model, int8": held_out.answers(held_out.readings)}
    rows = [
        (
            name,
            _share(classes == held_out.classes),
            f"{held_out.by_specimen(classes == held_out.classes):.1%}",
            "" if ra_um is None else f"{np.abs(ra_um - held_out.ra_um).mean():.2f}",
        )
        for name, (classes, ra_um) in methods.items()
    ]
    return _table(("Method", "Right class, by image", "By specimen", "Mean Ra error (µm)"), rows)


def _confusion(held_out: HeldOut) -> str:
    numbers = range(1, held_out.samples.class_count + 1)
    counts = confusion_matrix(held_out.classes, held_out.answers(held_out.readings)[0], labels=numbers)
    rows = [(f"Class {number}", *row) for number, row in zip(numbers, counts, strict=True)]
    return _table(("Confusion matrix", *(f"Predicted {number}" for number in numbers)), rows)


def _reliability(held_out: HeldOut) -> str:
    stated, right = held_out.confidences(), held_out.answers(held_out.readings)[0] == held_out.classes
    rows = []
    for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 1)):
        chosen = (low < stated) & (stated <= high)
        rows.append((f"{low:.0%} to {high:.0%}", chosen.sum(), _share(stated[chosen]), _share(right[chosen])))
    return _table(("Stated probability of the class", "Gradings", "Its mean", "Right class"), rows)


def _guard_band(held_out: HeldOut, ra_um: Array, limits_um: Sequence[float]) -> str:
    rows = []
    for limit_um in limits_um:
        said, bad = verdicts(held_out.readings, limit_um), ra_um > limit_um
        shares = said[bad] == "PASS", said == "INVALID", said[~bad] == "PASS", said[~bad] == "FAIL"
        rows.append((f"{limit_um:g}", *map(_share, shares)))
    return _table(
        ("Limit (µm)", "Bad parts that PASS", "INVALID", "Good parts that PASS", "Good parts that FAIL"), rows
    )


def _mishaps(held_out: HeldOut, limits_um: Sequence[float]) -> str:
    rows = []
    for name, readings in held_out.mishaps.items():
        right = held_out.answers(readings)[0] == held_out.classes
        passed = [
            verdicts(readings, limit)[np.asarray(held_out.ra_um) > limit] == "PASS" for limit in limits_um
        ]
        rows.append((name, _share(refused(readings)), _share(right), *map(_share, passed)))
    limits = (f"Bad parts that PASS {limit:g} µm" for limit in limits_um)
    return _table(("Images", "Refused", "Right class, were none refused", *limits), rows)


def _share(flags: Array) -> str:
    return f"{flags.mean():.1%}" if len(flags) else "none tried"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_text, line)) + " |" for line in lines)


def _text(value: object) -> str:
    """Users' words, safe inside Markdown."""
    return " ".join(str(value).split()).translate({ord(mark): "\\" + mark for mark in "\\|<[`*"})
