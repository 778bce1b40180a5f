"""Results as a table that opens safely in a spreadsheet."""

import csv
import io
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice
from typing import BinaryIO

from speckleqc.errors import InputError
from speckleqc.records.figure import Figure
from speckleqc.store.history import History, Measured, Query

COLUMNS = (
    *("id", "time", "local_time", "part_id", "verdict", "reasons"),
    *("max_px", "max_mm", "max_strain", "valid_share", "correlation", "ra_um", "roughness_class"),
    *("recipe", "recipe_digest", "reference_id", "source"),
)
MAX_COLUMNS = 16_384  # as in Excel

# Where a formula could start: also after a separator, as a spreadsheet of another country would split there.
_FORMULA = re.compile(r"""(?:^|(?<=[;,\t\r\n]))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=['\t\r])""")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a spreadsheet would turn into another number or a date: 007, 12e3, 3-4, MAR-1, a long serial number.
_CONVERTED = re.compile(
    rf"(?![1-9]\d{{0,10}}\Z)(?:true|false|(?=.*\d)(?:[-\d\s.,:/%$()]|(?<=\d)e(?=[-+]?\d)\+?|[ap]m\Z|{_MONTH})+)\Z",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'["\r\n]')  # and the separator


def as_text(text: str) -> str:
    """Add the apostrophes that make a spreadsheet keep this as the text that it is."""
    marked = _FORMULA.sub("'", text).replace("\0", r"\x00")
    return f"'{marked}" if not marked.startswith("'") and _CONVERTED.match(text) else marked


def _headings(figure: Figure) -> dict[str, str]:
    """By the key of the figure that each column holds."""
    unit = f" ({figure.unit})" if figure.unit else ""
    keys = [key for key in ("limit", "min_limit") if getattr(figure, key) is not None]
    keys += ["sigma"] if figure.judged else []
    return {"value": figure.name + unit} | {key: f"{figure.name} {key}{unit}" for key in keys}


def write_csv(
    file: BinaryIO, history: History, query: Query, parts: Iterator[Measured], *, decimal_comma: bool
) -> int:
    """Returns the number of rows."""
    figures, tags = history.names(query)
    headings = dict.fromkeys(
        text for each in figures for text in _headings(each).values() if text not in COLUMNS
    )
    if len(COLUMNS) + len(tags) + len(headings) > MAX_COLUMNS:
        raise InputError(f"These results have over {MAX_COLUMNS:,} figures and tags. Narrow the search.")
    separator = ";" if decimal_comma else ","
    cell = partial(text_cell, separator=separator)
    repeated_cell = lru_cache(1000)(cell)
    patterns: dict[int, str] = {}  # by the id of a list of figures, which a million results may share

    @cache
    def mm_per_px(digest: str) -> float | None:
        scale: float | None = (history.recipe(digest) or {}).get("displacement", {}).get("mm_per_px")
        return scale

    def line(part: Measured) -> str:
        """Joined here, as the csv module takes several times as long over a row of numbers."""
        entry, blank, values, sigmas, _, tagged = part
        if id(blank) not in patterns:
            patterns[id(blank)] = _figure_pattern(blank, headings)
        scale = mm_per_px(entry.recipe_digest)
        max_mm = round(entry.max_px * scale, 8) if scale and entry.max_px is not None else None
        numbers = (
            f"{entry.max_px},{max_mm},{entry.max_strain},{entry.valid_share},{entry.correlation},"
            f"{entry.ra_um},{entry.roughness_class}"
        )
        cells = [
            str(entry.id),
            entry.time,
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time_s)),
            cell(entry.part_id or ""),
            entry.verdict,
            entry.reason_codes,
            number_cells(numbers, decimal_comma),
            repeated_cell(entry.recipe),
            repeated_cell(entry.recipe_digest),
            repeated_cell(entry.reference_id or ""),
            entry.source,
            *[repeated_cell(tagged.get(name, "")) for name in tags],
        ]
        figures = number_cells(patterns[id(blank)].format(*values, *sigmas), decimal_comma)
        return f"{separator.join(cells)}{figures}\r\n"

    columns = [*COLUMNS, *(as_text(f"tag {name}") for name in tags), *map(as_text, headings)]
    write_header(file, columns, decimal_comma=decimal_comma)
    count = 0
    while lines := list(map(line, islice(parts, 1000))):
        file.write("".join(lines).encode())
        count += len(lines)
    return count


def _figure_pattern(blank: Sequence[Figure], headings: Iterable[str]) -> str:
    """A comma and a cell for each heading. It is to be filled with a part's values, and then its sigmas."""
    cells = {}
    for number, figure in enumerate(blank):
        fields = {"value": f"{{{number}}}", "sigma": f"{{{len(blank) + number}}}"}
        for key, heading in _headings(figure).items():
            cells[heading] = fields.get(key, getattr(figure, key))
    return "".join(f",{cells.get(heading)}" for heading in headings)


def text_cell(text: str, separator: str) -> str:
    text = as_text(text)
    return '"' + text.replace('"', '""') + '"' if separator in text or _QUOTED.search(text) else text


def number_cells(numbers: str, decimal_comma: bool) -> str:
    """`numbers` are as Python prints them, with commas between. An unknown one gets an empty cell."""
    cells = numbers.replace("None", "").replace("nan", "")
    return cells.replace(",", ";").replace(".", ",") if decimal_comma else cells


def write_header(file: BinaryIO, columns: Sequence[str], *, decimal_comma: bool) -> None:
    """The byte order mark is what makes Excel read UTF-8."""
    file.write("\ufeff".encode())
    write_rows(file, [columns], decimal_comma=decimal_comma)


def write_rows(file: BinaryIO, rows: Iterable[Sequence[object]], *, decimal_comma: bool) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=";" if decimal_comma else ",").writerows(rows)
    file.write(text.getvalue().encode())
