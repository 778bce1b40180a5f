"""The size of defect that the default recipe catches in simulated parts, by the code of `speckleqc gauge`."""

from collections.abc import Iterator

from benchmarks.report import table
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.review.detection import Sample, detections
from speckleqc.synth.defects import DEFECTS
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene

SURFACES = (2.5, 0.9), (4, 0.9), (2.5, 0.7)  # grain in pixels, and correlation
PARTS, TRIALS = 20, 300
SHAPE = 1040, 1040


def report(seed: int) -> Iterator[str]:
    inspector = Inspector(Recipe.model_validate({"name": "trial", "displacement": {"limits": {"max_px": 1}}}))
    rows = []
    for grain_px, correlation in SURFACES:
        samples = []
        for part in range(PARTS):
            scene = make_scene(
                seed * PARTS + part, SHAPE, Shift(0.1, -0.2), grain_px=grain_px, correlation=correlation
            )
            baseline = inspector.baseline(scene.reference)
            assessment = inspector.assess(baseline, scene.image)
            if not any(assessment.reasons()):
                samples.append(Sample(baseline, scene.image, assessment.field))
        stated_px = max(sample.field.smallest_spot_px or 0 for sample in samples)
        found = [
            f"{each.a90_95_px:.0f}" if each.a90_95_px else "none"
            for each in detections(inspector, samples, TRIALS, seed)
        ]
        rows.append([grain_px, correlation, f"{len(samples)} of {PARTS}", f"{stated_px:.0f}", *found])
    kinds = (f"{kind.capitalize()}, px" for kind in DEFECTS)
    yield table(
        ["Grain, px", "Correlation", "Good parts that pass", "Smallest spot stated, px", *kinds], rows
    )
