import subprocess
import sys

import numpy as np
import pytest

from speckleqc.errors import InputError
from speckleqc.inference.bundle import SHIPPED
from speckleqc.inference.runner import Runner, quantised

WEIGHTS = np.array([[0.5], [-0.25], [0.25]], np.float32)
EXAMPLES = np.random.default_rng(0).uniform(-2, 6, (200, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def builds():
    """One linear model, as float32, uint8 and int8."""
    tf = pytest.importorskip("tensorflow", reason="needs the train extra: pip install '.[train]'")
    module = tf.Module()
    module.run = tf.function(lambda x: tf.matmul(x, WEIGHTS) + 1)
    function = module.run.get_concrete_function(tf.TensorSpec((None, 3), name="x"))
    runners = {}
    for dtype in ("float32", "uint8", "int8"):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
        if dtype != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: [[EXAMPLES]]
            converter.inference_input_type = converter.inference_output_type = tf.as_dtype(dtype)
        runners[dtype] = Runner(converter.convert())
    return runners


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_quantised_builds_agree_with_float_within_two_steps(builds, dtype):
    exact = builds["float32"]({"x": EXAMPLES})
    assert exact == pytest.approx(EXAMPLES @ WEIGHTS + 1, abs=1e-5)
    assert builds[dtype].output["dtype"] == np.dtype(dtype)
    assert np.abs(builds[dtype]({"x": EXAMPLES}) - exact).max() <= 2 * builds[dtype].output["quantization"][0]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_answers_out_of_range_stop_at_its_ends(builds, dtype):
    extremes = np.array([[-90, 90, -90], [90, -90, 90]], np.float32)
    assert tuple(builds[dtype]({"x": extremes})[:, 0]) == builds[dtype].output_range


def test_inputs_are_rounded_and_clipped_not_wrapped():
    tensor = {"dtype": np.int8, "quantization": (0.5, -3)}
    assert quantised(np.array([0.3, -0.3, 500, -500]), tensor).tolist() == [-2, -4, 127, -128]


def test_bytes_that_are_no_model_are_refused():
    with pytest.raises(InputError, match="cannot run"):
        Runner(b"not a model, though long enough to be one")


def test_loading_prints_nothing_and_leaves_stderr_working():
    code = (
        "import sys; from speckleqc.inference.runner import Runner;"
        "Runner(open(sys.argv[1], 'rb').read()); sys.stderr.write('still here')"
    )
    model = SHIPPED / "roughness" / "model.tflite"
    assert subprocess.run([sys.executable, "-c", code, model], capture_output=True).stderr == b"still here"
