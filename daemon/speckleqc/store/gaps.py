"""The runs of result ids that subscribers may have missed."""

import logging
from contextlib import suppress

from pydantic import TypeAdapter

from speckleqc.records.status import Gap, GapCause
from speckleqc.store.database import Database

MAX_GAPS = 100
_GAPS = TypeAdapter(list[Gap])

log = logging.getLogger(__name__)


class Gaps:
    """Held in memory too, as the disk may be the cause."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.recent: list[Gap] = []
        with suppress(ValueError):  # garbled, and only a record of the past
            self.recent = _GAPS.validate_json(database.state("gaps") or "[]")
        self._saved = self.recent

    def add(self, first_id: int, last_id: int, cause: GapCause) -> None:
        if first_id > last_id:
            return
        with self._database.lock:
            gaps = list(self.recent)
            if gaps and gaps[-1].cause == cause and gaps[-1].first_id <= first_id <= gaps[-1].last_id + 1:
                earlier = gaps.pop()
                first_id, last_id = earlier.first_id, max(last_id, earlier.last_id)
            else:
                log.warning("Results from %d may not reach subscribers: %s", first_id, cause)
            self.recent = [*gaps, Gap(first_id=first_id, last_id=last_id, cause=cause)][-MAX_GAPS:]

    def save(self) -> None:
        with self._database.lock:
            if self.recent is not self._saved:
                self._database.set_state("gaps", _GAPS.dump_json(self.recent).decode())
                self._saved = self.recent
