import json

import numpy as np
import pytest
from support.series import errors, frames
from support.station import Daemon, write_images, write_station
from support.stored import Store

from speckleqc.displacement.stored import stored_field
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import Recipe
from speckleqc.records.result import Result
from speckleqc.rules.referencing import Referencing, Unusable
from speckleqc.store.references import References, chains


class Line:
    def __init__(self, store):
        self.store = store
        self.restart()
        self.referencing.take(self.inspector, None, frames()[0])

    def restart(self, **settings):
        database = self.store.database
        self.inspector = Inspector(Recipe(name="r", displacement={"reference": "incremental", **settings}))
        self.referencing = Referencing(
            References(database.data_dir, 1e9), database, "replay", self.store.health
        )

    def inspect(self, images):
        for image in images:
            findings = Findings()
            self.referencing.prepared(self.inspector, None, image).add_displacement(findings, image)
        return findings

    @property
    def file(self):
        return next(self.store.database.data_dir.glob("references/*/standing.chain"))


@pytest.fixture
def line(tmp_path):
    with Store(tmp_path) as store:
        yield Line(store)


def test_a_restart_before_every_frame_changes_no_result(line):
    images = [image.copy() for image in frames()[1:16]]
    for image in images[4:10]:
        image[:110, :110] = frames(2)[0][:110, :110]
    unbroken = [line.inspect([image]) for image in images]
    line.file.unlink()
    for image, expected in zip(images, unbroken, strict=True):
        line.restart()
        assert line.inspect([image]) == expected


def test_a_new_reference_ends_the_chain(line):
    assert line.inspect(frames()[1:6]).carried
    line.referencing.take(line.inspector, None, frames()[6])
    findings = line.inspect(frames()[6:7])
    assert not findings.carried and findings.displacement.max_px < 0.01


def test_a_damaged_chain_is_set_aside_and_nothing_becomes_a_new_zero(line, tmp_path):
    line.inspect(frames()[1:6])
    content = bytearray(line.file.read_bytes())
    content[len(content) // 4] ^= 1
    line.file.write_bytes(content)
    line.restart()
    findings = line.inspect(frames()[6:7])
    assert not findings.carried and np.abs(errors(stored_field(findings.displacement), 6)).max() < 0.4
    assert "reference_damaged" in line.store.health.alarms() and any(
        tmp_path.glob("damaged/*/standing.chain")
    )


def test_a_newer_format_or_other_cells_leave_the_chain_alone(line, monkeypatch):
    line.inspect(frames()[1:6])
    content = line.file.read_bytes()
    line.restart(cell_px=60)
    with pytest.raises(Unusable, match="cell_px 50"):
        line.inspect(frames()[6:7])
    line.restart()
    monkeypatch.setattr(chains, "VERSION", 0)
    with pytest.raises(Unusable, match="newer format 1"):
        line.inspect(frames()[6:7])
    assert line.file.read_bytes() == content


def test_a_mask_may_grow_after_a_carry_and_shrink_only_before_one(line):
    def mask(side_px):
        line.restart(ignore=[{"box_px": [0, 0, side_px, side_px]}])

    for side_px, images in ((30, frames()[1:2]), (20, frames()[2:6]), (30, frames()[6:7])):
        mask(side_px)
        findings = line.inspect(images)
    assert findings.carried and not findings.reasons
    mask(10)
    with pytest.raises(Unusable, match="Restore the mask"):
        line.inspect(frames()[7:8])


def test_a_chain_that_cannot_be_saved_raises_an_alarm_until_it_is(line):
    line.inspect(frames()[1:4])
    (obstacle := line.file.with_name(f".{line.file.name}.partial")).mkdir()
    assert not line.inspect(frames()[4:6]).reasons
    assert "reference_unsaved" in line.store.health.alarms()
    obstacle.rmdir()
    line.inspect(frames()[6:7])
    assert not line.store.health.alarms()


def test_the_chain_survives_a_kill_and_each_carry_is_on_record(tmp_path, broker, scada, cli):
    recipe = {"reference": "incremental", "limits": {"max_px": 50}}
    config = write_station(tmp_path, broker.port, frames=frames()[:21], displacement=recipe)
    with Daemon(config) as daemon:
        scada.status()
        assert scada.command("reference")["ok"]
        results = [scada.inspect() for _ in range(20)]
        daemon.kill()
        write_images(tmp_path / "frames", frames()[21:])
        daemon.start()
        scada.status()
        results += [scada.inspect() for _ in range(10)]
        assert daemon.stop() == 0
    assert {(each["verdict"], each["reference"]["id"]) for each in results} == {
        ("PASS", results[0]["reference"]["id"])
    }
    last = Result.model_validate_json(json.dumps(results[-1]))
    assert np.abs(errors(stored_field(last.displacement))).max() < 0.7
    events = cli("history", config, "--events", "reference", "--limit", 100)
    assert events.count("carries its reference") == last.carried.carries
    assert all(each["carried"]["id"] in events for each in results[5:])
    assert "FAIL" not in cli("replay", config, "--recipe", tmp_path / "carton.yaml")
    (standing := tmp_path / "standing.yaml").write_text("name: carton\ndisplacement: {limits: {max_px: 50}}")
    assert "from a carried reference" in cli("replay", config, "--recipe", standing)
