"""Steers fake cameras in other processes, through the files of one folder.

Give `environment(flir, microscope)` to the daemon, or to this process before it makes a LiveCamera. A frame
is the scene on show, with fresh noise in the lowest bit of its first 32 pixels.
"""

import fcntl
import json
import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


class FakeDevice:
    """The state that a test and a fake share. It outlives the driver's process, as a device does."""

    def __init__(self, folder, scene=None, **state):
        self.folder = Path(folder)
        if scene is not None:
            self.folder.mkdir(parents=True)
            self.show(scene)
            start = {
                "plugged": True,
                "plugs": 0,
                "frozen": False,
                "faults": [],
                "calls": [],
                "violations": [],
            }
            (self.folder / "state.json").write_text(json.dumps(start | state))

    @contextmanager
    def edit(self):
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = self.state
            yield state
            (self.folder / "state.new").write_text(json.dumps(state))
            (self.folder / "state.new").replace(self.folder / "state.json")

    @property
    def state(self):
        """Among others: `calls` that open and close, `violations` of the SDK's rules, `nodes`, `pid`."""
        return json.loads((self.folder / "state.json").read_text())

    def set(self, **values):
        with self.edit() as state:
            state.update(values)

    def show(self, scene):
        """Put a 2-D image before the lens. The first one sets the sensor's size."""
        np.save(self.folder / "new.npy", scene)
        (self.folder / "new.npy").replace(self.folder / "scene.npy")

    def fail_next(self, *faults):
        """Spoil the next captures, one fault each. None leaves one alone."""
        with self.edit() as state:
            state["faults"] += faults

    def unplug(self):
        with self.edit() as state:
            state.update(plugged=False, plugs=state["plugs"] + 1, nodes={}, frozen=False, locked=False)

    def plug(self):
        self.set(plugged=True)

    def freeze(self, frozen=True):
        """Repeat the last frame, until thawed or unplugged."""
        self.set(frozen=frozen)

    # The rest is for the fakes.

    def scene(self, name="scene.npy"):
        return np.load(self.folder / name)

    def record(self, kind, text):
        with self.edit() as state:
            state[kind].append(text)

    def take_fault(self):
        if not self.state["faults"]:
            return None
        with self.edit() as state:
            fault = state["faults"].pop(0)
        if fault == "crash":
            os.kill(os.getpid(), 9)
        if fault == "hang":
            time.sleep(1e6)
        if fault == "unplug":
            self.unplug()
        return fault

    def with_noise(self, pixels):
        pixels = pixels.copy()
        if pixels.min() != pixels.max():
            seed = 0 if self.state["frozen"] else None
            pixels[0, :32] ^= np.random.default_rng(seed).integers(0, 2, 32, dtype=pixels.dtype)
        return pixels


class FakeFlir(FakeDevice):
    """Faults: hang, crash, unplug, invalid_handle, incomplete, lost, late, ignored, slow.

    A late frame arrives just after the next trigger. `lacks` names nodes that this model does not have,
    and `stuck` those that ignore a write.
    """

    variable, modules = "FAKE_SPINNAKER", HERE / "fake_sdk"

    def __init__(self, folder, scene=None, *, serials=("01234567",), lacks=()):
        state = {"nodes": {}, "pulses": [], "stuck": [], "locked": False}
        state |= {"counter_period": 65520, "counter_stalled": False}
        super().__init__(folder, scene, serials=serials, lacks=lacks, **state)

    def pulse(self, fault=None, time_s=None):
        """One edge on the trigger line, with the scene on show. Returns its time on the monotonic clock."""
        time_s = time_s or time.monotonic()
        name = f"pulse-{time_s!r}.npy"
        os.link(self.folder / "scene.npy", self.folder / name)
        with self.edit() as state:
            state["pulses"].append([time_s, name, fault])
        return time_s


class FakeMicroscope(FakeDevice):
    """Faults, one for each frame read: hang, crash, unplug, flagged, lost_packet, empty.

    Give `path` to the station. It sends no frames while `stalled` is set.
    """

    variable, modules = "FAKE_V4L2", HERE / "fake_v4l2"

    def __init__(self, folder, scene=None, *, lacks=(), stuck=()):
        super().__init__(folder, scene, lacks=lacks, stuck=stuck, nodes={}, formats=["GREY"], stalled=False)
        self.path = self.folder / "usb-microscope-video-index0"
        if scene is not None:
            self.plug()

    def unplug(self):
        self.path.unlink(missing_ok=True)
        super().unplug()

    def plug(self):
        super().plug()
        if not self.path.is_symlink():
            self.path.symlink_to(os.devnull)  # a character device; the fake answers its ioctls


def environment(*devices):
    """Variables that put these fakes in place of the real SDKs."""
    paths = [str(device.modules) for device in devices] + [str(HERE.parent)]
    variables = {device.variable: str(device.folder) for device in devices}
    return variables | {"PYTHONPATH": os.pathsep.join(paths)}
