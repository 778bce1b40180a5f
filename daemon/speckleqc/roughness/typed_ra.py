"""A stylus reading as people type it."""

import re

from speckleqc.errors import InputError

RA_HEADING = "(roughness|stylus|measured)?ra(um|μm|micron|microns)?"  # for `read_table`
RA_RANGE_UM = (0.001, 500.0)
MAX_SPREAD = 2.0  # between readings of one specimen


def parse_ra_um(text: str) -> float:
    # A comma is a decimal one: thousands of micrometres are not roughness.
    number = re.fullmatch(r"\+?(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(?:[uµμ]m)?", text.strip(), re.IGNORECASE)
    low, high = RA_RANGE_UM
    if not number or not low <= (ra_um := float(number[1].replace(",", "."))) <= high:
        raise InputError(f"Ra is {text[:40]!r}. Give a number of µm from {low:g} to {high:g}.")
    return ra_um
