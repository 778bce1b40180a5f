"""Judging image pairs as the daemon does, and making parts that do not fill the frame."""

import numpy as np
from support.fields import as_uint8

from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import Recipe
from speckleqc.records.reasons import verdict_of


def inspector(name="carton", **displacement):
    return Inspector(Recipe(name=name, displacement={"limits": {"max_px": 1}} | displacement))


class Judged:
    def __init__(self, inspector, baseline, image):
        findings = Findings()
        self.field = inspector.add_displacement(findings, baseline, image).field
        self.section, self.reasons = findings.displacement, findings.reasons
        self.verdict = verdict_of(self.reasons)
        self.codes = [reason.code for reason in self.reasons]
        self.text = " ".join(reason.message for reason in self.reasons)


def judge_from(reference, **displacement):
    """A function that judges images against this reference."""
    rules = inspector(**displacement)
    baseline = rules.baseline(reference)
    return lambda image: Judged(rules, baseline, image)


def on_background(image, part, seed=0, level=8, noise=1.0):
    """`part` is true where the image stays."""
    return np.where(part, image, as_uint8(np.random.default_rng(seed).normal(level, noise, image.shape)))


def behind(film, image, share):
    """`share` of the variance comes from the film."""
    still, moving = np.sqrt([share, 1 - share])
    return as_uint8((still * film + moving * image) / (still + moving))
