"""`make soak`: many parts with the page open. It times things, so it is no part of `make test`."""

import os
import shutil
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
from playwright.sync_api import sync_playwright
from support.broker import Broker, free_port, wait_until
from support.station import Daemon, write_station
from support.witness import Witness, broken_promises

from speckleqc.synth.line import Defect, make_part

PARTS = int(os.environ.get("PARTS", 100_000))
ROUNDS = 10
STORAGE = {"max_results_mb": 20, "max_images_mb": 20}
DISK_LIMIT_MB = 20 + 20 + 16 + 4  # with the write-ahead log, and what a second brings before it is pruned
FRAMES = [make_part(1, 200).after] * 19 + [make_part(1, 200, Defect.SLIP).after]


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


@pytest.mark.timeout(300 + PARTS // 10)
def test_nothing_grows(tmp_path):
    port, rounds = free_port(), []
    with (
        Broker(tmp_path / "broker", "allow_anonymous true\nset_tcp_nodelay true") as broker,
        closing(Witness(broker.port)) as witness,
        sync_playwright() as browsers,
    ):
        config = write_station(tmp_path, broker.port, frames=FRAMES, storage=STORAGE, web={"port": port})
        with Daemon(config) as daemon:
            wait_until(lambda: witness.latest["online"])
            witness.send("reference")
            flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
            page = browsers.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
            page.goto(f"http://127.0.0.1:{port}/")
            for done in range(0, PARTS, PARTS // ROUNDS):
                latency_ms = [inspect(witness, str(done + n + 1)) for n in range(PARTS // ROUNDS)]
                time.sleep(2)  # lets pruning finish, so that no file vanishes while it is being sized
                rounds.append(usage(psutil.Process(daemon.process.pid), tmp_path / "data"))
                rounds[-1] |= {"median ms": np.median(latency_ms), "99% ms": np.percentile(latency_ms, 99)}
                print(
                    len(witness.verdicts),
                    {name: round(float(value), 1) for name, value in rounds[-1].items()},
                )
            assert str(PARTS) in page.inner_text("body")
    assert broken_promises(witness, {str(n) for n in range(19, PARTS + 1, 20)}) == []
    early, late = rounds[1:4], rounds[-3:]
    for name, allowed in {"memory MB": 1.05, "threads": 1.1, "handles": 1.2, "median ms": 1.5}.items():
        assert min(each[name] for each in late) <= allowed * max(each[name] for each in early), name
    assert max(each["disk MB"] for each in rounds) <= DISK_LIMIT_MB
