"""The time to grade one microscope image. Accuracy is in each bundle's card."""

from collections.abc import Iterator

from benchmarks.report import table, timed
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.roughness.model import RoughnessModel
from speckleqc.synth.rough import rough_surface


def report(seed: int) -> Iterator[str]:
    # This bundle has the paper model's network, and does not refuse a simulated surface half way.
    model, load_ms = timed(lambda: RoughnessModel.load(SIMULATED_BUNDLE))
    image = rough_surface(seed, 3.0)
    _, grade_ms = timed(lambda: model.grade(image))
    rows = ("Verify and load a bundle", f"{load_ms:.1f}"), ("Grade a 640 x 480 px image", f"{grade_ms:.1f}")
    yield table(("Step", "ms"), rows)
