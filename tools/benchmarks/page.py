"""The page: its answers over a million results, and what five open browsers cost inspection."""

import itertools
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import cv2
import numpy as np
import yaml
from playwright.sync_api import Browser, sync_playwright

from benchmarks.history import RESULTS, fill
from benchmarks.report import table
from speckleqc.service.demo_line import free_port
from speckleqc.synth.line import make_part

PATHS = ["/", "/rejects", "/rejects?verdict=INVALID", "/rejects?last_id=500", "/search?part_id=LOT-500"]
PATHS += [f"/results/{RESULTS}", "/trends", "/search?tag=lot=L500", "/healthz", "/metrics"]
BROWSERS = 5
ROUNDS, ROUND_S = 4, 8
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

Viewers = Callable[[str], AbstractContextManager[object]]  # they watch this address meanwhile


def report(seed: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        folder = Path(name)
        _prepare(folder, seed)
        with _station(folder, 0.1) as url:
            rows = _answers_ms(url)
        yield table((f"Address, with {RESULTS:,} results", "Median, ms", "Slowest, ms"), rows)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        viewers: dict[str, Viewers] = {
            "on other PCs": _polling,
            "in Chromium on this PC": partial(_browsing, browser),
        }
        with _station(folder, 0.1) as url:
            steady = _compare(viewers.values(), url)[1]
        with _station(folder, 0.005) as url:
            flat_out = _compare(viewers.values(), url)[0]
        yield table(
            ("1000 px parts", "No viewer", *(f"{BROWSERS} {where}" for where in viewers)),
            [("Trigger to result at 10 a second, ms", *steady), ("Parts a second, at full speed", *flat_out)],
        )


def _prepare(folder: Path, seed: int) -> None:
    fill(folder, seed)
    part = make_part(seed)
    (folder / "frames").mkdir()
    for number, image in enumerate((part.before, part.after)):
        cv2.imwrite(str(folder / "frames" / f"{number}.bmp"), image)
    recipe = {"name": "carton", "displacement": {"first_frame_is_reference": True, "limits": {"max_px": 2}}}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))


@contextmanager
def _station(folder: Path, interval_s: float) -> Iterator[str]:
    """A daemon with no broker, once it has judged some parts. Yields the page's address."""
    port = free_port()
    with socket.socket() as no_broker:
        no_broker.bind(("127.0.0.1", 0))
        station = {
            "station": "bench",
            "recipe": "recipe.yaml",
            "cameras": {"speckle": {"type": "replay", "path": "frames"}},
            "trigger": {"type": "interval", "seconds": interval_s},
            "mqtt": {"port": no_broker.getsockname()[1]},
            "web": {"port": port},
        }
        (folder / "station.yaml").write_text(yaml.safe_dump(station))
        command, url = [sys.executable, "-m", "speckleqc", "run", "station.yaml"], f"http://127.0.0.1:{port}"
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as daemon:
            try:
                while daemon.poll() is None:
                    time.sleep(0.5)
                    with suppress(OSError):
                        if _totals(url)[0] > 10:
                            break
                yield url
            finally:
                daemon.terminate()


def _answers_ms(url: str) -> list[tuple[str, int, int]]:
    """Asked so seldom that nothing comes from a cache; the first, cold answer counts."""
    times_ms: dict[str, list[float]] = {path: [] for path in PATHS}
    for _ in range(5):
        for path in PATHS:
            start = time.perf_counter()
            urlopen(url + path).read()
            times_ms[path].append(1000 * (time.perf_counter() - start))
        time.sleep(1.1)
    return [
        (f"`{path}`", round(statistics.median(each)), round(max(each))) for path, each in times_ms.items()
    ]


def _totals(url: str) -> tuple[float, float]:
    """How many parts have been judged, and in how many seconds all told."""
    text = urlopen(f"{url}/metrics").read().decode()
    count, seconds = re.findall(r"^speckleqc_inspection_seconds_(?:count|sum) (.+)", text, re.MULTILINE)
    return float(count), float(seconds)


def _compare(viewers: Iterable[Viewers], url: str) -> list[list[str]]:
    """Parts a second, and mean ms a part: medians of rounds, with no viewer and with each kind."""
    kinds: list[Viewers] = [nullcontext, *viewers]
    rounds = [[_round(watching, url) for watching in kinds] for _ in range(ROUNDS)]
    return [
        [f"{alone:.1f}", *(f"{each:.1f} ({each / alone - 1:+.0%})" for each in watched)]
        for alone, *watched in np.median(rounds, axis=0).T
    ]


def _round(watching: Viewers, url: str) -> tuple[float, float]:
    with watching(url):
        time.sleep(2)
        start, before = time.perf_counter(), _totals(url)
        time.sleep(ROUND_S)
        parts, seconds = (now - then for now, then in zip(_totals(url), before, strict=True))
        return parts / (time.perf_counter() - start), 1000 * seconds / parts


@contextmanager
def _polling(url: str) -> Iterator[None]:
    """What browsers elsewhere cost the station: the requests of live.js, with no rendering here."""

    def poll() -> None:
        fetched = set[str]()
        for paths in itertools.cycle((["/live/now"], ["/live/now", "/live/recent"])):
            html = "".join(urlopen(url + path).read().decode() for path in paths)
            for picture in set(re.findall(r'<img src="(.+?)"', html)) - fetched:
                fetched.add(picture)
                urlopen(url + picture).read()
            if closed.wait(0.5):
                return

    closed = threading.Event()
    with ThreadPoolExecutor(BROWSERS) as pool:
        viewers = [pool.submit(poll) for _ in range(BROWSERS)]
        try:
            yield
        finally:
            closed.set()
    for viewer in viewers:
        viewer.result()


@contextmanager
def _browsing(browser: Browser, url: str) -> Iterator[None]:
    tabs = [browser.new_page() for _ in range(BROWSERS)]
    for tab in tabs:
        tab.goto(url, timeout=120_000)
    yield
    for tab in tabs:
        tab.close()
