"""What a link sends besides new results: events, and results that were asked for again."""

import logging
import time

from speckleqc.records.event import Event
from speckleqc.store.event_log import EventOutbox
from speckleqc.store.resends import ResendOutbox

LOOK_EVERY_S = 1.0
RESENT_WINDOW = 2  # so few are in flight, that a new result does not wait behind them

log = logging.getLogger(__name__)


class Events(EventOutbox):
    def give_up(self, event_id: int) -> None:
        log.warning("Event %d was not published, as the broker refuses it", event_id)
        self.acknowledge(event_id)


class Resends(ResendOutbox):
    """Looks seldom while nothing waits, as each look takes the database's lock from the inspection."""

    _look_s = 0.0

    def on_event(self, event: Event) -> None:
        if event.kind == "resend":
            self._look_s = 0

    def after(self, turn: int, limit: int) -> list[tuple[int, bytes]]:
        if time.monotonic() < self._look_s:
            return []
        self._look_s = time.monotonic() + LOOK_EVERY_S
        if found := super().after(turn, limit):
            self._look_s = 0
        return found
