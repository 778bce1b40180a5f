"""Backup and restore, as the manual gives them and as a script of the first release does them."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.broker import wait_until
from support.parts import on_background
from support.station import part, write_images, write_station
from support.threaded import Threaded

from speckleqc.store.history import Query
from speckleqc.synth.line import Defect

MANUAL = (Path(__file__).parents[2] / "docs/storage.md").read_text("utf-8")
SCRIPTS = {
    "manual": re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[:2],
    "by hand": [
        """mkdir backup; sqlite3 data/station.db "VACUUM INTO 'backup/station.db'"
           cp -a data/references data/images backup/""",
        "mv data data.old; cp -a backup data",
    ],
}
GOOD = part()


@pytest.fixture(params=SCRIPTS)
def scripts(request, tmp_path):
    if request.param == "by hand" and not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 command is not installed")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return [
        lambda script=script: subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)
        for script in SCRIPTS[request.param]
    ]


@pytest.fixture
def line(tmp_path, broker, scada):
    config = write_station(tmp_path, broker.port, frames=[GOOD.before], other_recipes={2: "box.yaml"})
    (tmp_path / "box.yaml").write_text("name: box\ndisplacement: {limits: {max_px: 1}}")
    with Threaded(config, scada) as line:
        yield line


def test_a_backup_is_private(line):
    assert line.run("backup", line.folder / "backup") == 0
    assert (line.folder / "backup").stat().st_mode & 0o077 == 0


def restore(line):
    line.stop()
    assert line.run("restore", line.folder / "backup") == 0
    line.start()


def test_a_backup_from_before_the_first_part_repeats_no_id_and_retakes_no_zero(
    tmp_path, broker, scada, scripts, request
):
    by_command = request.node.callspec.params["scripts"] == "manual"  # it keeps the zero that was taken since
    back_up, put_back = scripts
    settings = {"frames": [GOOD.before], "displacement": {"first_frame_is_reference": True}}
    with Threaded(write_station(tmp_path, broker.port, **settings), scada) as line:
        back_up()
        ids = [scada.inspect()["id"] for _ in range(2)]
        line.stop()
        put_back()
        line.start()
        restored = scada.inspect()
        (gap,) = scada.status(lambda status: status["gaps"])["gaps"]
        line.restart()
        assert scada.inspect()["id"] == restored["id"] + 1
        assert (len(line.events("restore")), len(line.events("gap"))) == (1, 1)
    assert ids == [1, 2] and restored["id"] > 2
    assert (gap["last_id"], gap["cause"]) == (restored["id"] - 1, "restore")
    assert [reason["code"] for reason in restored["reasons"]] == ([] if by_command else ["no_reference"])


@pytest.mark.parametrize("ids_kept", [True, False])
def test_a_backup_in_mid_part_gives_that_part_no_second_result(tmp_path, broker, scada, scripts, ids_kept):
    back_up, put_back = scripts
    with Threaded(write_station(tmp_path, broker.port, frames=[GOOD.before]), scada) as line:
        scada.command("reference")
        with line.holding_parts():
            under_way = scada.command("inspect")["id"]
            back_up()
        first = scada.result(under_way)
        line.stop()
        if not ids_kept:
            shutil.rmtree(line.data_dir)
            line.data_dir.mkdir()
        put_back()
        line.start()
        restored = scada.inspect()
    assert {result["verdict"] for result in scada.seen("result") if result["id"] == under_way} == {"PASS"}
    assert (restored["verdict"], restored["reference"]) == ("PASS", first["reference"])


def test_a_restore_keeps_what_came_since_and_brings_back_what_was_lost(line, scada, broker):
    (line.data_dir / "learned/areas").mkdir()
    (line.data_dir / "learned/areas/carton.json").write_text("old")
    early = scada.inspect()
    scada.command("reference")
    assert line.run("backup", line.folder / "backup") == 0
    scada.command("recipe", name="box")
    with line.holding_parts():
        owed_id = scada.command("inspect", request_id="once")["id"]
        broker.stop()
    wait_until(lambda: line.history.result(owed_id))
    line.stop()
    for name in ("learned", "references"):
        shutil.rmtree(line.data_dir / name)
    (line.data_dir / "images/0/1-speckle.tif").unlink()
    broker.start()
    restore(line)
    assert scada.result(owed_id)["recipe"]["name"] == scada.inspect()["recipe"]["name"] == "box"
    assert scada.command("inspect", request_id="once")["id"] == owed_id
    assert (line.data_dir / "learned/areas/carton.json").read_text() == "old"
    assert all("speckle" in line.history.images(line.history.result(each)) for each in (early["id"], owed_id))
    assert [(each.kind, each.interface) for each in line.events("recipe", "restore")] == [
        ("recipe", "mqtt"),
        ("restore", "command_line"),
    ]
    scada.command("recipe", name="carton")
    assert scada.inspect()["verdict"] == "PASS"


def show(line, image):
    write_images(line.folder / "frames", [image])


@pytest.mark.parametrize(
    ("damaged", "verdict"), [(None, "FAIL"), ("station.db", "FAIL"), ("references/*/*.npz", "INVALID")]
)
def test_a_restore_does_not_bring_back_a_zero_that_was_replaced(line, scada, capsys, damaged, verdict):
    slipped = part(Defect.SLIP).after
    show(line, slipped)
    assert scada.command("reference")["ok"]
    assert line.run("backup", line.folder / "backup") == 0
    show(line, GOOD.before)
    assert scada.command("reference", replace=True)["ok"]
    show(line, slipped)
    assert scada.inspect()["verdict"] == "FAIL"
    line.stop()
    if damaged:
        next(line.data_dir.glob(damaged)).write_bytes(b"garbage" * 1000)
    restore(line)
    assert scada.inspect()["verdict"] == verdict
    assert ("Take a new reference for recipe 'carton'" in capsys.readouterr().out) == (verdict == "INVALID")


def test_a_restore_keeps_a_parts_later_reference_and_the_later_area(line, scada):
    half = on_background(GOOD.before, np.indices(GOOD.before.shape)[1] < 150)
    line.edit("carton.yaml", displacement={"reference": "per_part", "limits": {"max_px": 2}})
    assert line.reload()
    show(line, half)
    assert scada.command("reference", part_id="a")["ok"]
    assert line.run("backup", line.folder / "backup") == 0
    show(line, GOOD.before)
    assert scada.command("reference", part_id="a", replace=True)["ok"]
    before = scada.inspect(part_id="a")
    restore(line)
    assert scada.inspect(part_id="a")["reference"] == before["reference"]
    show(line, half)
    assert "less of the part" in scada.command("reference", part_id="b")["error"]


@pytest.mark.parametrize("found", ["nothing", "a trial run", "a damaged database"])
def test_a_restore_on_another_machine_has_the_backups_recipe_and_new_ids(line, scada, found):
    scada.command("recipe", name="box")
    scada.command("reference")
    backed_up = [scada.inspect() for _ in range(2)]
    assert line.run("backup", line.folder / "backup") == 0
    last_id = scada.inspect()["id"]
    line.stop()
    shutil.rmtree(line.data_dir)
    if found != "nothing":
        line.start()
        scada.command("inspect")
        line.stop()
    if found == "a damaged database":
        (line.data_dir / "station.db").write_bytes(b"garbage" * 1000)
    restore(line)
    new = scada.inspect()
    assert (new["recipe"]["name"], new["verdict"]) == ("box", "PASS") and new["id"] > last_id
    assert [entry.id for entry in line.history.stream(Query())] == [1, 2, new["id"]]
    assert line.history.result(1).time == backed_up[0]["time"]


@pytest.mark.parametrize("way", ["command", "command on an empty disk", "by hand"])
def test_ids_go_on_after_a_second_restore_although_the_clock_went_back(line, scada, monkeypatch, way):
    backup = line.folder / "backup"
    assert line.run("backup", backup) == 0
    restore(line)
    scada.inspect()
    shutil.rmtree(backup)
    assert line.run("backup", backup) == 0
    ids = [scada.inspect()["id"] for _ in range(2)]
    line.stop()
    monkeypatch.setattr("speckleqc.store.ids.time", SimpleNamespace(time=lambda: time.time() - 86400))
    if way != "command":
        shutil.rmtree(line.data_dir)
    if way == "by hand":
        shutil.copytree(backup, line.data_dir)
        line.start()
    else:
        restore(line)
    assert scada.inspect()["id"] > max(ids)


def test_a_slip_of_the_hand_harms_nothing(line, scada, capsys):
    def refusal(*arguments):
        assert line.run(*arguments) == 2
        return capsys.readouterr().err

    scada.inspect()
    backup = line.folder / "backup"
    assert "holds something" in refusal("backup", line.folder)
    assert "in the data folder" in refusal("backup", line.data_dir / "copy")
    assert line.run("backup", backup) == 0
    assert "Stop it" in refusal("restore", backup)
    line.stop()
    before = {path: path.read_bytes() for path in line.data_dir.rglob("*") if path.is_file()}
    assert "holds no station.db" in refusal("restore", line.folder)
    assert "data folder" in refusal("restore", line.data_dir)
    content = (backup / "station.db").read_bytes()
    for damaged in (b"", content[: len(content) // 2], b"x" * 5000):
        (backup / "station.db").write_bytes(damaged)
        assert "damaged" in refusal("restore", backup)
    assert before == {path: path.read_bytes() for path in line.data_dir.rglob("*") if path.is_file()}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_restores_belongs_to_the_folders_owner(line):
    line.stop()
    assert line.run("backup", line.folder / "backup") == 0
    os.chown(line.data_dir, 1234, 1234)
    assert line.run("restore", line.folder / "backup") == 0
    assert {path.stat().st_uid for path in line.data_dir.rglob("*")} == {1234}
