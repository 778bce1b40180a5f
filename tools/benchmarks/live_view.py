"""The set-up page's live view of a 12-megapixel camera, in Chromium. The camera is the tests' fake FLIR."""

import importlib
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.page import FLAGS
from benchmarks.report import table
from speckleqc.synth.line import make_part

TESTS = Path(__file__).parents[2] / "tests"
WATCH_S = 20
CHANGES = 20
# Notes the time and the brightness of each frame that the page draws.
SPY = """() => {
  const draw = CanvasRenderingContext2D.prototype.drawImage;
  window.drawn = [];
  CanvasRenderingContext2D.prototype.drawImage = function (...parts) {
    draw.apply(this, parts);
    drawn.push([Date.now(), this.getImageData(5, 5, 1, 1).data[0]]);
  };
}"""


def report(seed: int) -> Iterator[str]:
    sys.path.insert(0, str(TESTS))
    fakes, pages, visitors = (
        importlib.import_module(f"support.{name}") for name in ("fake_cameras", "page", "visitor")
    )
    scene = np.tile(make_part(seed).before, (3, 4))
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        folder = Path(name)
        flir = fakes.FakeFlir(folder / "flir", scene)
        visitors.add_users(folder, eve="engineer")
        cameras = {"speckle": {"type": "spinnaker"}}
        with (
            redirect_stdout(None),
            pages.served_line(folder, fakes.environment(flir), cameras=cameras) as line,
        ):
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            tab = browser.new_page(viewport={"width": 1440, "height": 900})
            tab.set_default_timeout(120_000)
            tab.goto(f"{line.url}/setup")
            tab.get_by_label("Name").fill("eve")
            tab.get_by_label("Password").fill(visitors.PASSWORD)
            tab.keyboard.press("Enter")
            tab.click("#begin")
            tab.wait_for_selector("#drawing .part", state="attached")
            tab.evaluate(SPY)
            tab.wait_for_timeout(1000 * WATCH_S)
            rate = tab.evaluate("drawn.length") / WATCH_S
            late_ms = []
            for level in (255, 0) * (CHANGES // 2):
                scene[:100, :100] = level
                flir.show(scene)
                late_ms.append(_shown_after_ms(tab, level, 1000 * time.time()))
    yield table(
        ("4000 x 3000 px", "Frames a second", "Late, median, ms", "Late, worst, ms"),
        [("Live view", f"{rate:.1f}", round(np.median(late_ms)), round(max(late_ms)))],
    )


def _shown_after_ms(tab: Page, level: int, changed_ms: float) -> float:
    """From a change before the lens to the first frame on the page that shows it."""
    search = "([level, since]) => drawn.find(([at, seen]) => at > since && Math.abs(seen - level) < 9)?.[0]"
    while True:
        tab.wait_for_timeout(500)
        if shown_ms := tab.evaluate(search, [level, changed_ms]):
            return float(shown_ms - changed_ms)
