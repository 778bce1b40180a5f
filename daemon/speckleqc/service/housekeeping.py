"""The data folder's upkeep, on a thread of its own."""

import itertools
import json
from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.pipeline.recipe_book import RecipeBook
from speckleqc.recipe import PER_PART_REFERENCE_HOURS
from speckleqc.settings.station import Station
from speckleqc.store.ledger import Ledger
from speckleqc.store.references import References
from speckleqc.store.retention import prune
from speckleqc.worker import Worker

PERIOD_S = 1
EXPIRE_EVERY = 60  # rounds; it looks at every per-part reference
LIFETIMES = "reference lifetimes"


class Housekeeping(Worker):
    def __init__(self, station: Station, ledger: Ledger, references: References, book: RecipeBook) -> None:
        super().__init__("housekeeping")
        self._station = station
        self._ledger = ledger
        self._references = references
        self._book = book

    def run(self) -> None:
        for round_number in itertools.count():
            stopping = self.stopping.wait(PERIOD_S)
            self._ledger.flush()
            if stopping:
                return
            with suppress(StoreError):  # the ledger raises the alarm
                prune(self._ledger, self._station.data_dir, self._station.storage)
            if round_number % EXPIRE_EVERY == 0:
                with suppress(StoreError):
                    self._expire_references()

    def _expire_references(self) -> None:
        """Lifetimes are stored, as references outlive a recipe that is renamed, removed or made standing."""
        database = self._ledger.database
        lifetimes_s = stored = database.json_state(LIFETIMES, dict[str, float]) or {}
        for inspector in self._book.inspectors.values():
            if inspector.displacement.per_part:
                lifetimes_s = lifetimes_s | {inspector.name.name: inspector.displacement.reference_lifetime_s}
        self._references.expire(lifetimes_s, PER_PART_REFERENCE_HOURS * 3600)
        if lifetimes_s != stored:
            database.set_state(LIFETIMES, json.dumps(lifetimes_s))
