"""The data folder's upkeep, on a thread of its own."""

import itertools
import json
from collections.abc import Callable
from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.recipe import PER_PART_REFERENCE_HOURS
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.settings.station import Station
from speckleqc.store.ledger import Ledger
from speckleqc.store.recovery.salvaging import Salvaging
from speckleqc.store.references import References
from speckleqc.store.retention import prune, prune_events
from speckleqc.worker import Worker

PERIOD_S = 1
SELDOM_EVERY = 60  # rounds, for the chores that look at every per-part reference or event
LIFETIMES = "reference lifetimes"


class Housekeeping(Worker):
    def __init__(self, station: Station, ledger: Ledger, references: References, book: RecipeBook) -> None:
        super().__init__("housekeeping")
        self._station = station
        self._ledger = ledger
        self._references = references
        self._book = book
        self._salvaging = Salvaging(ledger.database)

    def run(self) -> None:
        ledger, storage = self._ledger, self._station.storage
        often: list[Callable[[], None]] = [
            ledger.database.tend,
            self._book.keep_saved,
            self._salvaging.step,
            lambda: prune(ledger, self._station.data_dir, storage),
            ledger.health.end_old_alarms,
        ]
        seldom: list[Callable[[], None]] = [self._expire_references, lambda: prune_events(ledger, storage)]
        for round_number in itertools.count():
            if self.stopping.wait(PERIOD_S):
                break
            ledger.flush()
            for chore in often if round_number % SELDOM_EVERY else often + seldom:
                with suppress(StoreError):  # the ledger raises the alarm
                    chore()
        ledger.gaps.announce(at_once=True)
        ledger.flush()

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
