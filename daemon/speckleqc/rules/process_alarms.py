"""Alarms that come before scrap: rejects in a row, and drift. They never change a verdict."""

import threading
from contextlib import suppress
from itertools import takewhile

from speckleqc.errors import SpeckleError, StoreError
from speckleqc.health import Health
from speckleqc.records.event import Origin
from speckleqc.records.figure import value_text
from speckleqc.records.result import Result
from speckleqc.store.database import Database
from speckleqc.store.history import History, Query
from speckleqc.trends.control_chart import BASELINE_PARTS, Chart, RecipeCharts, baseline_key, is_watched

MAX_NAMED = 5  # figures in one alarm


class RejectsInARow:
    def __init__(self, most: int, history: History, health: Health) -> None:
        self._most, self._health, self._count = most, health, 0
        with suppress(SpeckleError):  # a restart does not end a run of rejects
            self._count = len(
                list(takewhile(lambda each: each.verdict != "PASS", history.find(Query(), most)))
            )
        self._show()

    def on_result(self, result: Result) -> None:
        self._count = 0 if result.verdict == "PASS" else self._count + 1
        self._show()

    def _show(self) -> None:
        if self._count >= self._most:
            message = f"{self._most} or more parts in a row did not pass. Look at their reasons."
            self._health.alarm("rejects_in_a_row", message)
        else:
            self._health.clear("rejects_in_a_row")


class Drift:
    """The alarm speaks for the recipe of the newest part."""

    def __init__(self, recipe: str, database: Database, health: Health) -> None:
        self._database, self._health = database, health
        self._lock = threading.Lock()
        self._unsaved = False
        self._load(recipe)
        self._show()

    def on_result(self, result: Result) -> None:
        with self._lock:
            if result.recipe.name != self._recipe:
                self._save()
                self._load(result.recipe.name)
            learned = self._take(result)
            if learned:
                message = (
                    f"The baseline of recipe {self._recipe!r} is learned from {BASELINE_PARTS} good parts"
                )
                means = {name: self._baseline.charts[name].mean for name in learned}
                self._health.record("baseline", message, recipe=self._recipe, means={**means})
            if self._unsaved:
                self._save()
            self._show()

    def reset(self, recipe: str, origin: Origin) -> None:
        """Raises StoreError if a restart would bring the old baseline back."""
        with self._lock:
            self._save()
            self._database.set_state(baseline_key(recipe), RecipeCharts().model_dump_json())
            self._load(recipe)
            self._health.record(
                "baseline", f"The baseline of recipe {recipe!r} is reset", origin, recipe=recipe
            )
            self._show()

    def close(self) -> None:
        """The averages change with every part, so they are stored only now and when a drift changes."""
        with self._lock:
            self._save()

    def _take(self, result: Result) -> list[str]:
        """Returns the figures whose baseline this part completes."""
        charts, learned = self._baseline.charts, []
        watched = {figure.name: figure for figure in result.figures if is_watched(figure)}
        for name, figure in watched.items():
            if name not in charts or charts[name].unit != figure.unit:
                charts[name] = Chart(figure.unit)
            chart, before = charts[name], charts[name].drift
            if figure.value is None:
                continue
            if limits := chart.limits(figure):
                chart.watch(figure.value, limits)
                self._unsaved |= chart.drift != before
            elif result.verdict == "PASS":
                chart.learn(figure.value)
                self._unsaved = True
                learned += [] if chart.learning else [name]
        if result.figures:
            for name in charts.keys() - watched.keys():  # an edit of the recipe has taken its limit away
                charts[name].drift = None
        return learned

    def _load(self, recipe: str) -> None:
        self._recipe = recipe
        self._stored: str | None = None
        self._baseline, self._unsaved = RecipeCharts(), False
        with suppress(StoreError):  # the ledger raises the alarm for the database
            self._baseline = self._database.json_state(baseline_key(recipe), RecipeCharts) or self._baseline
            self._stored = self._baseline.model_dump_json()

    def _save(self) -> None:
        """A baseline that could not be read is not overwritten."""
        if self._stored not in (None, text := self._baseline.model_dump_json()):
            with suppress(StoreError):
                self._database.set_state(baseline_key(self._recipe), text)
                self._stored, self._unsaved = text, False

    def _show(self) -> None:
        drifts = [
            f"{name} is {chart.drift} from its baseline of {value_text(chart.mean, chart.unit)}"
            for name, chart in self._baseline.charts.items()
            if chart.drift
        ]
        if not drifts:
            self._health.clear("drift")
            return
        more = f", and {len(drifts) - MAX_NAMED} more figures drift" if len(drifts) > MAX_NAMED else ""
        cure = "Find the cause. If the change is intended, reset the baseline."
        self._health.alarm("drift", f"Drift: {'; '.join(drifts[:MAX_NAMED])}{more}. {cure}")


def copy_baseline(database: Database, old_recipe: str, new_recipe: str) -> None:
    """A new name must not make a drifted process the baseline."""
    with suppress(StoreError):
        if (text := database.state(baseline_key(old_recipe))) and not database.state(
            baseline_key(new_recipe)
        ):
            database.set_state(baseline_key(new_recipe), text)
