import csv

import pytest
from support.broker import wait_until
from support.station import part, write_station
from support.threaded import Threaded

from speckleqc.trends.control_chart import RecipeCharts

ODD = {"로트": "=1+2", '<b>"it\'s"</b>': "<script>x</script>"}


@pytest.fixture
def line(tmp_path, broker, scada):
    with Threaded(write_station(tmp_path, broker.port, frames=[part().before]), scada) as line:
        yield line


def test_tags_stand_until_changed_and_a_commands_own_are_for_one_part(line, scada):
    assert scada.command("tags", tags={"lot": "L1", "shift": "A"})["ok"]
    assert scada.inspect(tags={"shift": "B", **ODD})["tags"] == {"lot": "L1", "shift": "B", **ODD}
    line.restart()
    assert scada.inspect()["tags"] == {"lot": "L1", "shift": "A"}
    assert scada.command("tags", tags={"shift": "", "order": 17.5})["ok"]
    assert scada.inspect()["tags"] == {"lot": "L1", "order": "17.5"}
    scada.status(lambda status: status["tags"] == {"lot": "L1", "order": "17.5"})
    assert [event.details["tags"]["lot"] for event in line.events("tags")] == ["L1", "L1"]


def test_tags_past_the_limits_are_refused(line, scada):
    nine = {str(number): "x" for number in range(9)}
    for tags in (nine, {"a" * 41: "x"}, {"a": "x" * 101}, {"a=b": "x"}, {" ": "x"}, {"a": ["x"]}, "lot"):
        assert "up to 8 tags" in scada.command("inspect", tags=tags)["error"]
    assert scada.command("tags", tags=dict(list(nine.items())[:8]))["ok"]
    assert "holds 8" in scada.command("tags", tags={"8": "x"})["error"]


def test_a_lot_is_found_and_exported_as_text(line, scada, capsys):
    for tags in ({"lot": "L0"}, {"lot": "L1", **ODD}, {}):
        scada.inspect(tags=tags)
    assert line.run("export", "--tag", "로트==1+2", "--csv", line.folder / "lot.csv") == 0
    (row,) = csv.DictReader((line.folder / "lot.csv").read_text("utf-8-sig").splitlines())
    assert [row[f"tag {name}"] for name in ("lot", *ODD)] == ["L1", "'=1+2", "<script>x</script>"]
    assert (row["max (px)"], row["max limit (px)"]) == ("", "2.0")
    assert line.run("history", "--tag", "lot=L0") == 0 and "lot=L0" in capsys.readouterr().out
    assert line.run("history", "--tag", "L0") == 2 and "lot=L1" in capsys.readouterr().err


def test_a_renamed_recipe_keeps_its_baseline(line, scada):
    scada.command("reference")
    assert [scada.inspect()["verdict"] for _ in range(30)] == ["PASS"] * 30
    wait_until(lambda: line.events("baseline"))
    line.edit("carton.yaml", name="crate")
    assert line.reload()
    assert RecipeCharts.model_validate_json(line.history.state("baseline crate")).charts["max"].parts == 30


def test_a_run_of_rejects_raises_an_alarm_and_a_baseline_is_reset_on_record(line, scada):
    for _ in range(10):
        assert scada.inspect()["verdict"] == "INVALID"
    assert "10 or more" in line.alarm("rejects_in_a_row")
    assert scada.command("baseline")["ok"]
    assert [event.interface for event in line.events("baseline")] == ["mqtt"]
