"""Results as a table that opens safely in a spreadsheet."""

import csv
import io
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import BinaryIO

from speckleqc.store.history import Entry, History

COLUMNS = (
    *("id", "time", "local_time", "part_id", "verdict", "reasons"),
    *("max_px", "max_mm", "max_strain", "valid_share", "correlation", "ra_um", "roughness_class"),
    *("recipe", "recipe_digest", "reference_id", "source"),
)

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


def write_csv(file: BinaryIO, history: History, entries: Iterator[Entry], *, decimal_comma: bool) -> int:
    """Returns the number of rows."""
    repeated_text = lru_cache(1000)(as_text)

    @cache
    def mm_per_px(digest: str) -> float | None:
        scale: float | None = (history.recipe(digest) or {}).get("displacement", {}).get("mm_per_px")
        return scale

    def row(entry: Entry) -> list[object]:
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
            *(
                [None if n is None else str(n).replace(".", ",") for n in numbers]
                if decimal_comma
                else numbers
            ),
            repeated_text(entry.recipe),
            repeated_text(entry.recipe_digest),
            entry.reference_id and repeated_text(entry.reference_id),
            entry.source,
        ]

    write_header(file, COLUMNS, decimal_comma=decimal_comma)
    count = 0
    while rows := list(map(row, islice(entries, 1000))):
        write_rows(file, rows, decimal_comma=decimal_comma)
        count += len(rows)
    return count


def write_header(file: BinaryIO, columns: Sequence[str], *, decimal_comma: bool) -> None:
    """The byte order mark is what makes Excel read UTF-8."""
    file.write("\ufeff".encode())
    write_rows(file, [columns], decimal_comma=decimal_comma)


def write_rows(file: BinaryIO, rows: Iterable[Sequence[object]], *, decimal_comma: bool) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=";" if decimal_comma else ",").writerows(rows)
    file.write(text.getvalue().encode())
