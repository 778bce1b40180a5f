"""Runs the tutorial's commands in a shell, and holds their output to what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.broker import free_port, wait_until
from support.station import Daemon

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_written(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    text = re.sub(r"port: \d+", lambda _: f"port: {free_port()}", TUTORIAL.read_text())
    output = ""
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", text.replace("seconds: 0.5", "seconds: 0.1"), re.S
    ):
        if language == "text":
            for line in block.splitlines():  # "..." stands for anything
                assert re.search(".*".join(map(re.escape, line.strip().split("..."))), output), line
        elif block == "speckleqc run station.yaml\n":
            with Daemon(tmp_path / "station.yaml") as daemon:
                wait_until(lambda: "Result 31," in daemon.log, 120)
                assert daemon.stop() == 0
        else:
            done = subprocess.run(
                ["bash", "-ec", block], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, block + done.stderr
            output = done.stdout
    for name in re.findall(r"--(?:plot|series|csv|npz|print) (\S+)", text):
        assert (tmp_path / name).stat().st_size > 1000
