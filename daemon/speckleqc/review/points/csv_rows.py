"""A CSV row for each point of each image."""

from typing import BinaryIO

import numpy as np

from speckleqc.records.result import Displacement
from speckleqc.review.csv_file import as_text, rows_text, write_header
from speckleqc.review.points.quantities import lengths_px, plain_numbers

ROWS_AT_ONCE = 10_000


def write_points(
    file: BinaryIO, number: int, name: str, section: Displacement, *, decimal_comma: bool
) -> None:
    """The series' first image, whose `number` is 1, brings the header."""
    lengths = lengths_px(section)
    columns = {f"{key}_px": values for key, values in lengths.items()}
    if section.mm_per_px:
        columns |= {f"{key}_mm": values * section.mm_per_px for key, values in lengths.items()}
    columns |= plain_numbers(section)
    if number == 1:
        write_header(file, ["frame", "image", *columns], decimal_comma=decimal_comma)
    table = np.stack([values.ravel() for values in columns.values()], axis=1).round(9) + 0.0
    source = rows_text([(number, as_text(name), "")], decimal_comma=decimal_comma).removesuffix("\r\n")
    separator, mark = (";", ",") if decimal_comma else (",", ".")
    pattern = separator.join(["%.8g"] * len(columns))  # a whole row at once takes half the time
    for first in range(0, len(table), ROWS_AT_ONCE):
        rows = (
            (pattern % tuple(point)).replace("nan", "").replace(".", mark)
            for point in table[first : first + ROWS_AT_ONCE].tolist()
        )
        file.write("".join(f"{source}{row}\r\n" for row in rows).encode())
