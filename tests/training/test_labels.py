import shutil
import unicodedata

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.roughness import labelled_images, surface, write_csv

pytest.importorskip("optuna", reason="needs the train extra: pip install '.[train]'")

import openpyxl

import train
from speckleqc.errors import InputError
from speckleqc.table import read_table
from speckleqc.training.labels import HEADINGS, read_labels

BOUNDARIES_UM = (1.6, 6.3)


@pytest.fixture
def rows(tmp_path):
    return labelled_images(tmp_path, 12)


def contents(path):
    labels, problems = read_labels(path, BOUNDARIES_UM)
    assert problems == []
    return [[label.path.name, label.specimen, label.ra_um] for label in labels]


def complaint(capsys, labels, *more):
    out = labels.parent / "bundle"
    assert train.main(["roughness", "--labels", str(labels), "--out", str(out), *more]) == 2
    assert not out.exists()
    return capsys.readouterr().err


def test_a_row_that_sums_up_others_is_left_out_but_not_a_missing_image(tmp_path, rows):
    header, sums = ("file", "specimen", "ra_um"), [("Mean", "", 3.1), ("", "Total", 37), ("Std. dev.", "", 2)]
    assert contents(write_csv(tmp_path / "labels.csv", rows + sums, header)) == rows
    path = write_csv(tmp_path / "labels.csv", [("Max", "lost.png", 3)], ("specimen", "file", "ra_um"))
    assert "lost.png is missing" in read_labels(path, BOUNDARIES_UM)[1][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp949", "utf-16"])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_spreadsheet_exports_read_as_the_plain_file(tmp_path, rows, encoding, separator):
    table = [["거칠기 측정"], [], ["Ra (um)", " FILE ", "Note", "Specimen"]]
    table += [[str(ra_um).replace(".", ","), name.upper(), "", specimen] for name, specimen, ra_um in rows]
    text = "".join(separator.join(row) + "\r\n" for row in [*table, ["", ""]])
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert contents(tmp_path / "labels.csv") == rows


@pytest.mark.parametrize(
    ("encoding", "heading", "name"),
    [
        ("utf-8", "Ra (\N{GREEK SMALL LETTER MU}m)", "s"),
        ("utf-8", "ra_um", "Naë"),
        ("utf-8", "ra_um", "시편"),
        ("cp949", "ra_um", "시편"),
        ("cp949", "Ra (\N{GREEK SMALL LETTER MU}m)", "시료"),
        ("cp1252", "Ra (µm)", "s"),
        ("cp1252", "ra_um", "Prüfling"),
    ],
)
def test_a_few_letters_beyond_ascii_are_read_as_written(tmp_path, rows, encoding, heading, name):
    rows = [[file, file, ra_um] for file, _, ra_um in rows]
    rows[0][:2] = (tmp_path / rows[0][0]).rename(tmp_path / f"{name}_0.png").name, name.casefold()
    lines = [f"file,specimen,{heading}", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "labels.csv").write_bytes("\r\n".join(lines).encode(encoding))
    assert contents(tmp_path / "labels.csv") == rows


@given(st.text(st.characters(categories=["L", "N", "S"], exclude_characters="|"), min_size=1, max_size=6))
def test_valid_utf8_is_always_read_as_utf8(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_bytes(f"file,specimen\na.png,{name}\n".encode())
    rows = read_table(path, HEADINGS, "")
    assert rows[2]["specimen"] == unicodedata.normalize("NFC", name)


def test_a_name_in_another_encoding_says_to_save_as_utf8(tmp_path, rows):
    (tmp_path / "s0.png").rename(tmp_path / "проба.png")
    (tmp_path / "labels.csv").write_bytes("file,ra_um\nпроба.png,3\n".encode("cp1251"))  # noqa: RUF001
    assert "save the table in UTF-8" in read_labels(tmp_path / "labels.csv", BOUNDARIES_UM)[1][0]


def test_workbook_with_a_cover_sheet_reads_as_the_plain_file(tmp_path, rows):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in [["Stylus readings"], [], ["Image", "Sample", "Ra [µm]"], *rows]:
        sheet.append([None, *row])
    workbook.save(tmp_path / "labels.xlsx")
    assert contents(tmp_path / "labels.xlsx") == rows


def test_one_specimen_however_it_is_typed(tmp_path, rows):
    rows[0][1], rows[1][1] = "Roll  시편", unicodedata.normalize("NFD", "roll 시편 ")
    first, second, *_ = contents(write_csv(tmp_path / "labels.csv", rows))
    assert first[1] == second[1]


def test_every_problem_is_reported_before_training(tmp_path, rows, capsys):
    (tmp_path / "s1.png").unlink()
    (tmp_path / "s2.png").write_bytes(b"cut short")
    cv2.imwrite(str(tmp_path / "s3.png"), surface(3, 1)[:150])
    shutil.copy(tmp_path / "s0.png", tmp_path / "s4.png")
    rows[5][2], rows[6][2], rows[7][1] = "nan", "", rows[11][1]
    message = complaint(capsys, write_csv(tmp_path / "labels.csv", [*rows, ["s8.png", rows[8][1], 1]]))
    for expected in (
        "s1.png is missing",
        "s2.png is truncated",
        "line 5: s3.png is 192 x 150 px",
        "line 6: s4.png is a copy of line 2",
        "line 7: Ra is 'nan'",
        "line 8: ra_um is empty",
        "lines 9 and 13: specimen",
        "line 14: s8.png is labelled otherwise on line 10",
        "8 usable specimens are too few",
    ):
        assert expected in message


@pytest.mark.parametrize(
    ("header", "last_cells", "expected"),
    [
        ("file,specimen,Ra (µin)", "{}", "neither Ra readings nor classes"),
        ("file,specimen,ra_um", "3,5", "line 2 has more cells than the header"),
        ("file,specimen,ra_um,note", "3,5,", "line 2 has more cells than the header"),
        ("file,specimen,ra_um", "3", "the same label"),
        ("file,specimen,ra_um,Ra", "{0},{0}", "two columns could be ra_um"),
        ("file,specimen,ra_um,class", "{},1", "Ra 16.0 µm is class 3, not 1"),
        ("file,specimen,class", "smooth", "Number classes from 1"),
        ("name,part,value", "{}", "no header row"),
    ],
)
def test_unusable_tables_name_the_cause(tmp_path, rows, capsys, header, last_cells, expected):
    rows = [[name, specimen, last_cells.format(ra_um)] for name, specimen, ra_um in rows]
    assert expected in complaint(capsys, write_csv(tmp_path / "labels.csv", rows, [header]))


def test_each_class_needs_specimens(tmp_path, rows, capsys):
    rows = [[name, 1 if ra_um < 10 else 2] for name, _, ra_um in rows]
    assert "Class 2 has 2 specimens" in complaint(capsys, write_csv(tmp_path / "l.csv", rows, ["file,class"]))


def test_boundaries_must_rise(tmp_path, rows, capsys):
    assert "must rise" in complaint(capsys, write_csv(tmp_path / "l.csv", rows), "--boundaries", "6", "2")


@given(
    st.binary(max_size=60),
    st.sampled_from([b"", b"file,ra\n", b"PK\x03\x04"]),
    st.sampled_from(["csv", "xlsx"]),
)
def test_any_bytes_give_problems_not_a_crash(tmp_path_factory, data, start, suffix):
    path = tmp_path_factory.getbasetemp() / f"labels.{suffix}"
    path.write_bytes(start + data)
    try:
        assert read_labels(path, BOUNDARIES_UM)[1]
    except InputError as error:
        assert str(path) in str(error)
