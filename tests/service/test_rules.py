"""The recipe and the zero change only when someone asks, and every change is on record."""

import json
import os
import socket
import sqlite3
import time
from contextlib import closing

import pytest
import yaml
from support.broker import free_port, wait_until
from support.plc import Plc
from support.station import part, write_station
from support.threaded import Threaded

from speckleqc.service import housekeeping
from speckleqc.store import database
from speckleqc.synth.line import Defect
from speckleqc.triggers.registers import Verdict

GOOD, SLIPPED = part(), part(Defect.SLIP)


def write_recipe(path, name, max_px, **displacement):
    path.write_text(
        yaml.safe_dump({"name": name, "displacement": {"limits": {"max_px": max_px}, **displacement}})
    )


@pytest.fixture
def line(tmp_path, broker, scada):
    """Recipe 2 is chosen, and fails every part. Recipe 1 would pass them."""
    frames = [GOOD.before] * 2 + [SLIPPED.after] * 8
    config = write_station(tmp_path, broker.port, frames=frames, other_recipes={2: "box.yaml"})
    write_recipe(tmp_path / "carton.yaml", "carton", 9)
    write_recipe(tmp_path / "box.yaml", "box", 2)
    with Threaded(config, scada) as line:
        for command, keys in [("reference", {}), ("recipe", {"name": "box"}), ("reference", {})]:
            assert scada.command(command, **keys)["ok"]
        for path in sorted((tmp_path / "frames").iterdir()):  # a restart begins with the first again
            path.write_bytes((tmp_path / "frames/3.png").read_bytes())
        yield line


def outcome(scada):
    result = scada.inspect()
    return result["recipe"]["name"], result["verdict"], *(reason["code"] for reason in result["reasons"][:1])


STILL_BOX = ("box", "FAIL", "displacement_limit")


@pytest.mark.parametrize("apply", ["reload", "restart"])
def test_a_renamed_recipe_stays_chosen_and_takes_no_zero_by_itself(line, scada, apply):
    write_recipe(line.folder / "box.yaml", "crate", 2, first_frame_is_reference=True)
    getattr(line, apply)()
    assert outcome(scada) == ("crate", "INVALID", "no_reference")
    change = line.events("recipe")[-1]
    assert (change.details["replaced"], change.details["recipe"]) == ("box", "crate")
    assert change.interface == {"reload": "signal", "restart": "command_line"}[apply]


@pytest.mark.parametrize("apply", ["reload", "restart"])
def test_renaming_the_first_recipe_or_moving_the_chosen_one_keeps_the_choice(line, scada, apply):
    line.edit("carton.yaml", name="tray")
    (line.folder / "box.yaml").rename(line.folder / "moved.yaml")
    line.edit("station.yaml", other_recipes={7: "moved.yaml"})
    getattr(line, apply)()
    assert outcome(scada) == STILL_BOX


def replace_file_and_name(line, old_file, **displacement):
    (line.folder / old_file).unlink()
    write_recipe(line.folder / "tray.yaml", "tray", 9, **displacement)
    keys = {"carton.yaml": {"recipe": "tray.yaml"}, "box.yaml": {"other_recipes": {2: "tray.yaml"}}}
    line.edit("station.yaml", **keys[old_file])


@pytest.mark.parametrize("apply", ["reload", "restart"])
def test_another_first_recipe_does_not_take_the_line_from_the_chosen_one(line, scada, apply):
    replace_file_and_name(line, "carton.yaml")
    getattr(line, apply)()
    assert outcome(scada) == STILL_BOX


@pytest.mark.parametrize(("old_file", "apply"), [("carton.yaml", "reload"), ("box.yaml", "restart")])
def test_a_recipe_with_a_new_file_and_name_takes_no_zero_by_itself(line, scada, old_file, apply):
    assert scada.command("recipe", name="carton")["ok"]
    replace_file_and_name(line, old_file, first_frame_is_reference=True)
    getattr(line, apply)()
    assert scada.command("recipe", name="tray")["ok"]
    assert outcome(scada) == ("tray", "INVALID", "no_reference")


def test_an_added_recipe_takes_its_first_frame(line, scada):
    write_recipe(line.folder / "tray.yaml", "tray", 9, first_frame_is_reference=True)
    line.edit("station.yaml", other_recipes={2: "box.yaml", 3: "tray.yaml"})
    assert line.reload() and scada.command("recipe", name="tray")["ok"]
    assert outcome(scada) == ("tray", "INVALID", "reference_taken")


def test_the_reply_calls_a_lock_a_lock(line, scada, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_MS", 50)
    scada.inspect()
    with closing(sqlite3.connect(line.data_dir / "station.db")) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        replies = [scada.command("inspect", request_id="again") for _ in range(2)]
    for reply in replies:
        assert not reply["ok"] and "locked by another program" in reply["error"]
        assert "space" not in reply["error"]
    assert scada.result(replies[0]["id"])["verdict"] == "FAIL"


def remove(line):
    line.edit("station.yaml", other_recipes={})


def swap_names(line):
    line.edit("carton.yaml", name="box")
    line.edit("box.yaml", name="carton")


@pytest.mark.parametrize("edit", [remove, swap_names])
def test_a_recipe_that_cannot_be_found_is_not_replaced_by_another(line, scada, edit):
    edit(line)
    assert not line.reload()
    assert "'box'" in line.alarm("reload")
    assert outcome(scada) == STILL_BOX
    for _ in range(2):
        line.restart()
        assert outcome(scada)[1:] == ("INVALID", "no_recipe")
    assert "'box'" in line.alarm("no_recipe")
    assert not scada.command("reference", replace=True)["ok"]
    assert scada.command("recipe", name="carton")["ok"]
    assert scada.inspect()["displacement"]
    scada.status(lambda status: not status["alarms"])


def test_a_lost_database_does_not_fall_back_to_the_first_recipe(line, scada):
    line.stop()
    (line.data_dir / "station.db").unlink()
    line.start()
    assert outcome(scada)[1:] == ("INVALID", "no_recipe")


def test_another_first_recipe_is_chosen_only_if_its_reload_succeeds(line, scada):
    assert scada.command("recipe", name="carton")["ok"]
    write_recipe(line.folder / "tray.yaml", "tray", 9)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line.edit("station.yaml", recipe="tray.yaml", web={"port": taken.getsockname()[1]})
        assert not line.reload()
    assert outcome(scada)[0] == "carton"
    line.edit("station.yaml", web=None)
    assert line.reload()
    assert outcome(scada)[0] == line.events("recipe")[-1].details["recipe"] == "tray"


@pytest.mark.parametrize("replace", [True, False])
def test_a_parts_reference_cannot_become_the_stations_zero(line, scada, replace):
    assert "Leave out the part_id" in scada.command("reference", part_id="A-1", replace=replace)["error"]
    assert outcome(scada) == STILL_BOX


def test_a_plc_can_replace_the_zero_and_change_the_recipe_on_record(line):
    plc = Plc(free_port())
    line.edit("station.yaml", trigger={"type": "modbus", "port": plc.port})
    assert line.reload()
    assert plc.cycle(17, recipe=1, take_reference=2).verdict == Verdict.REFERENCE_TAKEN
    recipe, reference = line.events("recipe", "reference")[-2:]
    assert (recipe.details["recipe"], reference.details["part_id"]) == ("carton", None)
    assert {(each.interface, each.user) for each in (recipe, reference)} == {("modbus", "127.0.0.1")}


def test_one_request_id_can_change_the_recipe_and_back(line, scada):
    for name in ("carton", "box", "carton"):
        assert scada.command("recipe", name=name, request_id="fixed")["ok"]
        assert scada.inspect()["recipe"]["name"] == name


def test_a_repeat_says_so_and_does_not_undo_a_later_change(line, scada):
    commands = [("recipe", {"name": "carton"}), ("inspect", {}), ("reference", {"replace": True})]
    for command, keys in commands:
        first, again = (scada.command(command, request_id=1, **keys) for _ in range(2))
        assert "repeat" not in first and again == first | {"repeat": True}
    scada.command("recipe", name="box")
    late = scada.command("recipe", name="carton", request_id=1)
    assert (late["ok"], late["repeat"], outcome(scada)) == (False, True, STILL_BOX)


def test_references_of_a_renamed_recipe_expire_when_it_said(tmp_path, broker, scada, monkeypatch):
    monkeypatch.setattr(housekeeping, "PERIOD_S", 0.01)
    monkeypatch.setattr(housekeeping, "SELDOM_EVERY", 1)
    settings = {"reference": "per_part", "reference_expires_hours": 2}
    with Threaded(
        write_station(tmp_path, broker.port, frames=[GOOD.before], displacement=settings), scada
    ) as line:
        for part_id in "ab":
            assert scada.command("reference", part_id=part_id)["ok"]
        files = list(line.data_dir.glob("references/*/waiting/*.npz"))

        def age(path, hours):
            os.utime(path, (0, time.time() - hours * 3600))

        age(files[0], 3)
        wait_until(lambda: not files[0].exists())
        write_recipe(tmp_path / "carton.yaml", "box", 2, reference="per_part")
        line.restart()
        age(files[1], 3)
        wait_until(lambda: not files[1].exists())


def test_history_lists_every_change_with_its_interface(line, scada, capsys, caplog):
    caplog.set_level("INFO", "speckleqc")
    before = scada.inspect()
    write_recipe(line.folder / "box.yaml", "box", 3)
    assert line.reload()
    assert scada.command("reference", replace=True)["ok"]
    after = scada.inspect()
    (line.folder / "box.yaml").write_text("name: [")
    assert not line.reload()
    line.stop()
    assert line.run("history", "--events", "--json") == 0
    events = [json.loads(text) for text in capsys.readouterr().out.splitlines()][::-1]
    assert [(event["kind"], event["interface"]) for event in events] == [
        ("start", "command_line"),
        *[("reference", "mqtt"), ("recipe", "mqtt"), ("reference", "mqtt")],
        *[("reload", "signal"), ("recipe", "signal"), ("reference", "mqtt")],
        *[("reload_refused", "signal"), ("alarm", "station"), ("stop", "signal")],
    ]
    edit, zero = events[5]["details"], events[6]["details"]
    assert [edit["replaced_digest"], edit["digest"]] == [each["recipe"]["digest"] for each in (before, after)]
    assert [zero["replaced"], zero["reference"]] == [each["reference"]["id"] for each in (before, after)]
    assert (
        events[0]["user"] and events[4]["details"]["recipes"]["box"]["overlap"] == after["models"]["overlap"]
    )
    assert all(event["message"] in caplog.text for event in events[4:])
    assert "reference" in line.history.images(line.history.result(before["id"]))

    assert line.run("history", "--events", "Recipe", "alarm", "--since", "1h", "--limit", 2) == 0
    _, alarm, recipe, more = capsys.readouterr().out.splitlines()
    assert "reload: The new settings" in alarm and "in place of 'box'" in recipe and "--limit" in more
    assert line.run("history", "--events", "--verdict", "FAIL") == 2
