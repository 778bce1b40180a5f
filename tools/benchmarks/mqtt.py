"""The whole path from an MQTT trigger to a subscriber, against the two measurements alone."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
from tqdm import trange

from benchmarks.mqtt_station import MOSQUITTO, Subscriber, folder_on_disk, leave_backlog, running
from benchmarks.report import table
from benchmarks.scenes import SHAPE, SMALL_SHIFT
from speckleqc import Tracker
from speckleqc.images import Image
from speckleqc.records.result import Result
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.roughness.model import RoughnessModel
from speckleqc.synth.rough import rough_surface
from speckleqc.synth.scenes import make_scene

ROUNDS, PARTS = 10, 60
BACKLOG = 10_000
PART_S = 0.1  # while the backlog drains
IDLE_S = 10
FORMATS = {"JSON": "result", "Sparkplug": "NDATA"}


def report(seed: int) -> Iterator[str]:
    if not MOSQUITTO:
        yield "The MQTT figures need Mosquitto: `apt-get install mosquitto`."
        return
    scene, surface = make_scene(seed, SHAPE, SMALL_SHIFT), rough_surface(seed, 2.5)
    frames = [scene.image, np.roll(scene.image, 1, axis=1)]  # Sparkplug leaves out an unchanged field
    tracker, model = Tracker(scene.reference), RoughnessModel.load(SIMULATED_BUNDLE)
    with folder_on_disk() as name:
        folder = Path(name).absolute()
        for role, image in (("speckle", scene.reference), ("microscope", surface)):
            (folder / role).mkdir()
            cv2.imwrite(str(folder / role / "1.png"), image)
        with running(folder) as (subscriber, pid, _):
            subscriber.send("reference")
            subscriber.take("reply")
            for number, frame in enumerate(frames, 1):
                cv2.imwrite(str(folder / f"speckle/{number}.png"), frame)
            _latencies_ms(subscriber, 10)
            rows = list(_pace(subscriber, partial(_alone_ms, tracker, model, frames, surface)))
            rows.append(("Idle", f"{psutil.Process(pid).cpu_percent(IDLE_S):.1f}% of a core", ""))
            sizes = [(kind, f"{len(payload):,}") for kind, payload in subscriber.last.items()]
            result = Result.model_validate_json(subscriber.last["result"])
        leave_backlog(folder, result, BACKLOG)
        with running(folder, trigger={"type": "interval", "seconds": PART_S}) as (subscriber, _, _):
            print("The backlog is being sent.", file=sys.stderr)
            for label, kind in FORMATS.items():
                rate = _per_second(subscriber.take(kind, BACKLOG))
                rows.append((f"Backlog of {BACKLOG:,}, {label}", f"{rate:.0f} results/s", ""))
    yield table(["Figure", "Measured", "Against the measurements alone"], rows)
    yield table(["Message", "Bytes"], sorted(sizes))


def _alone_ms(tracker: Tracker, model: RoughnessModel, frames: list[Image], surface: Image) -> list[float]:
    times_ms = []
    for number in range(PARTS):
        start_s = time.perf_counter()
        tracker.measure(frames[number % 2])
        model.grade(surface)
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return times_ms


def _pace(subscriber: Subscriber, time_alone: Callable[[], list[float]]) -> Iterator[tuple[str, str, str]]:
    """In short rounds, so that a machine whose speed drifts treats each kind of timing alike."""
    times_ms, latencies_ms, rates = [], [], []
    for _ in trange(ROUNDS, desc="Rounds", disable=None):
        latencies_ms += _latencies_ms(subscriber, PARTS)
        times_ms += time_alone()
        for _ in range(PARTS):
            subscriber.send("inspect")
        rates.append(min(_per_second(subscriber.take(kind, PARTS)) for kind in FORMATS.values()))
    alone_ms, rate = np.median(times_ms), np.median(rates)
    yield "The two measurements alone, median", f"{alone_ms:.1f} ms", ""
    slow_ms = np.percentile(times_ms, 99)
    yield "The same, 99th percentile", f"{slow_ms:.1f} ms", f"{slow_ms / alone_ms:.2f} ×"
    for label, format_ms in zip(FORMATS, np.transpose(latencies_ms), strict=True):
        for name, percent in (("median", 50), ("99th percentile", 99)):
            ms = np.percentile(format_ms, percent)
            yield f"Trigger to {label} subscriber, {name}", f"{ms:.1f} ms", f"{ms / alone_ms:.2f} ×"
    yield "Triggers queued", f"{rate:.1f} parts/s", f"{rate * alone_ms / 1000:.0%}"


def _latencies_ms(subscriber: Subscriber, count: int) -> list[list[float]]:
    """For each part, in each format."""
    latencies_ms = []
    for _ in range(count):
        start_s = time.perf_counter()
        subscriber.send("inspect")
        latencies_ms.append([1000 * (subscriber.take(kind)[0] - start_s) for kind in FORMATS.values()])
    return latencies_ms


def _per_second(arrivals_s: list[float]) -> float:
    return (len(arrivals_s) - 1) / (arrivals_s[-1] - arrivals_s[0])
