"""Stylus readings as people type them, and what is wrong with a table of them."""

import re
import unicodedata
from collections.abc import Sequence

from speckleqc.errors import InputError

RA_HEADING = "(roughness|stylus|measured)?ra(um|μm|micron|microns)?"  # for `read_table`
RA_RANGE_UM = (0.001, 500.0)
MAX_SPREAD = 2.0  # between readings of one specimen
SHOWN_PROBLEMS = 20


def parse_ra_um(text: str) -> float:
    # A comma is a decimal one: thousands of micrometres are not roughness.
    plain = unicodedata.normalize("NFKC", text).strip()
    number = re.fullmatch(r"\+?(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(?:[uμ]m)?", plain, re.IGNORECASE)
    low, high = RA_RANGE_UM
    if not number or not low <= (ra_um := float(number[1].replace(",", "."))) <= high:
        raise InputError(f"Ra is {text[:40]!r}. Give a number of µm from {low:g} to {high:g}.")
    return ra_um


def listed(lead: str, problems: Sequence[str]) -> InputError:
    more = [f"and {len(problems) - SHOWN_PROBLEMS} more"] if len(problems) > SHOWN_PROBLEMS else []
    return InputError("\n  ".join([lead, *problems[:SHOWN_PROBLEMS], *more]))
