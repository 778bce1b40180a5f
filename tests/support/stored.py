"""A data folder opened as the daemon opens it."""

import json
import os
import time
from contextlib import contextmanager

from speckleqc.health import Health
from speckleqc.records import time_text
from speckleqc.records.event import Event
from speckleqc.records.reasons import Reason
from speckleqc.records.result import RecipeName, Result, Trigger
from speckleqc.store.database import Database
from speckleqc.store.ids import IdFile
from speckleqc.store.ledger import Ledger
from speckleqc.store.outbox import Outbox


@contextmanager
def unwritable(store):
    with store.database.transaction() as connection:
        connection.execute("PRAGMA query_only = ON")
    yield
    connection.execute("PRAGMA query_only = OFF")


class Store:
    def __init__(self, folder, channels=("json",)):
        self.health = Health()
        self.database = Database(folder, self.health)
        self.ids = IdFile(folder)
        self.ledger = Ledger(self.database, self.ids, channels, self.health)
        self.outbox = Outbox(self.ledger, "json")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ids.close()
        self.database.close()

    def accept(self, age_s=0, request=None, part_id=None):
        known = {
            "station": "s",
            "part_id": part_id,
            "source": "replay",
            "recipe": RecipeName(name="r", digest="d"),
        }
        return self.ledger.accept(
            lambda id: Trigger(id=id, time=time_text(time.time() - age_s), **known), request
        )

    def finish(self, trigger, size=2000):
        reason = Reason(code="camera_fault", message=os.urandom(size).hex())
        result = Result(**dict(trigger), verdict="INVALID", reasons=[reason])
        self.ledger.commit(result)
        return result

    def inspect(self, count=1, age_s=0, size=2000):
        return [self.finish(self.accept(age_s)[0], size) for _ in range(count)][-1]

    def waiting(self):
        return [json.loads(payload)["id"] for _, payload in self.outbox.after(0, 100_000)]

    def gaps(self):
        return [(gap.first_id, gap.last_id, gap.cause) for gap in self.ledger.gaps.recent]

    def events(self, *kinds):
        events = [Event.model_validate_json(text) for _, text in self.ledger.events.after(0, 100_000)]
        return [event for event in events if event.kind in kinds or not kinds]
