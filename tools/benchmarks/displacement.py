"""The default tracker beside plain OpenCV, through Python and the command line."""

import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.baseline import opencv_field
from benchmarks.report import table, timed
from benchmarks.scenes import SCENES, SHAPE, SMALL_SHIFT
from benchmarks.score import score
from speckleqc import Tracker
from speckleqc.images import Image
from speckleqc.synth.scenes import Scene, make_scene
from speckleqc.tracker import warm_up

BASELINE_SECONDS = 2.5
BATCH_IMAGES = 41
DENSE_CELL_PX, DENSE_STEP_PX = 33, 10


def report(seed: int) -> Iterator[str]:
    warm_up()  # or a first run that compiles would be the only one
    accuracy, speed = [], []
    for name, make in SCENES.items():
        scene = make(seed)
        field, ms = timed(partial(Tracker(scene.reference).measure, scene.image))
        vectors, opencv_ms = timed(partial(opencv_field, scene.reference, scene.image), BASELINE_SECONDS)
        ours, theirs = score(scene, field.dx, field.dy), score(scene, *vectors)
        accuracy.append([name, ours.right_of_owed(), ours.wrong, ours.rms_px(), ours.within_two(field.sigma)])
        accuracy[-1] += [theirs.right.sum(), theirs.wrong, theirs.rms_px()]
        speed.append([name, f"{ms:.1f}", f"{opencv_ms:.0f}", f"{opencv_ms / ms:.0f}"])
    yield "### Displacement accuracy"
    opencv = ["OpenCV right", "OpenCV wrong", "OpenCV rms px"]
    yield table(["Scene", "Right / owed", "Wrong", "rms px", "Within 2 sigma", *opencv], accuracy)
    yield "### Displacement speed"
    yield table(["Scene", "ms a frame", "OpenCV ms", "Times faster"], speed)
    yield "### Start-up and the command line"
    yield _interfaces(make_scene(seed, SHAPE, SMALL_SHIFT, grain_px=4))
    yield "### Frame size"
    sizes = [(500, 500), SHAPE, (3000, 4000)]
    heading = ["Frame", "Right / owed", "ms a frame", "µs a cell", "New `Tracker`, ms", "Peak memory, MB"]
    yield table(heading, [_sized(make_scene(seed, shape, SMALL_SHIFT, grain_px=4)) for shape in sizes])
    yield "### Overlapping cells"
    scenes = [make_scene(seed, shape, SMALL_SHIFT, grain_px=4) for shape in sizes[1:]]
    opencv_ms = timed(partial(opencv_field, scenes[0].reference, scenes[0].image), BASELINE_SECONDS)[1]
    heading = ["Frame", "Points", "rms px", "ms a frame", "µs a point", "Times faster", "Peak memory, MB"]
    yield table(
        heading, [_dense(scene, opencv_ms * scene.image.size / scenes[0].image.size) for scene in scenes]
    )


def _interfaces(scene: Scene) -> str:
    opencv_ms = timed(partial(opencv_field, scene.reference, scene.image), BASELINE_SECONDS)[1]
    fresh_ms = timed(lambda: Tracker(scene.reference).measure(scene.image))[1]
    with tempfile.TemporaryDirectory() as folder:
        reference, image = Path(folder, "reference.png"), Path(folder, "image.png")
        cv2.imwrite(str(reference), scene.reference)
        cv2.imwrite(str(image), scene.image)
        one_ms, many_ms = (_command_ms(scene, reference, [image] * count) for count in (1, BATCH_IMAGES))
    times = {
        "A new `Tracker` and one frame, in a warm process": fresh_ms,
        "`speckleqc measure --json` on one PNG, from launch to exit": one_ms,
        "Each further PNG of that command": (many_ms - one_ms) / (BATCH_IMAGES - 1),
    }
    rows = [[name, f"{ms:.0f}", f"{opencv_ms / ms:.1f}"] for name, ms in times.items()]
    return table(["Shift of 4 px", "ms", "Times faster than one OpenCV frame in memory"], rows)


def _command_ms(scene: Scene, reference: Path, images: list[Path]) -> float:
    command = [Path(sys.executable).with_name("speckleqc"), "measure", reference, *images, "--json"]
    output, ms = timed(lambda: subprocess.check_output(list(map(str, command))), seconds=4)
    last = json.loads(output.splitlines()[-1])["displacement"]
    dx, dy = (np.array(last[key], float).reshape(last["rows"], last["columns"]) for key in ("dx", "dy"))
    if score(scene, dx, dy).wrong:
        raise SystemExit("`speckleqc measure` gave a wrong vector, so its time means nothing.")
    return ms


def _sized(scene: Scene) -> list[str]:
    tracker, new_ms = timed(partial(Tracker, scene.reference))
    field, ms = timed(partial(tracker.measure, scene.image))
    height, width = scene.reference.shape
    right = score(scene, field.dx, field.dy).right_of_owed()
    per_cell = f"{1000 * ms / field.dx.size:.1f}"
    return [f"{width} x {height}", right, f"{ms:.1f}", per_cell, f"{new_ms:.0f}", f"{_peak_mb(scene):.0f}"]


def _dense(scene: Scene, opencv_ms: float) -> list[str]:
    field, ms = timed(
        partial(Tracker(scene.reference, DENSE_CELL_PX, step_px=DENSE_STEP_PX).measure, scene.image)
    )
    rms_px = np.sqrt(np.nanmean((field.dx - SMALL_SHIFT.dx) ** 2 + (field.dy - SMALL_SHIFT.dy) ** 2))
    (height, width), points = scene.image.shape, int(field.valid.sum())
    times = f"{ms:.0f}", f"{1000 * ms / points:.1f}", f"{opencv_ms / ms:.0f}"
    return [
        f"{width} x {height}",
        f"{points:,}",
        f"{rms_px:.4f}",
        *times,
        f"{_peak_mb(scene, DENSE_CELL_PX, DENSE_STEP_PX):.0f}",
    ]


def _peak_mb(scene: Scene, cell_px: int = 50, step_px: int | None = None) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        return fresh_process.submit(_own_peak_mb, scene.reference, scene.image, cell_px, step_px).result()


def _own_peak_mb(reference: Image, image: Image, cell_px: int, step_px: int | None) -> float:
    Tracker(reference, cell_px, step_px=step_px).measure(image)
    # Not getrusage, whose peak a new process inherits from its parent.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
