"""The overlap paper's two simulated cases, and its sweep of fixed overlaps."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import table
from benchmarks.scenes import PAPER_FIRST, PAPER_SECOND, paper_case
from benchmarks.score import score
from speckleqc import Tracker
from speckleqc.displacement.field import Field
from speckleqc.displacement.overlap.inputs import OVERLAPS, overlap_class
from speckleqc.displacement.paper import measure_paper
from speckleqc.synth.scenes import Scene

SWEEP = (0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8)
HEADING = ("Overlap", "Up to 10 px", "To 35 px", "To 100 px", "Over 100 px", "Wrong")


def report(seed: int) -> Iterator[str]:
    for name, patches, sweep in (("first", PAPER_FIRST, SWEEP), ("second", PAPER_SECOND, (0,))):
        scene = paper_case(seed, patches)
        choices: dict[str, float | None] = {f"{each:g}": each for each in sweep}
        fields = {
            label: Tracker(scene.reference, method="paper", overlap=overlap).measure(scene.image)
            for label, overlap in (choices | {"CNN": None}).items()
        }
        truth = scene.truth()
        labels = np.where(truth.share > 0, OVERLAPS[overlap_class(truth.dx, truth.dy, 50)], 0)
        fields["From the true shifts"] = measure_paper(scene.reference, scene.image, 50, labels)
        yield f"### The paper's {name} case"
        yield table(HEADING, [_row(label, scene, field) for label, field in fields.items()])


def _row(label: str, scene: Scene, field: Field) -> list[object]:
    """Right cells of those owed, for each class of true shift."""
    truth, result = scene.truth(), score(scene, field.dx, field.dy)
    classes = [overlap_class(truth.dx, truth.dy, 50) == index for index in range(len(OVERLAPS))]
    right = [f"{result.right[cells].sum()}/{result.owed[cells].sum()}" for cells in classes]
    return [label, *right, result.wrong]
