"""The shipped flow in real Node-RED and Chromium, against two running stations: `make dashboard-trial`."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright
from support.broker import free_port, wait_until
from support.station import Daemon, write_station

from speckleqc.synth.line import Defect, make_part

ROOT = Path(__file__).parents[2]
NODE_MODULES = ROOT / ".venv/npm/node_modules"
MARKUP = "<b>A-17</b>"
NAMED = {"mm_per_px": 0.05, "points": [{"name": "<i>끝</i>", "at_px": [400, 400]}]}


@contextmanager
def node_red(folder, broker_port):
    folder.mkdir()
    flows = json.loads((ROOT / "deploy/node-red/flows.json").read_text())
    next(node for node in flows if node["type"] == "mqtt-broker")["port"] = broker_port
    (folder / "flows.json").write_text(json.dumps(flows))
    settings = {"uiHost": "127.0.0.1", "uiPort": free_port(), "mqttReconnectTime": 500, "disableEditor": True}
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")
    command = [NODE_MODULES / ".bin/node-red", "--no-telemetry", "--userDir", folder, "flows.json"]
    log = folder / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_until(lambda: "Connected to broker" in log.read_text(), 200)
            yield process, f"http://127.0.0.1:{settings['uiPort']}/dashboard/stations"
        finally:
            process.kill()
            print(log.read_text())


def station(folder, port, name, parts):
    frames = [parts[0].before, *(part.after for part in parts)]
    return Daemon(write_station(folder / name, port, frames=frames, station=name, displacement=NAMED))


def test_the_dashboard(broker, tmp_path):
    expect.set_options(timeout=60_000)
    bulging = [make_part(1, 800, Defect.BLISTER, size_px) for size_px in (0.4, 0.6, 0.9, 1.3, 1.8, 2.6, 3.4)]
    defects = (None, Defect.WET_SPOT, None, Defect.SLIP, None, None, None)
    with (
        node_red(tmp_path / "node-red", broker.port) as (node_red_process, url),
        station(tmp_path, broker.port, "line-1", bulging),
        station(tmp_path, broker.port, "line-2", [make_part(2, 800, defect) for defect in defects]) as second,
        sync_playwright() as driver,
    ):
        for name in ("line-1", "line-2"):
            scada = broker.listen(name)
            scada.status()
            scada.command("reference")
            for _ in range(7):
                scada.inspect(part_id=MARKUP, tags={"lot": "<u>L1</u>"})
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 900, "height": 900})
        page.goto(url)
        verdicts, states = page.locator(".qc-verdict"), page.locator(".qc-state")
        expect(verdicts).to_have_text(["FAIL", "PASS"])
        expect(page.get_by_alt_text("Displacement map")).to_have_count(2)
        expect(page.locator(".qc-trend b")).to_have_count(14)
        expect(page.get_by_text(MARKUP)).to_have_count(2)
        expect(page.locator(".qc-figures .beyond td")).to_have_text([re.compile(r"0\.1\d+ mm"), "max 0.1 mm"])
        for text in ("<i>끝</i>.dx", "<u>L1</u>"):
            expect(page.get_by_text(text)).to_have_count(2)
        assert " px" not in page.locator(".qc-plant").inner_text()
        page.screenshot(path=tmp_path / "online.png", full_page=True)

        second.kill()
        expect(states).to_have_text(["online", "offline"])
        expect(verdicts).to_have_text(["FAIL", ""])
        page.screenshot(path=tmp_path / "offline.png")
        broker.stop()
        expect(verdicts).to_have_text(["", ""])
        broker.start()
        expect(verdicts).to_have_text(["FAIL", ""])
        node_red_process.kill()
        expect(verdicts).to_have_count(0)
    print(f"Screenshots are in {tmp_path}")
