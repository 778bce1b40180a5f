"""Stored parts, gathered into a trend for each figure."""

from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, reduce

import numpy as np

from speckleqc.errors import InputError
from speckleqc.records.figure import Figure
from speckleqc.store.history import History, Measured
from speckleqc.trends.control_chart import HEALTH_SHARES, RecipeCharts, baseline_key, is_watched
from speckleqc.trends.trend import Trend, Values

WARM_UP_PARTS = 20
MAX_NUMBERS = 25_000_000  # 200 MB


@dataclass
class _Group:
    """The parts of one recipe that share a list of figures."""

    recipe: str
    blank: tuple[Figure, ...]
    places: "array[int]" = field(default_factory=lambda: array("q"))
    numbers: "array[float]" = field(default_factory=lambda: array("d"))

    def column(self, number: int) -> Values:
        return np.frombuffer(self.numbers)[number :: len(self.blank)]


class Table:
    """Takes parts oldest first."""

    def __init__(self, history: History, parts: Iterable[Measured] = ()) -> None:
        self._baseline = cache(lambda recipe: _stored_baseline(history, recipe))
        self._groups: dict[tuple[str, int], _Group] = {}
        self._ids: list[int] = []
        self._times_s: list[float] = []
        self._verdicts: list[str] = []
        self._numbers = 0
        for part in parts:
            self.add(part)

    def add(self, part: Measured) -> None:
        entry = part.entry
        if not (group := self._groups.get(key := (entry.recipe, id(part.blank)))):
            group = self._groups[key] = _Group(entry.recipe, part.blank)
        group.places.append(len(self._ids))
        group.numbers.extend([np.nan if value is None else value for value in part.values])
        self._ids.append(entry.id)
        self._times_s.append(entry.time_s)
        self._verdicts.append(entry.verdict)
        self._numbers += len(part.values)
        if self._numbers > MAX_NUMBERS:
            raise InputError(f"These parts have over {MAX_NUMBERS:,} values of figures. Choose fewer parts.")

    def figures(self) -> list[Figure]:
        """Those that were measured, with their newest limits. The most broken lead, then the judged ones."""
        found: dict[tuple[str, str], Figure] = {}
        breaches: dict[tuple[str, str], int] = {}
        for group in sorted(self._groups.values(), key=lambda each: -each.places[-1]):
            for number, figure in enumerate(group.blank):
                if np.isfinite(values := group.column(number)).any():
                    key, (low, high) = (figure.name, figure.unit), _limits(figure)
                    found.setdefault(key, figure)
                    breaches[key] = breaches.get(key, 0) + int(((values < low) | (values > high)).sum())
        order = sorted(
            found, key=lambda key: (-breaches[key], not found[key].judged, key[0] not in HEALTH_SHARES)
        )
        return [found[key] for key in order]

    def chosen(self, names: Sequence[str], most: int) -> list[Trend]:
        """The trends of these figures. By default, those of the first that a control chart watches."""
        figures = [each for each in self.figures() if (each.name in names if names else is_watched(each))]
        return [
            self.trend(each.name, each.unit) for each in (figures or ([] if names else self.figures()))[:most]
        ]

    def trend(self, name: str, unit: str) -> Trend:
        """The control limits are those of each recipe's present baseline."""
        columns = np.full((6, len(self._ids)), np.nan)
        values, limit, min_limit, average, control_high, control_low = columns
        listed = np.zeros(len(self._ids), bool)
        for group in self._groups.values():
            for number, figure in enumerate(group.blank):
                if (figure.name, figure.unit) != (name, unit):
                    continue
                places, chart = np.array(group.places), self._baseline(group.recipe).charts.get(name)
                listed[places], values[places] = True, group.column(number)
                min_limit[places], limit[places] = _limits(figure)
                if chart and (control := chart.limits(figure)):
                    control_low[places], control_high[places] = np.array(control[1:], float)
                    known = places[np.isfinite(values[places])]
                    # The earlier parts are not at hand, so the first few stand in for them.
                    level = reduce(control.step, values[known[:WARM_UP_PARTS]].tolist(), control.centre)
                    average[known] = [level := control.step(level, each) for each in values[known].tolist()]
        parts = (np.array(each)[listed] for each in (self._ids, self._times_s, self._verdicts))
        return Trend(name, unit, *parts, *columns[:, listed])


def _limits(figure: Figure) -> Values:
    return np.array([figure.min_limit, figure.limit], float)


def _stored_baseline(history: History, recipe: str) -> RecipeCharts:
    with suppress(ValueError):
        return RecipeCharts.model_validate_json(history.state(baseline_key(recipe)) or "")
    return RecipeCharts()
