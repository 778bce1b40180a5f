"""The int8 CNN that picks how much of its surroundings a cell's window takes in."""

import threading
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from speckleqc.inference.bundle import Bundle, Manifest, read_bundle


class OverlapManifest(Manifest):
    kind: ClassVar[str] = "overlap"

    network: Literal["context", "paper"]  # which input it takes
    classes: list[float]  # the overlap that each output stands for
    shift_limits: list[float]  # in cell sides, between the classes


class OverlapModel:
    """Safe to share between threads."""

    def __init__(self, bundle: Bundle[OverlapManifest]) -> None:
        # Imported late, so that `speckleqc check` can read a manifest without numba and LiteRT.
        from speckleqc.displacement.overlap.inputs import INPUTS
        from speckleqc.inference.runner import Runner

        self.bundle = bundle
        self._inputs = INPUTS[bundle.manifest.network]
        self._runner = Runner(bundle.model)
        self._lock = threading.Lock()

    @classmethod
    def load(cls, path: Path | None = None) -> "OverlapModel":
        """The bundle in the folder `path`, or the shipped one."""
        return cls(read_bundle(path, OverlapManifest))

    def choose(
        self, reference: NDArray[Any], image: NDArray[Any], cell_px: int, cells: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """An overlap for each cell that is set in the (rows, columns) mask `cells`, row by row.

        It is a guess to verify: a cell that seems to match nowhere gets 0, the cheapest.
        """
        if not cells.any():
            return np.empty(0)
        batch = self._inputs(reference, image, cell_px, cells)
        with self._lock:
            scores = self._runner({self.bundle.manifest.network: batch})
        return np.asarray(np.take(self.bundle.manifest.classes, scores.argmax(axis=1)))
