"""Full int8 conversion, in a process of its own because the converter can crash the one it runs in."""

import multiprocessing
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path

import numpy as np

from speckleqc.errors import SpeckleError
from speckleqc.training.task import Array, Fitted


def quantise(fitted: Fitted) -> bytes:
    """The .tflite file, with int8 inputs, weights, activations and output."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "network.keras"
        fitted.network.save(saved)
        try:
            return _worker().submit(_convert, saved, dict(fitted.examples)).result()
        except BrokenProcessPool:
            _worker.cache_clear()
            raise SpeckleError(
                "TensorFlow's converter crashed. Free some memory and run the same command again to resume."
            ) from None


@cache
def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_start_worker)


def _start_worker() -> None:
    def die_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()
    # The converter prints pages from C++; its errors still arrive as exceptions.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _convert(saved: Path, examples: Mapping[str, Array]) -> bytes:
    import keras
    import tensorflow as tf

    def one_by_one() -> Iterator[dict[str, Array]]:
        for row in zip(*examples.values(), strict=True):
            yield {name: values[None].astype(np.float32) for name, values in zip(examples, row, strict=True)}

    keras.backend.clear_session()
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.saving.load_model(saved, compile=False))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = one_by_one
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())
