import numpy as np
import pytest

from benchmarks.baseline import opencv_field
from benchmarks.scenes import PAPER_FIRST, PAPER_SECOND, paper_case
from benchmarks.score import score
from speckleqc import Tracker
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.speckle import Box


def test_the_score_tells_right_from_missing_and_wrong():
    # The middle cell is split between the still surface and the patch, so it is not owed.
    scene = make_scene(0, (50, 250), patches=[Patch(Box(125, 0, 125, 50), Shift(-2, 0))])
    result = score(scene, np.array([[0.1, np.nan, -2, -2.6, -2]]), np.zeros((1, 5)))
    assert result.right_of_owed() == "2/4"
    assert result.wrong == 1
    assert result.rms_px() == "0.0707"
    assert result.within_two(np.full((1, 5), 0.04)) == "75.0%"


def test_the_baseline_is_a_fair_one():
    scene = make_scene(0, (300, 300), Shift(-40.3, 21.6))
    result = score(scene, *opencv_field(scene.reference, scene.image))
    assert np.array_equal(result.right, result.owed)
    assert float(result.rms_px()) < 0.05


@pytest.mark.parametrize("patches", [PAPER_FIRST, PAPER_SECOND])
def test_the_cnn_lets_the_papers_method_measure_the_papers_cases(patches):
    scene = paper_case(5, patches)
    fields = (
        Tracker(scene.reference, method="paper", overlap=each).measure(scene.image) for each in (0, None)
    )
    fixed, chosen = (score(scene, field.dx, field.dy) for field in fields)
    assert chosen.right.sum() > max(fixed.right.sum() + 30, 0.85 * chosen.owed.sum())
