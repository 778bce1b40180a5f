"""Commands and hardware pulses become jobs here, in the order of their ids."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Queue

from speckleqc.cameras.base import Edge
from speckleqc.errors import Refused, SpeckleError
from speckleqc.health import Health
from speckleqc.pipeline.job import Job, Order
from speckleqc.records import time_text
from speckleqc.records.commands import (
    Check,
    Command,
    Inspect,
    RepeatReply,
    Reply,
    Resend,
    ResetBaseline,
    SelectRecipe,
    SetTags,
    TakeReference,
)
from speckleqc.records.event import STATION, Origin
from speckleqc.records.reasons import Reason
from speckleqc.records.result import Trigger
from speckleqc.records.tags import changed
from speckleqc.rules.process_alarms import Drift
from speckleqc.rules.recipe_book import RecipeBook
from speckleqc.rules.standing_tags import StandingTags
from speckleqc.settings.station import Station
from speckleqc.store import requests
from speckleqc.store.ledger import Ledger
from speckleqc.store.resends import queue_again

MAX_WAITING_JOBS = 10_000
MAX_WAITING_FRAMES = 8
PULSE_WAIT_S = 60  # for the pulse that a reference command waits for
UNSAVED = "The part is being inspected, but it cannot be recorded."
RECIPE_CHANGED = "The recipe changed before a trigger pulse came. Send the command again."
STOPPING = "The station is stopping. Send the command again when it is back."
PULSE_UNTIMED = Reason(
    code="camera_fault",
    message="Without that frame the time of the pulse is unknown, so the microscope might see another part.",
)


class Intake:
    def __init__(
        self, station: Station, book: RecipeBook, ledger: Ledger, jobs: Queue[Job | None], health: Health
    ) -> None:
        self._station = station
        self._book = book
        self._ledger = ledger
        self._jobs = jobs
        self._health = health
        self.tags = StandingTags(ledger.database, health)
        self.drift = Drift(book.current.name.name, ledger.database, health)
        self._lock = threading.RLock()
        self._orders: dict[str, Future[Reply]] = {}  # reference commands under way, by request key
        self._armed: Job | None = None  # a reference that the next hardware pulse takes
        self._replaced: deque[Job] = deque(maxlen=16)  # the recipe and tags up to each of the last commands
        self.open = True
        self.hold: Callable[[], Reason | None] = lambda: None  # why no part may be judged, as in set-up
        self.last_trigger_s = -math.inf  # on the monotonic clock

    def submit(
        self, command: Command, received_s: float | None = None, *, origin: Origin = STATION
    ) -> Future[Reply]:
        received_s, key = received_s or time.monotonic(), requests.key_of(command)
        with self._lock:
            try:
                if key and (earlier := self._earlier(command, key)):
                    return earlier
                if not self.open:
                    raise Refused(STOPPING)
                self._refuse_if_full()
                if isinstance(command, Inspect):
                    return _done(self._inspect(command, key, received_s))
                if isinstance(command, SelectRecipe | SetTags):
                    book, tags = self._book, self.tags.current
                    self._replaced.append(Job(book.current, None, received_s, doubt=book.doubt, tags=tags))
                if isinstance(command, SelectRecipe):
                    return _done(self._select(command, key, origin))
                if isinstance(command, SetTags | ResetBaseline):
                    if isinstance(command, SetTags):
                        self.tags.change(command.tags, origin)
                    else:
                        self.drift.reset(self._book.current.name.name, origin)
                    self._ledger.remember(key)
                    return _done(Reply(request_id=command.request_id, ok=True))
                if isinstance(command, Resend):
                    return _done(self._resend(command, origin))
                if isinstance(command, Check):
                    return self._check(Order(command, origin), received_s)
                return self._reference(command, Order(command, origin), key, received_s)
            except SpeckleError as error:
                self._health.count("refused_commands")
                return _done(Reply(request_id=command.request_id, ok=False, error=str(error)))

    def pulses(self, edges: Sequence[Edge]) -> None:
        """Take the hardware trigger's latest pulses. Called about once a second even if there are none."""
        with self._lock:
            if self._armed and time.monotonic() > self._armed.triggered_s + PULSE_WAIT_S:
                self._disarm(f"No trigger pulse came in {PULSE_WAIT_S} s. Send the command again.")
            for edge in edges:
                try:
                    self._pulse(edge)
                except SpeckleError as error:
                    self._health.count("refused_pulses")
                    self._health.alarm("pulses_refused", f"Parts went by with no result. {error}")

    def close(self) -> None:
        with self._lock:
            self.open = False
            self._disarm(STOPPING)

    def _refuse_if_full(self) -> None:
        if self._jobs.qsize() >= MAX_WAITING_JOBS:
            raise Refused(f"{MAX_WAITING_JOBS} triggers are already waiting. Send them more slowly.")

    def _inspect(self, command: Inspect, key: str | None, received_s: float) -> Reply:
        if self._station.trigger.type == "hardware":
            raise Refused("This station inspects on its camera's trigger line, and takes no inspect command.")
        job = self._job(command.part_id, received_s)
        job.tags = changed(job.tags, command.tags)
        trigger, saved = self._accept(job, key)
        return self._accepted(command, trigger.id, saved)

    def _pulse(self, edge: Edge) -> None:
        self._refuse_if_full()
        job = self._job(None, edge.time_s)
        if self._armed and self._armed.inspector.name.name != job.inspector.name.name:
            self._disarm(RECIPE_CHANGED)  # by a reload
        # A frame arrives well after its pulse, and a command may have come between the two.
        if then := next((each for each in self._replaced if each.triggered_s > edge.time_s), None):
            job.inspector, job.tags, job.doubt = then.inspector, then.tags, job.doubt or then.doubt
        if self._armed and edge.time_s >= self._armed.triggered_s:
            job.order, self._armed = self._armed.order, None
        if edge.image is None:
            message = (
                "The frame for this pulse was lost or incomplete. Check the USB cable and the part rate."
            )
            job.faults["speckle"] = Reason(code="camera_fault", message=message)
            if self._station.cameras.microscope:
                job.faults["microscope"] = PULSE_UNTIMED
        elif self._jobs.qsize() >= MAX_WAITING_FRAMES:
            message = "Pulses come faster than parts can be measured. Slow the line, or shrink the region."
            job.faults["speckle"] = Reason(code="overrun", message=message)
        else:
            job.frames["speckle"] = edge.image
        self._accept(job, None)

    def _job(self, part_id: str | None, triggered_s: float) -> Job:
        self.last_trigger_s = triggered_s
        # First, as a reload clears a doubt only after it has set the recipe.
        doubt = self.hold() or self._book.doubt
        return Job(self._book.current, part_id, triggered_s, doubt=doubt, tags=self.tags.current)

    def _accept(self, job: Job, key: str | None) -> tuple[Trigger, bool]:
        def trigger_for(result_id: int) -> Trigger:
            return Trigger(
                id=result_id,
                time=time_text(time.time() - (time.monotonic() - job.triggered_s)),
                station=self._station.station,
                part_id=job.part_id,
                source=self._station.source,
                recipe=job.inspector.name,
                tags=job.tags,
            )

        job.trigger, trigger = Future(), None
        self._jobs.put(job)  # the camera must not wait for the disk
        try:
            trigger, saved = self._ledger.accept(trigger_for, key)
        finally:
            job.trigger.set_result(trigger)
        return trigger, saved

    def _select(self, command: SelectRecipe, key: str | None, origin: Origin) -> Reply:
        self._book.select(command.name, origin)
        self._disarm(RECIPE_CHANGED)
        if key:  # a client that gives all its commands one request_id must be able to change back
            names = {command.name, *self._book.names.values()}
            others = [requests.key_of(command.model_copy(update={"name": name})) for name in names]
            self._ledger.forget([other for other in others if other])
        self._ledger.remember(key)
        return Reply(request_id=command.request_id, ok=True)

    def _resend(self, command: Resend, origin: Origin) -> Reply:
        reply = queue_again(self._ledger, command)
        if reply.queued:
            first_id, last_id = command.first_id, command.last_id or command.first_id
            message = f"{reply.queued} results with ids from {first_id} to {last_id} are published again"
            self._health.record(
                "resend", message, origin, first_id=first_id, last_id=last_id, queued=reply.queued
            )
        return reply

    def _check(self, order: Order, received_s: float) -> Future[Reply]:
        """A repeated request is read again, as its earlier answer may no longer hold."""
        job = self._job(None, received_s)
        if job.doubt:
            raise Refused(job.doubt.message)
        if not job.inspector.roughness.check:
            raise Refused(f"Recipe '{job.inspector.name.name}' has no check specimen. Add roughness.check.")
        job.order = order
        self._jobs.put(job)
        return order.reply

    def _reference(
        self, command: TakeReference, order: Order, key: str | None, received_s: float
    ) -> Future[Reply]:
        job = self._job(command.part_id, received_s)
        job.order, per_part, recipe = order, job.inspector.displacement.per_part, job.inspector.name.name
        if job.doubt:
            raise Refused(job.doubt.message)
        if not self._station.cameras.speckle:
            raise Refused("This station has no speckle camera, so it needs no reference.")
        if per_part and command.part_id is None:
            raise Refused(f"Recipe '{recipe}' takes a reference for each part. Add a part_id.")
        # A PLC cannot leave its part number out.
        if not per_part and command.part_id is not None and order.origin.interface != "modbus":
            raise Refused(
                f"Recipe '{recipe}' has one standing reference for all parts. Leave out the part_id to take "
                "that one, or choose a recipe with a reference for each part."
            )
        if self._armed:
            raise Refused("Another reference command is waiting for its trigger pulse. Wait for its reply.")
        if key:
            self._orders[key] = order.reply
            order.reply.add_done_callback(lambda reply: self._settle(key, reply.result()))
        if self._station.trigger.type == "hardware":
            self._armed = job
        else:
            self._jobs.put(job)
        return order.reply

    def _settle(self, key: str, reply: Reply) -> None:
        with self._lock:
            del self._orders[key]
            if reply.ok:
                self._ledger.remember(key)

    def _disarm(self, error: str) -> None:
        if self._armed and self._armed.order:
            self._armed.order.answer(error)
        self._armed = None

    def _earlier(self, command: Command, key: str) -> Future[Reply] | None:
        if not (found := self._ledger.recall(key)):
            return self._orders.get(key)
        reply = self._accepted(command, *found)
        undone, tags = None, self.tags.current
        if isinstance(command, SelectRecipe) and not self._book.is_chosen(command.name):
            undone = "another recipe has been chosen"
        if isinstance(command, SetTags) and changed(tags, command.tags) != tags:
            undone = "other tags have been set"
        if undone:
            error = (
                f"This is a repeat of an earlier command, and {undone} since. Send it with a new request_id."
            )
            reply = Reply(request_id=command.request_id, ok=False, error=error)
        return _done(RepeatReply(**dict(reply)))

    def _accepted(self, command: Command, result_id: int | None, saved: bool) -> Reply:
        error = None if saved else f"{UNSAVED} {self._ledger.why_unsaved}"
        return Reply(request_id=command.request_id, ok=saved, error=error, id=result_id)


def _done(reply: Reply) -> Future[Reply]:
    future = Future[Reply]()
    future.set_result(reply)
    return future
