"""The effect of the overlap CNN: both methods with it, with each fixed overlap, and without."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from benchmarks.report import table, timed
from benchmarks.scenes import PAPER_FIRST, PAPER_SECOND, SCENES, paper_case, sliding_patches
from benchmarks.score import score
from speckleqc import Tracker
from speckleqc.displacement.overlap.inputs import OVERLAPS
from speckleqc.displacement.overlap.network import OverlapModel
from speckleqc.synth.scenes import Scene

Choice = float | Literal["none"] | None


def report(seed: int) -> Iterator[str]:
    scenes = {
        "Paper's first case": paper_case(seed, PAPER_FIRST),
        "Paper's second case": paper_case(seed, PAPER_SECOND),
        "36 small patches": sliding_patches(seed, 6, (55, 100), whole_px=True),
        "Unrelated frames": SCENES["Unrelated frames"](seed),
    }
    choices: dict[str, Choice] = {"CNN": None} | {f"{each:g}": each for each in OVERLAPS.tolist()}
    without: dict[str, Choice] = {"no own windows": "none"}
    runs = {
        (f"`{method}`", label): [_run(scene, method, overlap) for scene in scenes.values()]
        for method, offered in (("verified", choices | without), ("paper", choices))
        for label, overlap in offered.items()
    }
    default_ms = [ms for _, ms in runs["`verified`", "CNN"]]
    rows = [
        [
            *labels,
            *(f"{counts}, {ms / unit:.1f} ×" for (counts, ms), unit in zip(row, default_ms, strict=True)),
        ]
        for labels, row in runs.items()
    ]
    owed = (f"{name} ({scene.truth().measurable.sum()} owed)" for name, scene in scenes.items())
    yield "### The effect of the CNN"
    yield "Each entry is right cells, wrong vectors, and the time as a multiple of the first row."
    yield table(["Method", "Overlap", *owed], rows)

    model, scene = OverlapModel.load(), scenes["Unrelated frames"]
    order = np.random.default_rng(seed).permutation(900).reshape(30, 30)
    counts = (1, 10, 100, 900)
    times = (timed(partial(model.choose, scene.reference, scene.image, 50, order < n))[1] for n in counts)
    yield table(
        ["Scattered cells asked for", *map(str, counts)], [["ms to choose", *(f"{ms:.1f}" for ms in times)]]
    )


def _run(scene: Scene, method: str, overlap: Choice) -> tuple[str, float]:
    tracker = Tracker(scene.reference, method=method, overlap=overlap)
    field, ms = timed(partial(tracker.measure, scene.image), seconds=0.5)
    result = score(scene, field.dx, field.dy)
    return f"{result.right.sum()}, {result.wrong}", ms
