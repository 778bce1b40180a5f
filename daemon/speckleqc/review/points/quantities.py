"""What is known at each point of a result's field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.displacement.stored import stored_field
from speckleqc.records.result import Displacement


def lengths_px(section: Displacement) -> dict[str, NDArray[Any]]:
    """Each is (rows, columns), and NaN where it was not measured."""
    field = stored_field(section)
    lengths = {name: getattr(field, name) for name in ("x", "y", "dx", "dy", "sigma")}
    if section.rigid_removed:
        rest, unknown = field.without_rigid(), 0 if field.rigid else np.nan
        lengths |= {"dx_less_rigid": rest.dx + unknown, "dy_less_rigid": rest.dy + unknown}
    return lengths


def plain_numbers(section: Displacement) -> dict[str, NDArray[Any]]:
    """Those that have no unit."""
    field = stored_field(section)
    strain = field.strain
    return {
        "strain_xx": strain.xx,
        "strain_yy": strain.yy,
        "strain_xy": strain.xy,
        "strain_principal": strain.principal,
        "strain_sigma": field.strain_sigma + 0 * strain.xx,
        "quality": field.quality,
        "status": field.status,
        "valid": field.valid.astype(np.uint8),
    }
