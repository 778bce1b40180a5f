import csv
import io
import json
import os
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stored_station import PARTS

from speckleqc.errors import InputError, StoreError
from speckleqc.review.csv_file import as_text
from speckleqc.review.output import writing


def test_the_csv_has_every_part_with_missing_numbers_empty(cli, station, tmp_path):
    cli("export", station, "--csv", tmp_path / "all.csv")
    text = (tmp_path / "all.csv").read_bytes().decode()
    assert text.startswith("\ufeffid,")
    rows = list(csv.DictReader(io.StringIO(text[1:])))
    assert [row["verdict"] for row in rows] == list(PARTS.values())
    assert [row["part_id"] for row in rows[1:6]] == ["<b>", "'=1+2", "../x", "'007", "\x1b[2Jµ"]
    assert float(rows[2]["max_mm"]) == pytest.approx(3 * 0.05, abs=0.002)
    assert 0.9 < float(rows[2]["correlation"]) <= 1 and rows[5]["correlation"] == ""
    assert (rows[5]["reasons"], rows[5]["max_px"], rows[5]["max_mm"]) == ("camera_fault", "", "")


def test_decimal_commas_go_with_semicolons(cli, station):
    header, row = cli("export", station, "--csv", "-", "--decimal-comma", "--id", 2).splitlines()
    assert dict(zip(header.split(";"), row.split(";"), strict=True))["max_px"].startswith(("1,1", "1,2"))


@pytest.mark.parametrize("text", ["A-17", "12345", "LOT 7/3", "<b>", "../x", "µ", "E5", "Mar", "a=b"])
def test_ordinary_ids_are_left_alone(text):
    assert as_text(text) == text


@pytest.mark.parametrize(
    "text", ["-1", "@A", " =1", "\t1", "'a", "007", "1" * 12, "12e3", "3-4", "1.10", "SEP-2", "true", "5%"]
)
def test_ids_that_a_spreadsheet_would_change_are_marked_as_text(text):
    assert as_text(text).startswith("'") and as_text(text).replace("'", "") == text.replace("'", "")


@given(st.text(alphabet='=+-@;,"\t\r\n a1\0', max_size=8))
def test_no_formula_starts_wherever_a_spreadsheet_splits(text):
    assert not any(re.match(r'[\s"]*[-=+@]', cell) for cell in re.split(r"[;,\t\r\n]", as_text(text)))


def test_fields_are_named_by_result_and_equal_the_result(cli, station, tmp_path):
    cli("export", station, "--npz", tmp_path / "fields")
    assert sorted(path.name for path in tmp_path.rglob("*.npz")) == [f"{n}.npz" for n in (1, 2, 3, 4, 5, 7)]
    cli("export", station, "--npz", tmp_path / "one.npz", "--part", "../x")
    result = json.loads(cli("history", station, "--id", 4, "--json"))
    with np.load(tmp_path / "one.npz") as field:
        np.testing.assert_equal(field["dx"].ravel(), np.array(result["displacement"]["dx"], float))
        assert np.isnan(field["dx"][0, 0]) and not field["valid"][0, 0] and field["valid"][4, 4]
        assert (field["x"][0, 1], field["y"][0, 1], field["mm_per_px"]) == (74.5, 24.5, 0.05)
        assert json.loads(str(field["result"]))["part_id"] == "../x"
    assert "7 results match" in cli("export", station, "--npz", tmp_path / "all.npz", status=2)


@pytest.mark.parametrize(
    "name",
    ["station.yaml", "carton.yaml", "frames/1.png", "data/station.db", "data/station.db-journal", "data"],
)
def test_the_station_s_own_files_are_never_written(cli, station, tmp_path, name):
    target, link = station.parent / name, tmp_path / "link.csv"
    link.symlink_to(target)
    before = target.exists() and target.stat().st_ino
    for path in (target, link):
        cli("export", station, "--csv", path, status=2)
    assert before == (target.exists() and target.stat().st_ino)


@pytest.mark.parametrize(("error", "raised"), [(StoreError(), StoreError), (OSError(28, "Full"), InputError)])
def test_a_failed_export_leaves_the_old_file_and_no_litter(tmp_path, error, raised):
    path = tmp_path / "old.csv"
    path.write_text("old")
    with pytest.raises(raised), writing(path, ".csv") as file:
        file.write(b"new")
        raise error
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with writing(pipe, ".csv") as file:
        file.write(b"rows")
    assert os.read(reader, 10) == b"rows" and pipe.is_fifo()
    os.close(reader)
