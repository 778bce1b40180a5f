"""Stylus readings from a CSV or XLSX file."""

from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.roughness.typed_ra import RA_HEADING
from speckleqc.stylus.entry import Typed
from speckleqc.table import read_table

HEADINGS = {
    "ra_um": RA_HEADING,
    "part_id": "(part|specimen|sample|serial)(id|name|no|number)?|부품|부품번호|시편|시편명|시료|시료명",
    "result": "result(id|no|number)",
}
HINT = "Name the columns part_id and ra_um (in µm). CSV is best saved in UTF-8."


def read_sheet(path: Path) -> tuple[list[Typed], int]:
    """The rows that have a reading, and how many have none yet."""
    rows = read_table(path, HEADINGS, HINT)
    typed = [
        Typed(row["ra_um"], row.get("part_id", ""), row.get("result", ""), line)
        for line, row in rows.items()
        if row["ra_um"]
    ]
    if not typed:
        raise InputError(f"{path} has no readings. Fill in the column of Ra.")
    return typed, len(rows) - len(typed)
