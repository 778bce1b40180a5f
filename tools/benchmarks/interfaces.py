"""Each way of using a station, at the usual size and at ten times it."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.request import HTTPCookieProcessor, Request, build_opener, urlopen

import cv2
import numpy as np
from pymodbus.client import ModbusTcpClient

from benchmarks.mqtt_station import HOST, Subscriber, folder_on_disk, running
from benchmarks.report import table, timed
from benchmarks.scenes import SMALL_SHIFT
from speckleqc.records.event import command_line
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.service.demo_line import free_port
from speckleqc.store.edits.users import Users
from speckleqc.synth.printed_board import lit_chessboard
from speckleqc.synth.rough import rough_surface
from speckleqc.synth.scenes import make_scene
from speckleqc.triggers.modbus import ANSWER_ADDRESS
from speckleqc.triggers.registers import Answer, Verdict

SIZES = ((1500, 10), (4750, 100))  # a frame's side in px, and the number of microscope images
PARTS = 21
TRIGGER = 4
PASSWORD = "only-for-this-benchmark"
SERIES = "name: series\ndisplacement: {reference: incremental, limits: {max_px: 50}}\n"

Timings = Iterator[tuple[str, float]]  # what was done, and in how many ms


def report(seed: int) -> Iterator[str]:
    columns = []
    for side_px, surfaces in SIZES:
        with folder_on_disk() as name:
            folder = Path(name).absolute()
            _write_images(folder, seed, side_px, surfaces)
            columns.append(dict([*_station(folder), *_commands(folder)]))
    heading = ["", *(f"{side_px} px, {surfaces} surfaces: ms" for side_px, surfaces in SIZES)]
    yield table(heading, ([name, *(f"{each[name]:,.0f}" for each in columns)] for name in columns[0]))


def _write_images(folder: Path, seed: int, side_px: int, surfaces: int) -> None:
    scene = make_scene(seed, (side_px, side_px), SMALL_SHIFT)
    images = {"speckle/1.png": scene.reference, "speckle/2.png": scene.image}
    images["board.png"] = lit_chessboard(seed, side_px, side_px / 12)
    images |= {f"microscope/{n}.png": rough_surface(seed + n, 2.5) for n in range(surfaces)}
    images |= {f"good/{n}.png": np.roll(scene.image, n, axis=1) for n in range(11)}
    for name, image in images.items():
        (folder / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(folder / name), image)
    video = cv2.VideoWriter(
        str(folder / "good.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, scene.image.shape, False
    )
    for number in range(11):
        video.write(images[f"good/{number}.png"])
    video.release()
    (folder / "series.yaml").write_text(SERIES)


def _station(folder: Path) -> Timings:
    plc_port, web_port = free_port(), free_port()
    with running(folder) as station:
        yield "MQTT: take a reference", _mqtt_ms(station.subscriber, "reference", "reply")
    with running(folder, trigger={"type": "modbus", "port": plc_port}, web={"port": web_port}) as station:
        yield "`run`: from a restart to online", 1000 * station.start_up_s
        parts_ms = [_mqtt_ms(station.subscriber, "inspect", "result") for _ in range(PARTS)]
        yield "MQTT: trigger to result", statistics.median(parts_ms)
        with ModbusTcpClient(HOST, port=plc_port) as plc:
            yield "Modbus: trigger to verdict", statistics.median(_plc_ms(plc, n + 1) for n in range(PARTS))
        yield "MQTT: resend a result", _mqtt_ms(station.subscriber, "resend", "resent", first_id=1)
        pages = {
            "results/1/arrows.jpg": "the first picture, which starts Matplotlib",
            "results/1/displacement.jpg": "the next picture",
            "trends.json": "the trends",
            "report.html": "a report",
        }
        for address, name in pages.items():
            yield f"Page: {name}", timed(partial(urlopen, f"http://{HOST}:{web_port}/{address}"), 0)[1]
        yield from _set_up(folder, f"http://{HOST}:{web_port}")


def _set_up(folder: Path, url: str) -> Timings:
    Users(folder / "data").add("eve", "engineer", PASSWORD, command_line())
    browser = build_opener(HTTPCookieProcessor())

    def token(address: str) -> str:
        return str(re.findall(r'csrf\w*"\s*\w+="([^"]+)', browser.open(url + address).read().decode())[0])

    browser.open(f"{url}/login", f"name=eve&password={PASSWORD}&csrf_token={token('/login')}".encode())
    draft = json.dumps({"text": (folder / "recipe.yaml").read_text()}).encode()
    headers = {"X-CSRF-Token": token("/setup"), "Content-Type": "application/json"}

    def post_ms(address: str) -> float:
        return timed(partial(browser.open, Request(f"{url}/setup/{address}", draft, headers)), 0)[1]

    post_ms("begin")
    yield "Set-up: outline the part", post_ms("recipes/1/outline")
    yield "Set-up: try a recipe on the recent parts", post_ms("recipes/1/review")


def _mqtt_ms(subscriber: Subscriber, command: str, answer: str, **keys: object) -> float:
    start_s = time.perf_counter()
    subscriber.send(command, **keys)
    return 1000 * (subscriber.take(answer)[0] - start_s)


def _plc_ms(plc: ModbusTcpClient, trigger: int) -> float:
    plc.write_register(TRIGGER, 0)
    start_s = time.perf_counter()
    plc.write_register(TRIGGER, trigger)
    while True:
        answer = Answer(*plc.read_holding_registers(ANSWER_ADDRESS, count=len(Answer._fields)).registers)
        if answer.result_valid:
            assert answer.verdict == Verdict.PASS, answer
            return 1000 * (time.perf_counter() - start_s)
        time.sleep(0.002)  # a quick PLC's scan


def _commands(folder: Path) -> Timings:
    pair = ["speckle/1.png", "speckle/2.png"]
    surfaces = sorted(map(str, folder.glob("microscope/*")))
    commands = {
        "`--help`": ["--help"],
        "`check`": ["check", "station.yaml"],
        "`measure`, one pair": ["measure", *pair],
        "`measure --plot`": ["measure", *pair, "--plot", "field.png"],
        "`measure --step 10 --csv --vtk`": [
            "measure",
            *pair,
            "--step=10",
            "--csv=field.csv",
            "--vtk=field.vtu",
        ],
        "`measure`, an incremental series of ten": ["measure", "good", "--recipe", "series.yaml"],
        "`measure`, a video of ten": ["measure", "good.avi"],
        "`capture`, ten frames": ["capture", "station.yaml", "--count", "10", "--out", "captured"],
        "`roughness`, all surfaces": ["roughness", *surfaces, "--model", str(SIMULATED_BUNDLE)],
        "`calibrate`": ["calibrate", "board.png", "--square-mm", "2"],
        "`calibrate --lens`": ["calibrate", "board.png", "--square-mm", "2", "--lens", "lens.yaml"],
        "`gauge`, ten good parts": ["gauge", "--good", "good"],
        "`history --plot`": ["history", "station.yaml", "--id", "1", "--plot", "stored.png"],
        "`doctor`": ["doctor", "station.yaml"],
        "`stylus enter`": ["stylus", "enter", "station.yaml", "1", "2.5", "--result"],
        "`backup`": ["backup", "station.yaml", "backup"],
        "`restore`": ["restore", "station.yaml", "backup"],
    }
    for name, arguments in commands.items():
        command = [sys.executable, "-m", "speckleqc", *arguments]
        seconds = 0 if arguments[0] == "backup" else 2  # it refuses a folder that is in use
        done, ms = timed(partial(subprocess.run, command, cwd=folder, capture_output=True), seconds)
        assert done.returncode < 2, done.stderr
        yield name, ms
