"""The kinds of array that the numerics pass around, and a quick statistic of small ones."""

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]


def quantile(values: Doubles, share: float) -> float:
    """As np.quantile, which is slow to start; but 0 for no values."""
    if not values.size:
        return 0.0
    return float(np.interp(share * (values.size - 1), np.arange(values.size), np.sort(values)))
