"""A real daemon in a process of its own, and the files that it runs on."""

import os
import signal
import subprocess
import sys

import cv2
import yaml
from support.broker import free_port, wait_until

from speckleqc.synth.line import make_part

# A station has no SciPy. Where it is installed, numba and pyFFTW load it, which slows every start.
WITHOUT_SCIPY = "import runpy, sys; sys.modules['scipy'] = None"
SPECKLEQC = [sys.executable, "-c", f"{WITHOUT_SCIPY}; runpy.run_module('speckleqc', run_name='__main__')"]
SIZE_PX = 300


def speckleqc(*arguments, **options):
    """Run a command to its end."""
    return subprocess.run(
        [*SPECKLEQC, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )


def write_images(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.png" for number in range(1, len(images) + 1)]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image)
    return paths


def part(defect=None, seed=1, **options):
    """Parts of one seed share their `before` image."""
    return make_part(seed, SIZE_PX, defect, **options)


def write_station(folder, broker_port=None, *, frames=None, displacement=None, recipe=None, **station):
    """Station line-1, by default replaying `frames` under max_px 2. Returns the station file."""
    folder.mkdir(parents=True, exist_ok=True)
    if frames is not None:
        write_images(folder / "frames", frames)
    recipe = recipe or {"name": "carton", "displacement": {"limits": {"max_px": 2.0}, **(displacement or {})}}
    station = {
        "station": "line-1",
        "recipe": "carton.yaml",
        "cameras": {"speckle": {"type": "replay", "path": "frames"}},
        "mqtt": {"port": broker_port or free_port()},
        **station,
    }
    (folder / "carton.yaml").write_text(yaml.safe_dump(recipe))
    (folder / "station.yaml").write_text(yaml.safe_dump(station))
    return folder / "station.yaml"


class Daemon:
    """`speckleqc run`, started on entry and killed on exit."""

    def __init__(self, config, environment=None):
        self.config = config
        self._environment = os.environ | (environment or {})
        self._log = config.with_name("daemon.log")
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log[-5000:])

    @property
    def log(self):
        return self._log.read_text()

    def launch(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*SPECKLEQC, "run", self.config], stderr=log, env=self._environment
            )

    def start(self):
        """Returns once the daemon is running."""
        self._log.touch()
        starts = self.log.count(" is running")
        self.launch()
        wait_until(lambda: self.log.count(" is running") > starts or self.process.poll() is not None, 200)
        assert self.process.poll() is None, self.log

    def stop(self):
        """SIGTERM; returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)
