"""One figure over a run of parts, with the limits that judged each part."""

import time
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]  # one for each part; NaN where there is none

FAR_OUT = 3  # interquartile ranges beyond a quartile, after Tukey
MARGIN = 0.08  # of the scale, at each end


@dataclass(frozen=True)
class Trend:
    name: str
    unit: str
    ids: NDArray[np.int64]
    times_s: Values
    verdicts: NDArray[np.str_]
    values: Values
    limit: Values
    min_limit: Values
    average: Values  # of the control chart
    control_high: Values
    control_low: Values

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def beyond(self) -> NDArray[np.bool_]:
        return (self.values > self.limit) | (self.values < self.min_limit)

    @property
    def limits_changed(self) -> bool:
        return any(np.unique(each).size > 1 for each in (self.limit, self.min_limit))

    @property
    def local_times(self) -> NDArray[np.datetime64]:
        """As the station's clock showed each, on either side of a change of daylight saving."""
        offsets_s = [time.localtime(each).tm_gmtoff for each in self.times_s.tolist()]
        return np.rint(1000 * (self.times_s + offsets_s)).astype(np.int64).astype("datetime64[ms]")

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The bottom and top of a chart. It holds every limit, but no wild part that would flatten it."""
        values = self.values[np.isfinite(self.values)]
        lines = np.concatenate([self.limit, self.min_limit, self.control_high, self.control_low])
        core = lines[np.isfinite(lines)]
        if np.isfinite(self.limit).any() and not np.isfinite(self.min_limit).any():
            core = np.append(core, 0)
        if values.size:
            lower, upper = np.percentile(values, [25, 75])
            reach = FAR_OUT * (upper - lower)
            core = np.append(core, values[(values >= lower - reach) & (values <= upper + reach)])
        low, high = (core.min(), core.max()) if core.size else (0, 1)
        span = high - low or np.inf
        shown = np.append([low, high], values[(values >= low - span) & (values <= high + span)])
        margin = MARGIN * (np.ptp(shown) or abs(high) or 1)
        return float(shown.min() - margin), float(shown.max() + margin)

    def only(self, parts: NDArray[Any]) -> "Trend":
        """`parts` are flags or positions."""
        columns: dict[str, Any] = {each.name: getattr(self, each.name)[parts] for each in fields(self)[2:]}
        return replace(self, **columns)

    def thinned(self, most: int) -> "Trend":
        """Of each run of parts, the lowest, the highest and the first that did not pass stay."""
        if len(self.ids) <= most:
            return self
        kept = {0, len(self.ids) - 1}
        for run in np.array_split(np.arange(len(self.ids)), most // 3):
            if (known := run[np.isfinite(self.values[run])]).size:
                kept |= {known[self.values[known].argmin()], known[self.values[known].argmax()]}
            kept.update(run[self.verdicts[run] != "PASS"][:1])
        thin = self.only(np.array(sorted(kept)))
        vars(thin)["scale"] = self.scale  # the extremes alone would give another
        return thin
