"""A production line on which things go wrong: a real daemon, broker and disk, and a fake camera."""

import os
import random
import resource
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.broker import Broker, wait_until
from support.fake_cameras import FakeFlir, environment
from support.station import Daemon, write_station
from support.witness import Witness

from speckleqc.synth.line import Defect, make_part

SIZE_PX = 200
GOOD = make_part(1, SIZE_PX)
DEFECTIVE = [make_part(1, SIZE_PX, defect).after for defect in Defect]
DISK_SIZE = "size=500m"
WEIGHTS = {
    "kill": 12,
    "broker_restart": 8,
    "silent_link": 2,
    "camera_hang": 2,
    "camera_unplug": 6,
    "camera_crash": 6,
    "bad_frame": 20,
    "storm": 14,
    "full_disk": 10,
    "unwritable_disk": 8,
    "clock_step": 12,
}


def mount(*arguments):
    return subprocess.run(["mount", *map(str, arguments)], capture_output=True).returncode == 0


class Campaign(ExitStack):
    def __init__(self, folder, seed, *, longest_silence_s):
        super().__init__()
        self.random = random.Random(seed)
        self.parts, self.defective, self.faults = 0, set(), Counter()
        self._folder, self._longest_silence_s = folder, longest_silence_s
        self._showing_defect = False

    def start(self):
        self._data = self._folder / "data"
        self._data.mkdir()
        self.kinds = dict(WEIGHTS)
        if mount("-t", "tmpfs", "-o", DISK_SIZE, "tmpfs", self._data):
            self.callback(subprocess.run, ["umount", "--lazy", self._data])
        else:  # only root can make a disk to fill
            del self.kinds["full_disk"]
        self._broker = self.enter_context(Broker(self._folder / "broker", persistent=True))
        self.witness = Witness(self._broker.port)
        self.callback(self.witness.close)
        self._flir = FakeFlir(self._folder / "flir", GOOD.before)
        config = write_station(
            self._folder,
            self._broker.port,
            cameras={"speckle": {"type": "spinnaker", "timeout_s": 0.3}},
            storage={"max_images_mb": 20},
        )
        variables = environment(self._flir) | {"CLOCK_STEP": str(self._folder / "step")}
        variables["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).with_name('stepped_clock')}"
        self._step_clock(0)
        self._daemon = self.enter_context(Daemon(config, variables))
        self._wait_until_ready()
        for attempt in range(10):  # a busy machine may overrun
            self.witness.send("reference", request_id=attempt)
            if wait_until(lambda attempt=attempt: self.witness.replies.get(attempt))["ok"]:
                return
        raise AssertionError(self.witness.replies)

    def run(self, parts, kinds):
        for number, kind in enumerate(kinds, 1):
            self.next_part()
            getattr(self, kind)()
            self.faults[kind] += 1
            self.settle()
            while self.parts < parts * number // len(kinds):
                self.next_part()
        self._daemon.stop()
        self._daemon.start()
        self.settle()

    def next_part(self):
        """The line moves on only when the station has answered, as a trigger carries no time of its own."""
        self._showing_defect = self.random.random() < 0.3
        self._flir.show(self.random.choice(DEFECTIVE) if self._showing_defect else GOOD.after)
        assert self._answered(self._trigger(), 60), self._daemon.log[-2000:]

    def settle(self):
        """Wait until the station is whole again. Commands keep their order, so none is still under way."""
        self._wait_until_ready()
        assert any(self._judged(self._trigger()) for _ in range(100)), self._daemon.log[-2000:]

    def kill(self):
        threading.Timer(self.random.uniform(0, 0.04), self._daemon.process.kill).start()
        self._burst(self.random.randint(1, 10), gap_s=0.004)
        self._daemon.process.wait()
        if self.random.random() < 0.3:  # again, while it starts
            self._daemon.launch()
            time.sleep(self.random.uniform(0, 2))
            self._daemon.kill()
        self._daemon.start()

    def broker_restart(self):
        self._burst(5)
        time.sleep(self.random.uniform(0, 0.02))
        self._broker.restart()

    def silent_link(self):
        self._burst(5)
        time.sleep(self.random.uniform(0, 0.01))
        self._broker.process.send_signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(0, self._longest_silence_s))
        self._broker.process.send_signal(signal.SIGCONT)

    def camera_hang(self):
        self._spoil("hang")

    def camera_crash(self):
        self._spoil(self.random.choice(["crash", "invalid_handle"]))

    def bad_frame(self):
        self._spoil(self.random.choice(["incomplete", "lost", "late", "ignored"]))

    def camera_unplug(self):
        self._flir.unplug()
        self.next_part()
        self._flir.plug()

    def storm(self):
        self._burst(self.random.randint(20, 120))

    def full_disk(self):
        with self._disk_filled():
            for _ in range(self.random.randint(1, 20)):
                self.next_part()
            self._burst(3)
            if killed := self.random.random() < 0.15:
                self._daemon.kill()
        if killed:
            self._daemon.start()

    def unwritable_disk(self):
        """No file of the daemon's can take a byte, from some point in a burst of parts."""
        self._burst(5)
        time.sleep(self.random.uniform(0, 0.02))
        resource.prlimit(self._daemon.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        last = self._burst(3)
        self.witness.heard(lambda: last in self.witness.replies, 10)
        if self.random.random() < 0.15:
            self._daemon.kill()
            self._daemon.start()
        resource.prlimit(self._daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def clock_step(self):
        self._burst(3)
        self._step_clock(self.random.choice([-86400, -3600, 0, 3600, 86400]))

    def _trigger(self):
        self.parts += 1
        part_id = f"part-{self.parts}"
        if self._showing_defect:
            self.defective.add(part_id)
        self.witness.trigger(part_id)
        return part_id

    def _burst(self, count, gap_s=0):
        for _ in range(count):
            part_id = self._trigger()
            time.sleep(gap_s)
        return part_id

    def _spoil(self, fault):
        self._flir.fail_next(fault)
        self.next_part()

    def _answered(self, part_id, timeout_s):
        """The part's verdict, or None."""
        witness = self.witness
        if witness.heard(lambda: part_id in witness.replies, timeout_s) and witness.replies[part_id]["id"]:
            return witness.heard(lambda: witness.verdicts.get(witness.replies[part_id]["id"]), 60)
        return None

    def _judged(self, part_id):
        verdict = self._answered(part_id, 1)
        if verdict is None or (verdict == "INVALID" and not self._showing_defect):
            time.sleep(0.1)
            return False
        return self.witness.latest.get("ready")

    def _wait_until_ready(self):
        assert self.witness.heard(lambda: self.witness.latest.get("ready"), 60), self._daemon.log[-2000:]

    @contextmanager
    def _disk_filled(self):
        def shrunk():
            about = os.statvfs(self._data)
            return mount("-o", f"remount,size={(about.f_blocks - about.f_bfree) * about.f_bsize}", self._data)

        wait_until(shrunk)
        yield
        assert mount("-o", f"remount,{DISK_SIZE}", self._data)

    def _step_clock(self, offset_s):
        (self._folder / "step.new").write_text(str(offset_s))
        (self._folder / "step.new").replace(self._folder / "step")
