"""Results as a table that opens safely in a spreadsheet."""

import csv
import io
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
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
    repeated_text = lru_cache(1000)(as_text)
    figures, tags = history.names(query)
    headings = dict.fromkeys(
        text for each in figures for text in _headings(each).values() if text not in COLUMNS
    )
    places = {heading: place for place, heading in enumerate(headings)}
    if len(COLUMNS) + len(tags) + len(places) > MAX_COLUMNS:
        raise InputError(f"These results have over {MAX_COLUMNS:,} figures and tags. Narrow the search.")
    sources: dict[int, list[tuple[int, str, int]]] = {}  # by the id of a list of figures

    def figure_cells(part: Measured) -> list[float | None]:
        """Each list of figures is fitted to the columns once, as a million results may share it."""
        if id(part.blank) not in sources:
            sources[id(part.blank)] = [
                (places[heading], key, number)
                for number, figure in enumerate(part.blank)
                for key, heading in _headings(figure).items()
                if heading in places
            ]
        cells: list[float | None] = [None] * len(places)
        numbers = {"value": part.values, "sigma": part.sigmas}
        for place, key, number in sources[id(part.blank)]:
            cells[place] = numbers[key][number] if key in numbers else getattr(part.blank[number], key)
        return cells

    def written(numbers: Sequence[float | None]) -> Sequence[object]:
        return (
            [None if n is None else str(n).replace(".", ",") for n in numbers] if decimal_comma else numbers
        )

    @cache
    def mm_per_px(digest: str) -> float | None:
        scale: float | None = (history.recipe(digest) or {}).get("displacement", {}).get("mm_per_px")
        return scale

    def row(part: Measured) -> list[object]:
        entry = part.entry
        scale = mm_per_px(entry.recipe_digest)
        max_mm = round(entry.max_px * scale, 8) if scale and entry.max_px is not None else None
        numbers = (
            entry.max_px,
            max_mm,
            entry.max_strain,
            entry.valid_share,
            entry.correlation,
            entry.ra_um,
            entry.roughness_class,
        )
        return [
            entry.id,
            entry.time,
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time_s)),
            entry.part_id and as_text(entry.part_id),
            entry.verdict,
            entry.reason_codes,
            *written(numbers),
            repeated_text(entry.recipe),
            repeated_text(entry.recipe_digest),
            entry.reference_id and repeated_text(entry.reference_id),
            entry.source,
            *(repeated_text(part.tags.get(name, "")) for name in tags),
            *written(figure_cells(part)),
        ]

    columns = [*COLUMNS, *(as_text(f"tag {name}") for name in tags), *map(as_text, headings)]
    write_header(file, columns, decimal_comma=decimal_comma)
    count = 0
    while rows := list(map(row, islice(parts, 1000))):
        write_rows(file, rows, decimal_comma=decimal_comma)
        count += len(rows)
    return count


def write_header(file: BinaryIO, columns: Sequence[str], *, decimal_comma: bool) -> None:
    """The byte order mark is what makes Excel read UTF-8."""
    file.write("\ufeff".encode())
    write_rows(file, [columns], decimal_comma=decimal_comma)


def write_rows(file: BinaryIO, rows: Iterable[Sequence[object]], *, decimal_comma: bool) -> None:
    file.write(rows_text(rows, decimal_comma=decimal_comma).encode())


def rows_text(rows: Iterable[Sequence[object]], *, decimal_comma: bool) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=";" if decimal_comma else ",").writerows(rows)
    return text.getvalue()
