"""Stylus readings on a real station: by command, from a sheet and on the page."""

import csv
import html
import shutil

import openpyxl
import pytest
from support.broker import Broker, free_port, wait_until
from support.microscope import COLLECTING, JUDGING, inspect_all, microscope_station
from support.roughness import write_csv
from support.station import SIZE_PX
from support.threaded import Threaded
from support.visitor import Visitor, add_users

from speckleqc.images import read_image
from speckleqc.store.edits.readings import Readings
from speckleqc.synth.rough import rough_surface

PARTS = {"007": 1.0, "=1+1": 2.0, "<b>부품": 3.0, "D": 5.6, "E": 12.0, "F": 2.1}
HEADER = ("Part No.", "Ra (µm)")


@pytest.fixture(scope="module")
def surfaces():
    return [rough_surface(seed, ra_um) for seed, ra_um in enumerate(PARTS.values())]


@pytest.fixture(scope="module")
def inspected(tmp_path_factory, surfaces):
    folder = tmp_path_factory.mktemp("inspected")
    with Broker(folder / "broker") as broker:
        config = microscope_station(folder / "line", broker, surfaces, JUDGING)
        with Threaded(config, broker.listen()) as line:
            inspect_all(line.scada, line.data_dir, [*PARTS, "007"])
    return config.parent


@pytest.fixture
def config(inspected, tmp_path):
    """A stopped station with results 1 to 6 of PARTS, and result 7 of the first part again."""
    return shutil.copytree(inspected, tmp_path / "line") / "station.yaml"


def stored(config):
    return {each.result_id: each.ra_um for each in Readings(config.with_name("data")).read()}


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_reading_goes_to_the_newest_result_and_can_be_corrected_and_withdrawn(config, cli):
    assert "(result 7) has Ra 11 µm. The model gave" in cli("stylus", "enter", config, " 007", "11㎛")
    assert "in place of 11 µm" in cli("stylus", "enter", config, "007", "1,1 um")
    cli("stylus", "enter", config, "--result", "1", "1.2")
    assert stored(config) == {1: 1.2, 7: 1.1}
    assert "as before" in cli("stylus", "enter", config, "007", "1.2")
    cli("stylus", "withdraw", config, "7")
    assert stored(config) == {1: 1.2}
    assert "has no stylus reading" in cli("stylus", "withdraw", config, "7", status=2)


def test_a_sheet_is_entered_whole_or_not_at_all(config, cli, tmp_path):
    rows = [("D", 5, ""), (7, 1, ""), ("E", "n/a", ""), ("F", 2, 5), ("D", 50, ""), ("", 1, "9" * 30)]
    sheet = write_csv(tmp_path / "a.csv", rows, (*HEADER, "Result id"))
    complaint = cli("stylus", "import", config, sheet, status=2)
    for words in (
        "line 3: Part '7' has no roughness result",
        "line 4: Ra is 'n/a'",
        "line 5: Result 5 is of part 'E', not of 'F'",
        "lines 2 and 6: one part has Ra 5 and 50",
        "line 7: There is no result",
    ):
        assert words in complaint
    assert stored(config) == {}

    book = openpyxl.Workbook()
    for row in [("Stylus log",), HEADER, ("D", 5), ("<b>부품", "3,2"), ("E", None), ("D", 6)]:
        book.active.append(row)
    book.save(tmp_path / "b.xlsx")
    assert "Rows with no Ra yet: 1" in cli("stylus", "import", config, tmp_path / "b.xlsx")
    assert stored(config) == {3: 3.2, 4: 5.5}


@pytest.mark.parametrize(
    "name", ["Total", "TOTAL:", "Grand total", "Mean Ra (µm)", "Average (n=2)", "Std. dev.", "MAX", "평 균"]
)
def test_a_row_that_sums_up_others_is_no_part(config, cli, tmp_path, name):
    rows = [(1, "D", 5), (2, "E", 12), ("", name, 17), (name, "", 8.5), (name, 2, "#DIV/0!"), ("", name, "")]
    said = cli("stylus", "import", config, write_csv(tmp_path / "a.csv", rows, ("No.", *HEADER)))
    assert stored(config) == {4: 5, 5: 12}
    assert said.count(f"({name}) sums up other rows") == 4 and "no Ra yet" not in said
    rows = [("[µm]", "-"), ("\uff15\uff0e\uff15", "D"), (5.5, name)]  # units, wide digits, and Ra first
    cli("stylus", "import", config, write_csv(tmp_path / "a.csv", rows, HEADER[::-1]))
    assert stored(config) == {4: 5.5, 5: 12}


def test_a_part_may_be_named_like_a_summary(config, cli, tmp_path, broker, scada):
    line = Threaded(config, scada)
    line.edit("station.yaml", mqtt={"port": broker.port})
    with line:
        (result,) = inspect_all(scada, line.data_dir, ["MAX"])
    sheet = write_csv(tmp_path / "a.csv", [("Max", "D", 5), ("Total", "007", 1)], ("By", *HEADER))
    assert "line 3 could be a reading or a summary" in cli("stylus", "import", config, sheet, status=2)
    rows = [("MAX", 3), ("Total", 3)]
    assert "'Total-2' has no" in cli(
        "stylus", "import", config, write_csv(tmp_path / "a.csv", [*rows, ("Total-2", 3)], HEADER), status=2
    )
    cli("stylus", "import", config, write_csv(tmp_path / "a.csv", rows, HEADER))
    assert stored(config) == {result["id"]: 3}


def test_the_list_leads_with_the_doubtful_part_and_comes_back_as_a_sheet(config, cli, tmp_path):
    assert "  D  Ra is too near the limit" in cli("stylus", "list", config, "--count", 1)
    sheet = tmp_path / "todo.csv"
    cli("stylus", "list", config, "--csv", sheet)
    rows = rows_of(sheet)
    assert sorted(row["part_id"] for row in rows) == ["'007", "'=1+1", "<b>부품", "D", "E", "F"]
    write_csv(sheet, [(row | {"ra_um": 2}).values() for row in rows[:-1]], rows[0].keys())
    assert "left alone" in cli("stylus", "list", config, "--csv", sheet, status=2)
    cli("stylus", "import", config, sheet)
    assert cli("stylus", "list", config).count("Result") == 1


def test_readings_and_their_images_outlive_the_history_and_a_restore(config, cli, tmp_path, surfaces):
    cli("stylus", "import", config, write_csv(tmp_path / "a.csv", list(PARTS.items())[:4], HEADER))
    cli("backup", config, tmp_path / "backup")
    cli("stylus", "enter", config, "E", 12)
    cli("stylus", "withdraw", config, 2)
    shutil.rmtree(config.with_name("data") / "images")
    Readings(config.with_name("data")).image(3).unlink()
    cli("restore", config, tmp_path / "backup")
    assert stored(config) == {3: 3, 4: 5.6, 5: 12, 7: 1}

    out = tmp_path / "set"
    assert "4 images of 4 specimens" in cli("stylus", "export", config, "--out", out)
    assert [row["specimen"] for row in rows_of(out / "train.csv")] == ["<b>부품", "E", "'007"]
    (held_back,) = rows_of(out / "held-back.csv")
    assert (read_image(out / held_back["file"]) == surfaces[3]).all()
    assert "left alone" in cli("stylus", "export", config, "--out", out, status=2)
    assert "Give one of 'carton'" in cli(
        "stylus", "export", config, "--out", out / "b", "--recipe", "x", status=2
    )


def test_the_page_takes_readings_from_a_user_and_wrong_ones_raise_the_alarm(config, cli, broker, scada):
    line, port = Threaded(config, scada), free_port()
    line.edit("station.yaml", mqtt={"port": broker.port}, web={"port": port})
    add_users(line.folder, kim="operator")
    cli("stylus", "enter", config, "007", 4)  # while the station is stopped
    with line:
        stranger, kim = Visitor(port), Visitor(port, "kim")
        assert "&lt;b&gt;부품" in stranger.get("/stylus").text
        assert stranger.form("/stylus/enter", part_id="D", ra_um="5").status == 401

        def send(path, **fields):
            return html.unescape(kim.get(kim.form(f"/stylus/{path}", **fields).headers["Location"]).text)

        assert "Ra is 'rough'" in send("enter", part_id="D", ra_um="rough")
        assert 'name="result" value="2"' in kim.get("/results/2").text
        assert "(result 2) has Ra 8 µm" in send("enter", result="2", ra_um="8")
        for part_id in list(PARTS)[2:5]:
            page = send("enter", part_id=part_id, ra_um=4 * PARTS[part_id])
        assert "too many readings lie outside" in page
        assert "Passed, but beyond a limit: 2" in line.alarm("roughness_accuracy")
        assert "too few readings to tell" in send("withdraw/2")
        scada.status(lambda status: not status["alarms"])
        wait_until(lambda: line.events("stylus")[-1].details["withdrawn"])
        first, *_, last = line.events("stylus")
        assert (first.interface, first.details["ra_um"]) == ("command_line", {"7": 4})
        assert (last.user, last.details["ra_um"]) == ("kim", {"2": 8})

        (line.data_dir / "stylus" / "readings.json").write_text("{")
        assert "from a backup" in line.alarm("stylus_readings")


def test_a_line_that_judges_displacement_collects_the_images_of_parts_that_pass(tmp_path, broker, scada, cli):
    displacement = {"reference": "per_part", "limits": {"max_px": 2}}
    recipe = {"name": "carton", "displacement": displacement, "roughness": COLLECTING}
    cameras = {"speckle": {"type": "simulated", "size_px": SIZE_PX}, "microscope": {"type": "simulated"}}
    line = Threaded(microscope_station(tmp_path, broker, [], None, recipe=recipe, cameras=cameras), scada)
    line.edit("station.yaml", storage={})
    with line:
        for part_id in ("1", "2"):
            scada.command("reference", part_id=part_id)
        results = inspect_all(scada, line.data_dir, ["1", "2"])
    assert [(each["verdict"], each["roughness"]) for each in results] == [("PASS", None)] * 2
    assert cli("stylus", "list", line.config).count("Few readings are of such an image") == 2


@pytest.mark.parametrize(
    ("roughness", "words"),
    [
        (JUDGING | COLLECTING, "grades nothing"),
        (JUDGING | {"check": {"ra_um": 3, "tolerance_um": 3}}, "no reading could be too low"),
        (JUDGING | {"check": {"ra_um": 300, "tolerance_um": 3}}, "the model answers only"),
    ],
)
def test_a_recipe_that_contradicts_itself_is_refused(config, cli, roughness, words):
    Threaded(config, None).edit("carton.yaml", roughness=roughness)
    assert words in cli("check", config, status=2)
