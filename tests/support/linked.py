"""Real links on a real ledger, with results made to order in place of cameras."""

import time
from concurrent.futures import Future

import numpy as np

from speckleqc.health import Health
from speckleqc.publish.links import channels, open_links
from speckleqc.records import time_text
from speckleqc.records.commands import Reply
from speckleqc.records.reasons import Reason
from speckleqc.records.result import Displacement, RecipeName, Result, Roughness, Strain, Trigger
from speckleqc.records.status import Alarm, StationStatus
from speckleqc.settings.station import Station
from speckleqc.store.database import Database
from speckleqc.store.ids import IdFile
from speckleqc.store.ledger import Ledger
from speckleqc.store.outbox import Outbox
from speckleqc.store.resends import queue_again


def make_field(side):
    """A square grid that moved 3 px right and 2 px down, with its first cell lost."""
    cells, centres = side * side, [24.5 + 50 * n for n in range(side)]
    noise = np.random.default_rng(side).normal(0, 0.01, cells - 1)

    def around(value):
        return [None, *(value + noise).round(3).tolist()]

    return Displacement(
        rows=side, columns=side, cell_px=50, mm_per_px=None, x=centres, y=centres,
        dx=around(3), dy=around(2), sigma=around(0.1), quality=around(0.9), overlap=around(0.5),
        status=[7] + [0] * (cells - 1), strain=Strain(xx=around(0), yy=around(0), xy=around(0)),
        rigid=None, rigid_removed=False, max_px=3.625, max_strain=None, valid_share=1 - 1 / cells,
    )  # fmt: skip


class Linked:
    """The links run inside `with`. `commands` lists what they submitted."""

    def __init__(self, folder, port, name="line-1", sparkplug=None, **mqtt):
        folder.mkdir(exist_ok=True)
        self.station = Station.model_validate(
            {
                "station": name,
                "recipe": "recipe.yaml",
                "cameras": {},
                "mqtt": {"port": port, **mqtt},
                "sparkplug": sparkplug,
            }
        )
        self.health = Health()
        self.commands = []
        self.origins = []
        self.received_s = None  # of the last command
        self.recipe = RecipeName(name="carton", digest="0")
        self._ids = IdFile(folder)
        self.ledger = Ledger(Database(folder, self.health), self._ids, channels(self.station), self.health)
        self.links = open_links(self.station, self.ledger, self.health, self._submit, lambda: self.status())

    def __enter__(self):
        for link in self.links:
            link.start()
        return self

    def __exit__(self, *exception):
        for link in self.links:
            link.stop()
        self.ledger.flush()
        self.ledger.database.close()
        self._ids.close()

    def produce(self, count=1, *, side=2, part_id=None, **changes):
        """Commit results, INVALID and bare if `side` is 0. Returns the last one's id."""
        measured = {
            "verdict": "PASS",
            "reasons": [],
            "displacement": make_field(side or 2),
            "roughness": Roughness(roughness_class=2, ra_um=3.5, interval_um=(3, 4), probabilities=None),
        }
        bare = {"verdict": "INVALID", "reasons": [Reason(code="camera_fault", message="No frame.")]}
        with self.ledger.database.lock:
            triggers = [
                self.ledger.accept(lambda n: self._trigger(n, part_id), None)[0] for _ in range(count)
            ]
            self.ledger.commit(
                *(Result(**dict(t) | (measured if side else bare) | changes) for t in triggers)
            )
        return triggers[-1].id

    def backlog(self, channel="json"):
        return Outbox(self.ledger, channel).backlog()

    def gaps(self):
        return [(gap.first_id, gap.last_id, gap.cause) for gap in self.ledger.gaps.recent]

    def alarm(self, code):
        return self.health.alarms().get(code)

    def status(self):
        return StationStatus(
            station=self.station.station,
            time=time_text(time.time()),
            source="replay",
            ready=True,
            recipe=self.recipe,
            last_id=self.ledger.last_id,
            alarms=[Alarm(code=code, message=message) for code, message in self.health.alarms().items()],
            backlog={channel: self.backlog(channel) for channel in channels(self.station)},
            gaps=self.ledger.gaps.recent,
            counters=self.health.counters(),
            versions={"speckleqc": "1.0"},
        )

    def _trigger(self, result_id, part_id):
        name, now = self.station.station, time_text(time.time())
        return Trigger(
            id=result_id, time=now, station=name, part_id=part_id, source="replay", recipe=self.recipe
        )

    def _submit(self, command, received_s=None, *, origin):
        self.received_s = received_s
        self.commands.append(command)
        self.origins.append(origin)
        result_id, reply = None, Future()
        if command.command == "resend":
            reply.set_result(queue_again(self.ledger, command))
            self.health.record("resend", "Sent again", origin)
            return reply
        if command.command == "inspect":
            result_id = self.produce(part_id=command.part_id)
        elif command.command == "recipe":
            self.recipe = RecipeName(name=command.name, digest="1")
        reply.set_result(Reply(request_id=command.request_id, ok=True, id=result_id))
        return reply
