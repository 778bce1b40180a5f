"""Puts new stylus readings on record, and raises the alarm of the running check."""

from collections.abc import Collection
from itertools import groupby

from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.store.database import Database
from speckleqc.store.edits.readings import Readings, StylusReading
from speckleqc.stylus.accuracy import Accuracy, accuracies

RECORDED = "stylus revision"  # the state that holds the last revision on record
EVENT_READINGS = 100


class ReadingsWatch:
    """It also notices what was entered while the station was stopped."""

    def __init__(self, database: Database, health: Health) -> None:
        self._database, self._health = database, health
        self._readings = Readings(database.data_dir)
        self._stamp: tuple[int, int] | None = None
        self._accuracies: list[Accuracy] = []
        self._unrecorded: list[StylusReading] = []

    def look(self, models: Collection[str | None]) -> None:
        """`models` are those in use. Raises StoreError for the database."""
        self._read_changes()
        failing = [each for each in self._accuracies if each.model in models and each.trouble]
        if failing:
            findings = " ".join(f"Model {each.model}: {each.trouble}. {each.text}" for each in failing)
            cure = "Check the readings, the lamp and the focus. If they are right, retrain."
            self._health.alarm("roughness_accuracy", f"{findings} {cure}")
        else:
            self._health.clear("roughness_accuracy")
        if self._unrecorded:
            self._record()

    def _read_changes(self) -> None:
        stamp = self._readings.stamp()
        try:
            if stamp != self._stamp:
                found = self._readings.read(withdrawn=True)
                self._accuracies = list(accuracies([each for each in found if not each.withdrawn]))
                self._stamp, self._unrecorded = stamp, sorted(found, key=lambda each: each.revision)
        except StoreError as error:
            self._health.alarm("stylus_readings", str(error))
        else:
            self._health.clear("stylus_readings")

    def _record(self) -> None:
        recorded = self._database.json_state(RECORDED, int) or 0
        if new := [each for each in self._unrecorded if each.revision > recorded]:
            self._database.set_state(RECORDED, str(new[-1].revision))
        self._unrecorded = []
        for (origin, withdrawn), run in groupby(new, lambda each: (each.origin, each.withdrawn)):
            own = list(run)
            for start in range(0, len(own), EVENT_READINGS):
                ra_um = {str(each.result_id): each.ra_um for each in own[start : start + EVENT_READINGS]}
                message = f"Stylus readings {'withdrawn' if withdrawn else 'entered'}: {len(ra_um)}"
                self._health.record("stylus", message, origin, ra_um={**ra_um}, withdrawn=withdrawn)
