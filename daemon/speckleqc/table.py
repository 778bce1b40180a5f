"""Reads the rows under a header from a CSV or XLSX file, as people keep them."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from pathlib import Path

import openpyxl
from bs4 import UnicodeDammit
from openpyxl.utils.exceptions import InvalidFileException

from speckleqc.errors import InputError

MAX_BYTES = 20_000_000
MAX_ROWS = 2000
MAX_COLUMNS = 200
# Without a byte-order mark, the first that fits is taken. EUC-KR is the common part of CP949.
# It comes before Windows-1252 because it seldom fits Western text, which CP949 often does.
ENCODINGS = ["utf-8", "euc-kr", "cp1252", "cp949"]

# What people call a row that sums up others, less case, spaces and punctuation. "Mean Ra (µm), n=5" is one.
_SUMMARY = re.compile(
    r"(grand|sub|overall|ra)?"
    r"(totals?|sum|summary|count|n|mean|average|avg|ave|median|min(imum)?|max(imum)?|range|variance"
    r"|sd|std|std?devs?|stdevp|standarddeviation|sigma|\u03c3"
    r"|합계|총합계|총계|소계|계|평균값?|중앙값|최[대소][값치]?|표준편차|범위|개수)"
    r"(value|ofall|parts)?(ra)?(um|μm)?(n\d+)?"
)

Grid = list[list[str]]


class Row(dict[str, str]):
    """Cells by column. `summary` is a word such as Total in these or the first cell. It may be a name."""

    summary = ""


def read_table(path: Path, headings: Mapping[str, str], hint: str) -> dict[int, Row]:
    """Rows by line number, each with the columns of `headings` that the file has.

    `headings` gives a pattern for each column's heading, less its case, spaces and punctuation.
    The header is the first row with the first of those columns and another; `hint` describes it.
    """
    for grid in _grids(path):
        for number, cells in enumerate(grid, 1):
            bare = [_bare(cell) for cell in cells]
            found = [
                (name, column)
                for name, pattern in headings.items()
                for column, heading in enumerate(bare)
                if re.fullmatch(pattern, heading)
            ]
            columns = dict(found)
            if next(iter(headings)) in columns and len(columns) > 1:
                if twice := [name for name, column in found if columns[name] != column]:
                    raise InputError(f"{path}, line {number}: two columns could be {twice[0]}. Keep one.")
                return _rows(path, grid, number, columns)
    raise InputError(f"{path} has no header row. {hint}")


def _rows(path: Path, grid: Grid, header_line: int, columns: dict[str, int]) -> dict[int, Row]:
    header = grid[header_line - 1]
    width = max(column for column, cell in enumerate(header) if cell) + 1
    rows = {}
    for number, cells in enumerate(grid[header_line:], header_line + 1):
        split_number = len(cells) > len(header) and any(
            a.isdigit() and b.isdigit() for a, b in pairwise(cells)
        )
        if any(cells[width:]) or split_number:
            raise InputError(
                f"{path}, line {number} has more cells than the header. "
                "Give every column a heading, and quote a decimal comma where commas separate cells."
            )
        units = number == header_line + 1 and all(_bare(cell) in ("", "um", "μm") for cell in cells)
        if any(cells) and cells != header and not units:
            padded = cells + [""] * width
            rows[number] = Row({name: padded[column] for name, column in columns.items()})
            names = [*rows[number].values(), next(filter(None, cells))]
            rows[number].summary = next((name for name in names if _SUMMARY.fullmatch(_bare(name))), "")
    return rows


def _grids(path: Path) -> Iterator[Grid]:
    """Each way to read the file: the sheets of a workbook, or text under each separator."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Give a smaller table.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        for table in _sheets(data) if path.suffix.lower() in (".xlsx", ".xlsm") else _separated(data):
            grid = [[_text(cell) for cell in row] for row in islice(table, 2 * MAX_ROWS)]
            if any(map(any, grid[MAX_ROWS:])):
                raise InputError(f"{path} has over {MAX_ROWS} rows. Give fewer at a time.")
            yield grid
    except (csv.Error, zipfile.BadZipFile, InvalidFileException, KeyError, SyntaxError):
        raise InputError(f"{path} is damaged, or not a table. Save it as XLSX or as CSV in UTF-8.") from None


def _sheets(data: bytes) -> Iterator[Iterator[tuple[object, ...]]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions, which do not matter here
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs write them wrongly, which would hide rows
        yield sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True)


def _separated(data: bytes) -> Iterator[Iterator[list[str]]]:
    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""
    for separator in ",;\t|":
        yield csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _bare(cell: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell)).casefold()


def _text(cell: object) -> str:
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip()
