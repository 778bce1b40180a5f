"""A production line on which things go wrong: a real daemon, broker and disk, and a fake camera."""

import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import yaml
from support.broker import Broker, free_port, wait_until
from support.fake_cameras import FakeFlir, environment
from support.network import Network
from support.station import Daemon, speckleqc, write_station
from support.visitor import Visitor, add_users
from support.wearing import WearingPart
from support.witness import Witness

from speckleqc.recipe import load_recipe
from speckleqc.trends.control_chart import BASELINE_PARTS

DEFECTS = ("blister", "slip", "spot", "glare", "laser_off")
GOOD_PX, DRIFTED_PX = 0.1, 1.1  # how far good parts move; the limit is 1.5 to 2 px
DISK_SIZE = "size=500m"
LENIENT_PX = 50  # a limit under which defective parts pass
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
    "flapping_link": 6,
    "slow_link": 6,
    "limit_edit": 5,
    "recipe_rename": 4,
    "edit_without_reload": 3,
    "broken_edit": 3,
    "station_edit": 4,
    "restore": 5,
    "resend": 4,
    "wear": 5,
    "drift": 3,
    "open_setup": 5,
}


def mount(*arguments):
    return subprocess.run(["mount", *map(str, arguments)], capture_output=True).returncode == 0


def recipe(name, max_px, reference="standing"):
    return {"name": name, "displacement": {"reference": reference, "limits": {"max_px": max_px}}}


class Campaign(ExitStack):
    """The line runs recipe 2. Recipe 1 is lenient, so a silent change to it shows as a false PASS."""

    def __init__(self, folder, seed, *, longest_silence_s):
        super().__init__()
        self.random = random.Random(seed)
        self.parts, self.defective, self.faults = 0, set(), Counter()
        self._folder, self._longest_silence_s = folder, longest_silence_s
        self._part, self._reference = WearingPart(seed), "incremental"
        self._showing_defect = False
        self._commands = 0

    def start(self):
        self._data = self._folder / "data"
        self._data.mkdir()
        self.kinds = dict(WEIGHTS)
        if mount("-t", "tmpfs", "-o", DISK_SIZE, "tmpfs", self._data):
            self.callback(subprocess.run, ["umount", "--lazy", self._data])
        else:  # only root can make a disk to fill
            del self.kinds["full_disk"]
        settings = "allow_anonymous true\nset_tcp_nodelay true"
        self._broker = self.enter_context(Broker(self._folder / "broker", settings, persistent=True))
        self.witness = Witness(self._broker.port)
        self.callback(self.witness.close)
        self._flir = FakeFlir(self._folder / "flir", self._part.good())
        self._network = self.enter_context(Network(self._broker.port))
        self._recipe_file = self._folder / "box.yaml"
        self._write_recipe("box", 2.0)
        self._page_port = free_port()
        add_users(self._folder, eve="engineer")
        self._config = write_station(
            self._folder,
            self._network.port,
            recipe=recipe("carton", LENIENT_PX),
            other_recipes={2: self._recipe_file.name},
            cameras={"speckle": {"type": "spinnaker", "timeout_s": 0.3}},
            storage={"max_images_mb": 20},
            web={"port": self._page_port},
        )
        variables = environment(self._flir) | {"CLOCK_STEP": str(self._folder / "step")}
        variables["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).with_name('stepped_clock')}"
        self._environment = os.environ | variables
        self._step_clock(0)
        self._daemon = self.enter_context(Daemon(self._config, variables))
        self._wait_until_ready()
        self._take_reference()
        assert self._command("recipe", name="box")["ok"]
        self._take_reference()
        self._back_up()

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

    def next_part(self, defective_share=0.3, good_px=GOOD_PX):
        """The line moves on only when the station has answered, as a trigger carries no time of its own."""
        self._showing_defect = self.random.random() < defective_share
        part, defect = self._part, self.random.choice(DEFECTS)
        self._flir.show(part.defective(defect) if self._showing_defect else part.good(good_px))
        verdict = self._answered(part_id := self._trigger(), 60)
        assert verdict, self._daemon.log[-2000:]
        assert self.witness.digests[self.witness.replies[part_id]["id"]] == self._digest
        return verdict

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

    def flapping_link(self):
        """Each new connection ends as results start to flow, and then the link is sound again."""
        breaks = self._network.breaks + (times := self.random.randint(4, 8))
        self._network.break_next(times, b"line-1/result")
        self._burst(self.random.randint(1, 30))
        wait_until(lambda: self._network.breaks == breaks)

    def slow_link(self):
        self._network.bytes_per_s = self.random.choice([5_000, 20_000, 100_000])
        assert self._answered(self._burst(self.random.randint(1, 10)), 60)
        self.next_part()
        self._network.bytes_per_s = None

    def limit_edit(self):
        self._write_recipe(self._name, round(self.random.uniform(1.5, 2.0), 3))
        self._reload("reload")

    def recipe_rename(self):
        """The recipe changes its kind of reference too. It gets a new part, and a reference of that."""
        self._reference = "standing" if self._reference == "incremental" else "incremental"
        self._write_recipe(f"box-{self.parts}", self._max_px)
        self._reload("reload")
        self.next_part()
        self._part = WearingPart(self.parts)
        self._take_reference()
        self._back_up()  # an older backup lacks this reference

    def edit_without_reload(self):
        with self._recipe_replaced_by(yaml.safe_dump(recipe(self._name, LENIENT_PX, self._reference))):
            for _ in range(5):
                self.next_part()

    def broken_edit(self):
        with self._recipe_replaced_by(self.random.choice(["", "name: [", "name: box\nlimit: 50"])):
            self._reload("reload_refused")
            self.next_part()

    def station_edit(self):
        """Any change to the station file restarts the camera and the links."""
        station = yaml.safe_load(self._config.read_text())
        station["storage"]["max_images_mb"] = 41 - station["storage"]["max_images_mb"]
        self._config.write_text(yaml.safe_dump(station))
        self._reload("reload")

    def restore(self):
        """From an old backup or from one taken in mid-part, with results in flight at the stop."""
        if self.random.random() < 0.5:
            self._back_up()
            self.next_part()
        self._burst(5)
        time.sleep(self.random.uniform(0, 0.02))
        self.random.choice([self._daemon.stop, self._daemon.kill])()
        done = speckleqc("restore", self._config, self._folder / "backup", env=self._environment)
        assert done.returncode == 0, done.stderr
        shutil.rmtree(self._data / "replaced")  # the disk is small
        self._daemon.start()

    def resend(self):
        """A subscriber asks for the last results again, while new ones flow."""
        ids = list(self.witness.verdicts)[-self.random.randint(1, 50) :]
        heard = len(self.witness.resent)
        self._burst(3)
        reply = self._command("resend", first_id=ids[0], last_id=ids[-1])
        assert self.witness.heard(lambda: len(self.witness.resent) >= heard + reply["queued"], 60)
        assert reply["ok"] and ids[-1] in [arrival[0] for arrival in self.witness.resent[heard:]]

    def wear(self):
        """The speckle changes until the reference has been carried. Another fault comes half way."""
        self._reference = "standing"
        self.recipe_rename()  # an incremental one with a new zero, as each carry widens the guard band
        carries = self.witness.event_counts()["reference"]
        for step in range(8):
            self._part.wear(0.95)
            self.next_part()
            self._good_parts(1)
            if step == 4:
                self._one_of("kill", "restore", "full_disk", "unwritable_disk")
        wait_until(lambda: self.witness.event_counts()["reference"] > carries)

    def drift(self):
        """Good parts move further than their baseline. The alarm must outlast another fault."""
        self.recipe_rename()
        assert self._command("baseline")["ok"]
        self._good_parts(BASELINE_PARTS)
        assert self.witness.heard(lambda: "drift" not in self.witness.alarms(), 60)
        for _ in range(BASELINE_PARTS):
            self.next_part(0, DRIFTED_PX)
        assert self.witness.heard(lambda: "drift" in self.witness.alarms(), 60)
        self._one_of("kill", "broker_restart", "station_edit")
        assert self.witness.heard(lambda: "drift" in self.witness.alarms(), 60)

    def open_setup(self):
        """An engineer watches the live view and tries an exposure. She ends the set-up, or a fault does."""
        eve = Visitor(self._page_port, "eve")
        self._burst(3)
        eve.ask("begin", {})
        self._drain()
        eve.post("/setup/cameras/speckle/try", {"exposure_us": 9000})
        for _ in range(self.random.randint(1, 10)):
            self._flir.fail_next(self.random.choice([None, None, None, "incomplete", "crash"]))
            assert eve.get("/setup/cameras/speckle/frame.jpg").status in (200, 409)
            assert self.next_part() == "INVALID"
        self.random.choice([self.kill, self.station_edit, lambda: eve.ask("end", {})])()
        self.settle()
        wait_until(lambda: abs(self._flir.state["nodes"].get("ExposureTime", 0) - 5000) < 50)

    def _one_of(self, *kinds):
        getattr(self, self.random.choice([kind for kind in kinds if kind in self.kinds]))()
        self.settle()

    def _good_parts(self, count):
        """Until so many have passed. A busy machine may overrun."""
        passed = (None for _ in range(count + 100) if self.next_part(0) == "PASS")
        assert len(list(islice(passed, count))) == count, self._daemon.log[-2000:]

    def _write_recipe(self, name, max_px):
        self._recipe_file.write_text(yaml.safe_dump(recipe(name, max_px, self._reference)))
        self._name, self._max_px, self._digest = name, max_px, load_recipe(self._recipe_file).digest

    @contextmanager
    def _recipe_replaced_by(self, text):
        self._recipe_file.write_text(text)
        yield
        self._write_recipe(self._name, self._max_px)

    def _reload(self, event_kind):
        """Within a burst of parts. Its outcome must be published."""
        before = self.witness.event_counts()[event_kind]
        self._burst(3)
        self._daemon.reload()
        wait_until(lambda: self.witness.event_counts()[event_kind] > before)
        self._drain()

    def _back_up(self):
        """While parts flow."""
        shutil.rmtree(self._folder / "backup", ignore_errors=True)
        with ThreadPoolExecutor() as pool:
            done = pool.submit(
                speckleqc, "backup", self._config, self._folder / "backup", env=self._environment
            )
            while not done.done():
                self.next_part()
                time.sleep(0.05)
        assert done.result().returncode == 0, done.result().stderr

    def _take_reference(self):
        self._showing_defect = False
        self._flir.show(self._part.good())
        assert any(self._command("reference")["ok"] for _ in range(10))  # a busy machine may overrun

    def _command(self, command, **keys):
        """Its reply."""
        request_id = self._commands = self._commands + 1
        self.witness.send(command, request_id=request_id, **keys)
        return wait_until(lambda: self.witness.replies.get(request_id))

    def _drain(self):
        """Wait until no part is under way, so that the line may move on."""
        assert any(self._answered(self._trigger(), 1) for _ in range(60)), self._daemon.log[-2000:]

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
