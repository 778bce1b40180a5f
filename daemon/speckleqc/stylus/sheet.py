"""Stylus readings from a CSV or XLSX file."""

from pathlib import Path
from typing import NamedTuple

from speckleqc.errors import InputError
from speckleqc.roughness.typed_ra import RA_HEADING
from speckleqc.store.history import History, Query
from speckleqc.stylus.entry import Typed
from speckleqc.table import Row, read_table

HEADINGS = {
    "ra_um": RA_HEADING,
    "part_id": "(part|specimen|sample|serial)(id|name|no|number)?|부품|부품번호|시편|시편명|시료|시료명",
    "result": "result(id|no|number)",
}
HINT = "Name the columns part_id and ra_um (in µm). CSV is best saved in UTF-8."


class Sheet(NamedTuple):
    readings: list[Typed]
    empty_rows: int  # that have no reading yet
    summaries: dict[int, str]  # the name of each row that sums up others, by line


def read_sheet(path: Path, history: History) -> Sheet:
    rows = read_table(path, HEADINGS, HINT)
    summaries = {line: row.summary for line, row in rows.items() if _sums_up(row, line, history)}
    typed = [
        Typed(row["ra_um"], row.get("part_id", ""), row.get("result", ""), line)
        for line, row in rows.items()
        if row["ra_um"] and line not in summaries
    ]
    if not typed:
        raise InputError(f"{path} has no readings. Fill in the column of Ra.")
    return Sheet(typed, len(rows) - len(typed) - len(summaries), summaries)


def _sums_up(row: Row, line: int, history: History) -> bool:
    """A part or its operator may really be named Max, and a number beside the word may be a count."""
    part_id, result = row.get("part_id", ""), row.get("result", "")
    if not row.summary or not (part_id in ("", row.summary) or part_id.isdecimal()):
        return False
    inspected = bool(part_id and history.find(Query(part_id=part_id), 1))
    if part_id != row.summary and (inspected or result.isdecimal()):
        raise InputError(
            f"No reading was entered, as line {line} could be a reading or a summary. It has the word "
            f"{row.summary!r}, and names {part_id or result}. Delete the row, or that word."
        )
    return not inspected
