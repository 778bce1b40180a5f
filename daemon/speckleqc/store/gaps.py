"""The runs of result ids that subscribers may have missed."""

import time

from pydantic import TypeAdapter

from speckleqc.health import Health
from speckleqc.records.status import Gap, GapCause
from speckleqc.store.database import Database

MAX_GAPS = 100
GROWTH_EVERY_S = 60  # a gap that keeps growing is one more event this often
_GAPS = TypeAdapter(list[Gap])


class Gaps:
    """Held in memory too, as the disk may be the cause."""

    def __init__(self, database: Database, health: Health) -> None:
        self._database = database
        self._health = health
        self.recent = self._saved = database.json_state("gaps", list[Gap]) or []
        self._unannounced: list[Gap] = []
        self._quiet_until_s = 0.0

    def add(self, first_id: int, last_id: int, cause: GapCause) -> None:
        with self._database.lock:
            gaps = list(self.recent)
            if first_id > last_id or any(gap.first_id <= first_id and last_id <= gap.last_id for gap in gaps):
                return
            if gaps and gaps[-1].cause == cause and gaps[-1].first_id <= first_id <= gaps[-1].last_id + 1:
                earlier = gaps.pop()
                first_id = earlier.first_id
                if earlier in self._unannounced:
                    self._unannounced.remove(earlier)
            else:
                self._quiet_until_s = 0
            self._unannounced.append(Gap(first_id=first_id, last_id=last_id, cause=cause))
            self.recent = [*gaps, self._unannounced[-1]][-MAX_GAPS:]

    def announce(self, *, at_once: bool = False) -> None:
        """Put new and grown gaps on record."""
        with self._database.lock:
            if not self._unannounced or (time.monotonic() < self._quiet_until_s and not at_once):
                return
            for gap in self._unannounced:
                message = f"Results {gap.first_id} to {gap.last_id} may not reach subscribers: {gap.cause}"
                self._health.record(
                    "gap", message, first_id=gap.first_id, last_id=gap.last_id, cause=gap.cause
                )
            self._unannounced, self._quiet_until_s = [], time.monotonic() + GROWTH_EVERY_S

    def save(self) -> None:
        with self._database.lock:
            if self.recent is not self._saved:
                self._database.set_state("gaps", _GAPS.dump_json(self.recent).decode())
                self._saved = self.recent
