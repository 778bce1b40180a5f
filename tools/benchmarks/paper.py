"""The overlap paper's two simulated cases, and its sweep of fixed overlaps."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.report import table, timed
from benchmarks.scenes import PAPER_FIRST, PAPER_SECOND, paper_case
from benchmarks.score import score
from speckleqc import Tracker
from speckleqc.measure.field import Field
from speckleqc.measure.overlap import OVERLAPS, overlap_class
from speckleqc.measure.paper import measure_paper
from speckleqc.synth.scenes import Scene

SWEEP = (0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8)
HEADING = ("Overlap", "Up to 10 px", "To 35 px", "To 100 px", "Over 100 px", "Wrong", "ms")


def report(seed: int) -> Iterator[str]:
    for name, patches, overlaps in (("first", PAPER_FIRST, SWEEP), ("second", PAPER_SECOND, (0,))):
        scene = paper_case(seed, patches)
        truth = scene.truth()
        labels = OVERLAPS[overlap_class(truth.dx, truth.dy, 50)] * np.sign(truth.share)
        runs = {
            f"{each:g}": Tracker(scene.reference, method="paper", overlap=each).measure for each in overlaps
        }
        runs["CNN"] = Tracker(scene.reference, method="paper").measure
        rows = [_row(label, scene, *timed(partial(run, scene.image))) for label, run in runs.items()]
        perfect = partial(measure_paper, scene.reference, scene.image, 50, labels)
        yield f"### The paper's {name} case"
        yield table(HEADING, [*rows, _row("From the true shifts", scene, *timed(perfect))])


def _row(label: str, scene: Scene, field: Field, ms: float) -> list[object]:
    """Right cells of those owed, for each class of true shift."""
    truth, result = scene.truth(), score(scene, field.dx, field.dy)
    classes = [overlap_class(truth.dx, truth.dy, 50) == index for index in range(len(OVERLAPS))]
    right = [f"{result.right[cells].sum()}/{result.owed[cells].sum()}" for cells in classes]
    return [label, *right, result.wrong, f"{ms:.0f}"]
