"""Keeps the alarms of the stylus readings and of the check specimen up to date."""

from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.rules.specimen_check import SpecimenCheck
from speckleqc.stylus.watch import ReadingsWatch
from speckleqc.worker import Worker

EVERY_S = 1


class RoughnessWatch(Worker):
    def __init__(self, book: RecipeBook, readings: ReadingsWatch, check: SpecimenCheck) -> None:
        super().__init__("roughness")
        self._book, self._readings, self._check = book, readings, check
        self._look()  # so that the first status has these alarms

    def run(self) -> None:
        while not self.stopping.wait(EVERY_S):
            self._look()

    def _look(self) -> None:
        with suppress(StoreError):  # the ledger raises the alarm for the database
            self._check.tend(self._book.current)
        with suppress(StoreError):
            self._readings.look(
                [each.model_names.get("roughness") for each in self._book.inspectors.values()]
            )
