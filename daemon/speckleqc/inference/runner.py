"""Runs a .tflite file on real values, whatever types and scales it was quantised to."""

import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.errors import InputError

with warnings.catch_warnings():
    # It urges leaving Python 3.10, which the camera's SDK on Ubuntu 22.04 does not allow.
    warnings.filterwarnings("ignore", "ai-edge-litert support for Python", FutureWarning)
    from ai_edge_litert.interpreter import Interpreter

Tensor = dict[str, Any]  # LiteRT's description of one input or output

_STDERR = 2
_stderr_lock = threading.Lock()


class Runner:
    """One model with named inputs and one output. Not thread-safe: give each thread its own."""

    def __init__(self, model: bytes) -> None:
        try:
            with _no_stderr():
                interpreter = Interpreter(model_content=model, num_threads=1)
                interpreter.allocate_tensors()
            self._signature = interpreter.get_signature_runner()
            self.inputs: dict[str, Tensor] = self._signature.get_input_details()
            (self.output,) = self._signature.get_output_details().values()
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"LiteRT cannot run the model: {error}. Rebuild it with `speckleqc train`."
            ) from None

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> NDArray[np.float32]:
        """The real-valued output for a batch. An int8 array is taken as already quantised."""
        tensors = {name: quantised(inputs[name], tensor) for name, tensor in self.inputs.items()}
        (output,) = self._signature(**tensors).values()
        return _real(output, self.output)

    @property
    def output_range(self) -> tuple[float, float]:
        """The lowest and highest output that can be represented. One at either end may have been clipped."""
        if self.output["dtype"] == np.float32:
            return -np.inf, np.inf
        limits = np.iinfo(self.output["dtype"])
        low, high = _real(np.array([limits.min, limits.max]), self.output)
        return float(low), float(high)


def quantised(values: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    """Real `values` rounded and clipped to the type, scale and zero point of `tensor`."""
    dtype = tensor["dtype"]
    if dtype == np.float32 or values.dtype == dtype == np.int8:
        return np.ascontiguousarray(values, dtype)
    scale, zero_point = tensor["quantization"]
    limits = np.iinfo(dtype)
    steps = np.rint(values * np.float32(1 / scale)) + zero_point
    clipped: NDArray[Any] = steps.clip(limits.min, limits.max, out=steps).astype(dtype)
    return clipped


@contextmanager
def _no_stderr() -> Iterator[None]:
    """LiteRT announces XNNPACK from C++, and has no setting that stops it."""
    with _stderr_lock, Path(os.devnull).open("wb") as nowhere:
        stderr = os.dup(_STDERR)
        os.dup2(nowhere.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(stderr, _STDERR)
            os.close(stderr)


def _real(values: NDArray[Any], tensor: Tensor) -> NDArray[np.float32]:
    scale, zero_point = tensor["quantization"]
    real: NDArray[np.float32] = (values.astype(np.float32) - zero_point) * (scale or 1.0)
    return real
