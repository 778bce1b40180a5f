"""`make soak`: many parts, with both pages open. It times things, so it is no part of `make test`."""

import os
import shutil
import time
from collections import Counter
from contextlib import closing

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from support.broker import Broker, free_port, wait_until
from support.station import Daemon, write_station
from support.visitor import PASSWORD, add_users
from support.wearing import WearingPart
from support.witness import Witness, broken_promises

PARTS = int(os.environ.get("PARTS", 100_000))  # a multiple of 5,000
ROUNDS = 10
STORAGE = {"max_results_mb": 20, "max_images_mb": 20}
DISK_LIMIT_MB = 20 + 20 + 16 + 4  # with the write-ahead log, and what a second brings before it is pruned
RECIPE = {"reference": "incremental", "limits": {"max_px": 3}}
WORKPIECE_PARTS = 500  # each workpiece has its own reference and its own baseline


def workpiece():
    """Its reference, and then its parts. Its speckle changes all the time, and its second half has moved."""
    part = WearingPart(1)
    yield part.good()
    for number in range(1, WORKPIECE_PARTS + 1):
        part.wear(0.997)
        yield part.good(1.3 * (number > WORKPIECE_PARTS / 2)) if number % 20 else part.defective("slip")


def usage(daemon, data_dir):
    family = [daemon, *daemon.children(recursive=True)]
    sizes = [entry.stat().st_size for entry in data_dir.rglob("*") if entry.is_file()]
    return {
        "memory MB": sum(each.memory_info().rss for each in family) / 1e6,
        "threads": sum(each.num_threads() for each in family),
        "handles": sum(each.num_fds() for each in family),
        "disk MB": sum(sizes) / 1e6,
    }


def inspect(witness, part_id):
    """Milliseconds from the trigger to its result."""
    start_s = time.monotonic()
    witness.trigger(part_id)
    assert witness.heard(lambda: witness.arrivals and witness.arrivals[-1][1] == part_id, 60)
    return (time.monotonic() - start_s) * 1e3


def run_workpiece(witness, done):
    witness.send("reference", replace=True)
    witness.send("baseline")
    latency_ms = []
    for number in range(1, WORKPIECE_PARTS + 1):
        latency_ms.append(inspect(witness, str(done + number)))
        if number in (WORKPIECE_PARTS // 2, WORKPIECE_PARTS):
            wait_until(lambda: ("drift" in witness.alarms()) == (len(latency_ms) == WORKPIECE_PARTS))
    return latency_ms


def look_at_live_view(setup_page, witness):
    setup_page.get_by_role("button", name="Start set-up").click()
    expect(setup_page.locator(".rate")).to_contain_text("200 × 200 px", timeout=60_000)
    time.sleep(2)
    setup_page.get_by_role("button", name="End set-up").click()
    wait_until(lambda: witness.latest["ready"])


@pytest.mark.timeout(600 + PARTS // 10)
def test_nothing_grows(tmp_path):
    port, rounds = free_port(), []
    add_users(tmp_path, eve="engineer")
    with (
        Broker(tmp_path / "broker", "allow_anonymous true\nset_tcp_nodelay true") as broker,
        closing(Witness(broker.port)) as witness,
        sync_playwright() as browsers,
    ):
        settings = {"displacement": RECIPE, "storage": STORAGE, "web": {"port": port}}
        with Daemon(write_station(tmp_path, broker.port, frames=list(workpiece()), **settings)) as daemon:
            wait_until(lambda: witness.latest["online"])
            flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
            browser = browsers.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            page, setup_page = browser.new_page(), browser.new_page()
            page.goto(f"http://127.0.0.1:{port}/")
            setup_page.goto(f"http://127.0.0.1:{port}/setup")
            setup_page.get_by_label("Name").fill("eve")
            setup_page.get_by_label("Password").fill(PASSWORD)
            setup_page.get_by_role("button", name="Log in").click()
            for first in range(0, PARTS, PARTS // ROUNDS):
                look_at_live_view(setup_page, witness)
                starts = range(first, first + PARTS // ROUNDS, WORKPIECE_PARTS)
                latency_ms = [run_workpiece(witness, done) for done in starts]
                time.sleep(2)  # lets pruning finish, so that no file vanishes while it is being sized
                rounds.append(usage(psutil.Process(daemon.process.pid), tmp_path / "data"))
                rounds[-1] |= {"median ms": np.median(latency_ms), "99% ms": np.percentile(latency_ms, 99)}
                print(
                    len(witness.verdicts),
                    {name: round(float(value), 1) for name, value in rounds[-1].items()},
                )
            assert str(PARTS) in page.inner_text("body")
    verdicts, events = Counter(witness.verdicts.values()), witness.event_counts()
    print(dict(verdicts), dict(events))
    assert broken_promises(witness, {str(n) for n in range(20, PARTS + 1, 20)}) == []
    assert verdicts["PASS"] > 0.9 * PARTS and events["reference"] > 3 * PARTS // WORKPIECE_PARTS
    early, late = rounds[1:4], rounds[-3:]
    for name, allowed in {"memory MB": 1.05, "threads": 1.1, "handles": 1.2, "median ms": 1.5}.items():
        assert min(each[name] for each in late) <= allowed * max(each[name] for each in early), name
    assert max(each["disk MB"] for each in rounds) <= DISK_LIMIT_MB
