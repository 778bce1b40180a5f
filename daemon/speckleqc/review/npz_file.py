"""A result's field as a NumPy file."""

from typing import Any, BinaryIO

import numpy as np

from speckleqc.displacement.stored import stored_field
from speckleqc.records.result import Displacement, Result

FIELD_FORMAT = 1


def write_npz(file: BinaryIO, result: Result, section: Displacement) -> None:
    """Arrays of (rows, columns) that load without pickle; `result` holds the rest as JSON."""
    field = stored_field(section)
    names = ("x", "y", "dx", "dy", "sigma", "quality", "status", "valid", "overlap")
    arrays: dict[str, Any] = {name: getattr(field, name) for name in names}
    arrays |= {f"strain_{name}": cells for name, cells in vars(field.strain).items()}
    about = result.model_dump_json(by_alias=True, exclude={"displacement": {*names, "strain"}})
    arrays |= {"format": FIELD_FORMAT, "cell_px": field.cell_px, "mm_per_px": section.mm_per_px or np.nan}
    np.savez_compressed(file, **arrays, result=about)
