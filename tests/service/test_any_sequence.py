"""Hypothesis drives a station, with a real broker, through commands, edits, restarts and restores.

Set SEQUENCES for a longer run.
"""

import itertools
import json
import os
import shutil

import cv2
import numpy as np
import yaml
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from support.station import write_station
from support.threaded import Threaded

from speckleqc.recipe import load_recipe
from speckleqc.store.history import Query
from speckleqc.synth.motions import Shift
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

SEQUENCES, STEPS = int(os.environ.get("SEQUENCES", 6)), 20
SIZE_PX, MOVED_PX = 200, 3
FILES = ("carton.yaml", "box.yaml")
files, flags = st.sampled_from(FILES), st.booleans()


def frames():
    """A surface at rest, and the same after it has moved."""
    rng = np.random.default_rng(0)
    surface = Surface(rng, (SIZE_PX, SIZE_PX), 3.5)
    return [Sensor().expose(rng, surface.light(Shift(dx_px, 0))) for dx_px in (0, MOVED_PX)]


AT_REST, MOVED = frames()


class Line(RuleBasedStateMachine):
    """Knows only what the manual says. Every part has moved, so its verdict shows which limit was applied."""

    def __init__(self, folder, broker):
        super().__init__()
        self.numbers = itertools.count()
        self.scada = broker.listen(folder.name, topics=[f"speckleqc/{folder.name}/#"])
        others = {2: FILES[1]}
        config = write_station(folder, broker.port, frames=[MOVED], station=folder.name, other_recipes=others)
        self.line = Threaded(config, self.scada)
        self.on_disk = {FILES[0]: {"name": "carton", "max_px": 9}, FILES[1]: {"name": "box", "max_px": 1}}
        for file in FILES:
            self.write(file)
        self.line.start()
        self.took_files()
        self.chosen = FILES[0]
        self.zeros = set()  # the names of the recipes that have a reference
        self.expected = {}  # by id: the recipe and the verdict
        self.requests = {}  # the id that each request_id got
        self.forgotten = set()  # the ids that a restore by hand took out of the history
        self.backups = []
        # Each sequence starts where a fault shows soonest: on the strict recipe, with a backup at hand.
        self.take_reference()
        self.choose(FILES[1], fixed_request_id=False)
        self.take_reference()
        self.back_up_in_mid_part()

    def write(self, file):
        rules = self.on_disk[file]
        recipe = {"name": rules["name"], "displacement": {"limits": {"max_px": rules["max_px"]}}}
        (self.line.folder / file).write_text("name: [" if rules.get("broken") else yaml.safe_dump(recipe))

    def took_files(self):
        self.loaded = {
            file: rules | {"digest": load_recipe(self.line.folder / file).digest}
            for file, rules in self.on_disk.items()
        }

    def settle(self):
        for result_id in self.expected:
            self.scada.result(result_id)

    def sound(self):
        return not any(rules.get("broken") for rules in self.on_disk.values())

    def start(self):
        for file, rules in self.on_disk.items():
            rules["broken"] = False
            self.write(file)
        self.line.start()
        self.took_files()

    def trigger(self, request_id=None):
        request_id = request_id or f"part {next(self.numbers)}"
        reply = self.scada.command("inspect", request_id=request_id)
        assert reply["ok"], reply
        if request_id in self.requests:
            assert (reply["id"], reply["repeat"]) == (self.requests[request_id], True)
            return
        assert reply["id"] > max(self.expected, default=0)
        rules = self.loaded[self.chosen]
        verdict = (
            "INVALID" if rules["name"] not in self.zeros else "PASS" if rules["max_px"] > MOVED_PX else "FAIL"
        )
        self.expected[reply["id"]], self.requests[request_id] = (rules, verdict), reply["id"]

    @rule(request_id=st.sampled_from([None, "a", "b"]))
    def inspect(self, request_id):
        self.trigger(request_id)

    @rule(file=files, fixed_request_id=flags)
    def choose(self, file, fixed_request_id):
        name, keys = self.loaded[file]["name"], {"request_id": "fixed"} if fixed_request_id else {}
        reply = self.scada.command("recipe", name=name, **keys)
        assert reply["ok"] or reply["repeat"]
        self.chosen = file if reply["ok"] else self.chosen
        self.trigger()

    @rule()
    def take_reference(self):
        self.settle()
        frame = str(self.line.folder / "frames/1.png")
        assert not self.scada.command("reference", part_id="a part", replace=True)["ok"]
        cv2.imwrite(frame, AT_REST)
        assert self.scada.command("reference", replace=True)["ok"]
        cv2.imwrite(frame, MOVED)
        self.zeros.add(self.loaded[self.chosen]["name"])

    @rule(file=files, key=st.sampled_from(["max_px", "name", "broken"]), then_reload=flags)
    def edit(self, file, key, then_reload):
        rules = self.on_disk[file]
        new = {
            "max_px": 10 - rules["max_px"],
            "name": f"r{next(self.numbers)}",
            "broken": not rules.get("broken"),
        }
        rules[key] = new[key]
        self.write(file)
        self.trigger()
        if then_reload:
            self.reload(whole_station=False)

    @rule(whole_station=flags)
    def reload(self, whole_station):
        if whole_station:
            self.line.edit("station.yaml", storage={"pass_images_every": 1 + next(self.numbers)})
        self.settle()
        assert self.line.reload() == self.sound()
        if self.sound():
            self.took_files()
        self.trigger()

    @rule()
    def restart(self):
        """The parts that are still waiting are cut short."""
        for _ in range(3):
            self.trigger()
        self.line.stop()
        self.start()

    @rule()
    def back_up_in_mid_part(self):
        folder = self.line.folder / f"backup-{next(self.numbers)}"
        self.settle()
        stored = set(self.expected) - self.forgotten
        with self.line.holding_parts():
            self.trigger()
            assert self.line.run("backup", folder) == 0
        self.backups.append((folder, stored, set(self.zeros), self.chosen, dict(self.requests)))

    @rule(data=st.data(), disk_lost=flags, by_hand=flags)
    def restore(self, data, disk_lost, by_hand):
        folder, stored, zeros, chosen, requests = self.backups[
            data.draw(st.integers(0, len(self.backups) - 1))
        ]
        self.settle()
        self.line.stop()
        if disk_lost or by_hand:
            shutil.rmtree(self.line.data_dir)
            self.forgotten, self.chosen, self.requests = set(self.expected) - stored, chosen, dict(requests)
            self.backups = self.backups[: self.backups.index((folder, stored, zeros, chosen, requests)) + 1]
        if by_hand:
            shutil.copytree(folder, self.line.data_dir)
        else:
            assert self.line.run("restore", folder) == 0
        if disk_lost or by_hand:
            self.zeros = set(zeros)
        self.start()
        self.trigger()

    def teardown(self):
        try:
            self.settle()
        finally:
            self.line.stop()
        published = {json.dumps(result, sort_keys=True) for result in self.scada.seen("result")}
        results = sorted(map(json.loads, published), key=lambda result: result["id"])
        assert [result["id"] for result in results] == list(self.expected)
        stored = {entry.id for entry in self.line.history.stream(Query())}
        assert stored >= set(self.expected) - self.forgotten
        for result, (rules, verdict) in zip(results, self.expected.values(), strict=True):
            assert result["recipe"] == {"name": rules["name"], "digest": rules["digest"]}
            interrupted = [reason["code"] for reason in result["reasons"]] == ["interrupted"]
            assert result["verdict"] == ("INVALID" if interrupted else verdict)
            if result["id"] in stored:
                assert json.loads(self.line.history.result(result["id"]).to_json()) == result
                recipe = self.line.history.recipe(rules["digest"])
                assert recipe["displacement"]["limits"] == {"max_px": rules["max_px"]}


def test_each_trigger_has_one_result_with_a_new_id_under_the_rules_that_it_names(tmp_path, broker):
    folders = (tmp_path / f"line-{number}" for number in itertools.count())
    run_state_machine_as_test(
        lambda: Line(next(folders), broker),
        settings=settings(
            max_examples=SEQUENCES,
            stateful_step_count=STEPS,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],  # shrinking would take many minutes
        ),
    )
