"""The commands that read the history, on a million stored results."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.report import table, timed
from speckleqc.health import Health
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import load_recipe
from speckleqc.records import time_text
from speckleqc.records.result import ReferenceName, Trigger
from speckleqc.store.database import Database
from speckleqc.store.history import Entry, History, Query
from speckleqc.store.schema import Rows
from speckleqc.synth.line import make_part

RESULTS = 1_000_000
WITH_FIELDS = 5000  # the newest; searches and the CSV never read a field, so the rest go without
PERIOD_S = 15
LOT_PARTS = 1000
LAST_LOT = RESULTS // LOT_PARTS - 1
RECIPE = "name: carton\ndisplacement: {{mm_per_px: 0.0367, limits: {{max_px: {}}}}}\n"
STATION = "station: line-1\nrecipe: carton.yaml\ncameras: {speckle: {type: simulated}}\n"


def report(seed: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder, seed)
        yield table(["Query", "Newest 50 (ms)", "Yield (ms)"], _queries(History(folder / "data")))
        lot = partial(History(folder / "data").find_measured, Query(tags={"lot": "L500"}), LOT_PARTS)
        yield f"All {LOT_PARTS:,} parts of a lot, with their figures: {timed(lot)[1]:.0f} ms"
        yield table(["Command", "Seconds", "Peak memory (MB)"], _commands(folder))


def fill(folder: Path, seed: int) -> None:
    """A station with a part every PERIOD_S up to now, of which 2% failed and 0.01% were INVALID."""
    (folder / "data").mkdir()
    (folder / "station.yaml").write_text(STATION)
    (folder / "carton.yaml").write_text(RECIPE.format(2.0))
    (folder / "tighter.yaml").write_text(RECIPE.format(1.0))
    inspector, part = Inspector(load_recipe(folder / "carton.yaml")), make_part(seed, 1500)
    findings = Findings(reference=ReferenceName(id="c0ffee", time=None))
    inspector.add_displacement(findings, inspector.baseline(part.before), part.after)
    now_s, rng = time.time(), np.random.default_rng(seed)
    trigger = Trigger(
        id=0, time=time_text(now_s), station=None, part_id=None, source="simulated", recipe=inspector.name
    )
    stored = Rows.of(findings.result(trigger))
    verdicts = rng.choice(["PASS", "FAIL", "INVALID"], RESULTS, p=[0.9799, 0.02, 0.0001]).tolist()
    rows = (
        (number, now_s - PERIOD_S * (RESULTS - number), f"LOT-{number}", verdict, *stored.summary[4:])
        for number, verdict in enumerate(verdicts, 1)
    )
    with closing(Database(folder / "data", Health())) as database, database.transaction() as connection:
        connection.execute(
            "INSERT INTO recipes VALUES (?, ?)", (inspector.name.digest, inspector.recipe.content)
        )
        connection.executemany(f"INSERT INTO results VALUES ({', '.join('?' * len(Entry._fields))})", rows)
        payloads = [(RESULTS - back, stored.zlib_json) for back in range(WITH_FIELDS)]
        connection.executemany("INSERT INTO payloads VALUES (?, ?)", payloads)
        stored.insert(connection)
        numbers = range(1, RESULTS + 1)
        connection.executemany(
            "INSERT INTO figures SELECT ?, list, numbers FROM figures WHERE id = 0", zip(numbers)
        )
        connection.executemany(
            "INSERT INTO tags VALUES (?, 'lot', ?)", ((n, f"L{n // LOT_PARTS}") for n in numbers)
        )
        connection.executemany(
            "INSERT INTO tags VALUES (?, 'shift', ?)", ((n, "ABC"[n // 1920 % 3]) for n in numbers)
        )
        connection.execute("DELETE FROM results WHERE id = 0")


def _queries(history: History) -> Iterator[list[str]]:
    day_s = time.time() - 150 * 86400
    queries = {
        "Everything": Query(),
        "One part id": Query(part_id="LOT-1234"),
        "A lot": Query(tags={"lot": "L500"}),
        "A lot within a shift": Query(tags={"shift": "C", "lot": "L500"}),
        "A rare verdict": Query(verdicts=["INVALID"]),
        "Rejects of a day five months ago": Query(
            verdicts=["FAIL", "INVALID"], since_s=day_s, until_s=day_s + 86400
        ),
        "Five months of one recipe": Query(recipe="carton", since_s=day_s),
    }
    for name, query in queries.items():
        works = partial(history.find, query, 50), partial(history.counts, query)
        yield [name, *(f"{timed(work, 0.3)[1]:.1f}" for work in works)]


def _commands(folder: Path) -> Iterator[list[str]]:
    for command in (
        "history station.yaml",
        f"history station.yaml --part LOT-{RESULTS - 1}",
        "history station.yaml --verdict FAIL --since 150d --until 149d",
        "history station.yaml --tag lot=L500",
        f"report station.yaml --tag lot=L{LAST_LOT}",
        "export station.yaml --id ..10000 --csv few.csv",
        "export station.yaml --csv all.csv",
        f"replay station.yaml --recipe tighter.yaml --id {RESULTS - WITH_FIELDS + 1}..",
    ):
        peak_mb, best_ms = timed(partial(_peak_mb, command, folder), 2)
        yield [f"`{command}`", f"{best_ms / 1000:.2f}", f"{peak_mb:.0f}"]


def _peak_mb(command: str, folder: Path) -> float:
    """The command reports its own peak, as the kernel's account of a child starts from its parent's."""
    script = "from speckleqc import cli; assert not cli.main(); print(open('/proc/self/status').read())"
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(done.stdout.partition("VmHWM:")[2].split()[0]) / 1000
