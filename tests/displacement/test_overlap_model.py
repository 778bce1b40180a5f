from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from speckleqc.displacement.overlap.inputs import OVERLAPS, overlap_class
from speckleqc.displacement.overlap.network import OverlapModel
from speckleqc.inference.runner import Runner
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box


@pytest.fixture(scope="module")
def model():
    return OverlapModel.load()


def four_classes(cell_px, bits=8, grain_px=2.5):
    slides = [((0, 0, 5, 5), (0.43, -0.2)), ((6, 0, 6, 6), (-1.6, 0.9)), ((2, 6, 9, 6), (2.9, 0.3))]
    patches = [
        Patch(Box(*(cell_px * n for n in box)), Shift(*(cell_px * n for n in by))) for box, by in slides
    ]
    shape = 12 * cell_px + 5, 13 * cell_px
    return make_scene(
        9, shape, patches=patches, grain_px=grain_px, correlation=0.85, sensor=Sensor(bits=bits)
    )


@pytest.mark.parametrize(
    ("cell_px", "bits", "grain_px"), [(50, 8, 1.1), (50, 16, 6), (20, 12, 2), (101, 8, 3)]
)
def test_each_region_gets_the_overlap_of_its_shift(model, cell_px, bits, grain_px):
    scene = four_classes(cell_px, bits, grain_px)
    truth = scene.truth(cell_px)
    chosen = model.choose(scene.reference, scene.image, cell_px, truth.measurable)
    right = OVERLAPS[overlap_class(truth.dx, truth.dy, cell_px)][truth.measurable]
    for overlap in OVERLAPS:
        assert (chosen[right == overlap] == overlap).mean() >= 0.9


def test_cells_that_match_nowhere_get_the_cheapest_window(model):
    scene = make_scene(4, (600, 600), correlation=0)
    assert (model.choose(scene.reference, scene.image, 50, np.ones((12, 12), bool)) == 0).mean() > 0.8


def test_threads_may_ask_for_any_cells_at_once(model):
    scene = four_classes(50)
    masks = [np.random.default_rng(0).random((12, 13)) < share for share in (1, 0, 0.02, 0.3, 0.6) * 3]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda mask: model.choose(scene.reference, scene.image, 50, mask), masks))
    for mask, answer in zip(masks, answers, strict=True):
        assert np.array_equal(answer, answers[0][mask.ravel()])


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_frame_of_one_cell_gets_some_overlap(model, level):
    frame = np.full((16, 16), level, np.uint8)
    assert model.choose(frame, frame, 16, np.ones((1, 1), bool))[0] in OVERLAPS


def test_the_shipped_file_is_int8(model):
    runner = Runner(model.bundle.model)
    assert runner.inputs["context"]["dtype"] == runner.output["dtype"] == np.int8
